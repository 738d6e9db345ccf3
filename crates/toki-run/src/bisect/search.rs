//! Runs the probes of one search on its commits.

use std::{cell::RefCell, collections::HashMap};

use toki_model::{Command, ObjectId, RequestId, Result};
use toki_wire::{WorkerState, WorkerStatus};

use crate::{
    inputs::PlanInputs,
    probe::{Probe, ProbeSource, Prober, plan_at},
};

/// The state of one search.
pub(super) struct Search<'a> {
    pub(super) prober: Prober<'a>,
    inputs: &'a PlanInputs,
    /// The good commit first, and the bad one last.
    pub(super) commits: Vec<ObjectId>,
    /// The commits that have been snapshotted.
    sources: RefCell<HashMap<usize, ProbeSource>>,
    pub(super) requests: RefCell<Vec<RequestId>>,
}

impl<'a> Search<'a> {
    /// Starts a search of `commits`, given the source of the last one.
    pub(super) fn new(
        prober: Prober<'a>,
        inputs: &'a PlanInputs,
        commits: Vec<ObjectId>,
        bad: ProbeSource,
    ) -> Self {
        let sources = RefCell::new([(commits.len() - 1, bad)].into());
        Self { prober, inputs, commits, sources, requests: RefCell::default() }
    }

    /// Runs a command on a commit. The inner error says why that commit cannot be run.
    pub(super) async fn run(
        &self,
        commit: usize,
        command: &Command,
        job: usize,
    ) -> Result<Result<Probe>> {
        let known = self.sources.borrow().get(&commit).cloned();
        let source = match known {
            Some(source) => source,
            None => match plan_at(self.inputs, &self.commits[commit]).await {
                Ok(plan) => ProbeSource::of_plan(&plan),
                Err(problem) => return Ok(Err(problem)),
            },
        };
        self.sources.borrow_mut().insert(commit, source.clone());
        let probe = self.prober.run(&source, command, job).await?;
        self.requests.borrow_mut().push(probe.id.clone());
        Ok(match &probe.receipt {
            Ok(_) => Ok(probe),
            Err(problem) => Err(problem.clone()),
        })
    }

    /// Returns how many workers of the probes' platform are idle, or about to be.
    pub(super) async fn free_workers(&self) -> Result<usize> {
        let workers = self.prober.experiment.client.call(async |api| api.workers().await).await?;
        let (requests, platform) = (self.requests.borrow(), self.prober.request.required_platform);
        let is_free = |it: &&WorkerStatus| match it.state {
            WorkerState::Busy => it.request.as_ref().is_some_and(|id| requests.contains(id)),
            state => state == WorkerState::Idle,
        };
        Ok(workers
            .iter()
            .filter(|it| Some(it.profile.platform) == platform)
            .filter(is_free)
            .count())
    }
}
