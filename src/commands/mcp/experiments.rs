//! The `triage` and `bisect` tools. Either can outlast a call, so it goes on as a task of its own,
//! which a later call with the same arguments joins.

use std::{
    cell::RefCell,
    collections::HashMap,
    path::{Path, PathBuf},
    time::Duration,
};

use clap::Parser;
use serde_json::{Value, json};
use toki_model::{Problem, RequestId, Result};
use toki_run::interrupted;
use tokio::{sync::watch, task::spawn_local, time::timeout};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{
    progress,
    run::{absolute_folder, given_up, usage_problem},
    server::Caller,
    tools::{BisectArguments, MAX_LISTED},
};
use crate::{
    cli::{Cli, Command},
    connection::Connection,
    experiments::Experiments,
    home::Home,
};

/// What a call asks for.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Job {
    Triage {
        request: RequestId,
        base: Option<String>,
    },
    /// The words of a `toki bisect` command line.
    Bisect(Vec<String>),
}

impl Job {
    pub(super) fn bisect(
        BisectArguments { command, good, bad, options, .. }: &BisectArguments,
    ) -> Self {
        let mut words = vec!["toki".to_owned(), "bisect".to_owned(), format!("--good={good}")];
        words.extend(bad.iter().map(|bad| format!("--bad={bad}")).chain(options.iter().cloned()));
        words.extend(["--".to_owned()].into_iter().chain(command.iter().cloned()));
        Self::Bisect(words)
    }

    /// Does the job, and returns the tool's document. It names only the latest of many probes.
    async fn run(self, experiments: Experiments<'_>) -> Result<Value> {
        let keep_latest =
            |requests: &mut Vec<_>| _ = requests.drain(..requests.len().saturating_sub(MAX_LISTED));
        match self {
            Self::Triage { request, base } => {
                let mut tests = experiments.triage(&request, base.as_deref()).await?;
                for test in &mut tests {
                    keep_latest(&mut test.requests);
                }
                Ok(json!({ "request": request, "tests": tests }))
            }
            Self::Bisect(words) => {
                let cli = Cli::try_parse_from(words).map_err(|error| usage_problem(&error))?;
                let Command::Bisect(options) = cli.command else {
                    unreachable!("the first word is `bisect`")
                };
                let mut found = experiments.bisect(*options).await?;
                keep_latest(&mut found.requests);
                serde_json::to_value(found).map_err(Problem::internal)
            }
        }
    }
}

/// The jobs of one session that no call is waiting for.
pub(super) struct ExperimentTasks {
    home: Home,
    /// The server's `--local`.
    local: bool,
    tasks: RefCell<HashMap<(Job, PathBuf), Task>>,
}

/// A handle on a job's task. Dropping it cancels the job.
struct Task {
    progress: watch::Receiver<String>,
    result: watch::Receiver<Option<Result<Value>>>,
    _cancel_on_drop: DropGuard,
}

impl ExperimentTasks {
    pub(super) fn new(home: Home, local: bool) -> Self {
        Self { home, local, tasks: RefCell::default() }
    }

    /// Starts or joins a job, and waits up to `limit` for its document.
    pub(super) async fn answer(
        &self,
        job: Job,
        directory: Option<PathBuf>,
        limit: Duration,
        caller: &Caller,
    ) -> Result<Value> {
        let key = (job, absolute_folder(directory.as_deref())?);
        let started = self.tasks.borrow_mut().remove(&key);
        let mut task = started.unwrap_or_else(|| self.start(key.0.clone(), &key.1));
        let ended =
            async { task.result.wait_for(Option::is_some).await.ok().and_then(|it| it.clone()) };
        if let Ok(result) =
            timeout(limit, progress::relay(ended, task.progress.clone(), caller)).await
        {
            return result.unwrap_or_else(|| Err(interrupted()));
        }
        let latest = task.progress.borrow().clone();
        self.tasks.borrow_mut().insert(key, task);
        Ok(
            json!({ "state": "running", "progress": latest, "hint": "call this tool again with the same arguments" }),
        )
    }

    fn start(&self, job: Job, folder: &Path) -> Task {
        let ((set_progress, progress), (set_result, result)) =
            (watch::channel("starting".to_owned()), watch::channel(None));
        let cancel = CancellationToken::new();
        let task = Task { progress, result, _cancel_on_drop: cancel.clone().drop_guard() };
        let (home, folder, local) = (self.home.clone(), folder.to_owned(), self.local);
        spawn_local(async move {
            let experiments = Experiments {
                home: &home,
                connection: &Connection::quiet(&home, local),
                folder: &folder,
                cancel: &cancel,
                on_progress: &|line| _ = set_progress.send(line),
            };
            tokio::select! {
                result = job.run(experiments) => drop(set_result.send(Some(result))),
                () = given_up(&cancel) => {}
            }
        });
        task
    }
}
