//! Predicts which worker and toolchain a request would get, using the coordinator's own rules.

use toki_model::{
    Affinity, Code, FullProfile, Requirements, Result, WarmWorkspace, WorkerIndex, WorkerName,
};
use toki_run::RunPlan;
use toki_wire::{Caller, FullWorkerStatus, Submission, WorkerState};

use super::{Check, fleet::is_in_service};

/// The two checks of where a request would run.
pub(super) struct Prediction {
    pub(super) toolchain: Check,
    pub(super) placement: Check,
    /// The worker that would take the request; `None` if it would be refused or queued.
    pub(super) worker: Option<WorkerName>,
}

/// Predicts what the coordinator would do with the plan, given its current workers.
pub(super) fn predict(
    plan: &RunPlan,
    caller: &Caller,
    workers: &[FullWorkerStatus],
) -> Result<Prediction> {
    let Submission { request, origin, .. } = &plan.submission;
    let mut requirements = request.admit_with(&plan.options)?;
    requirements.platform = requirements
        .platform
        .or(caller.default_platform.filter(|_| requirements.selector.is_none()));
    let profiles: Vec<_> = workers.iter().map(profile).collect();
    match requirements.place(workers.iter().map(|it| &it.name).zip(&profiles)) {
        Ok(platform) => requirements.platform = Some(platform),
        Err(problem) => {
            let (toolchain, placement) = match problem.code {
                Code::ToolchainUnavailable => {
                    (Check::failed("toolchain", &problem), Check::skipped("placement"))
                }
                _ => (Check::skipped("toolchain"), Check::failed("placement", &problem)),
            };
            return Ok(Prediction { toolchain, placement, worker: None });
        }
    }

    let matching: Vec<_> =
        workers.iter().filter(|it| requirements.fits(&it.name, &profile(it))).collect();
    let wanted = WarmWorkspace::ideal_for(request, origin.checkout);
    let choice = worker_index(workers).best_idle_worker(&requirements, wanted.as_ref());
    let is_warm_and_busy = |it: &&&FullWorkerStatus| {
        let affinity = wanted.as_ref().map(|wanted| Affinity::of(&it.warm, wanted));
        it.state == WorkerState::Busy && affinity > Some(Affinity::Cold)
    };
    let placement = match &choice {
        Some(choice) => {
            let why = if wanted.is_some() { reason(choice.affinity) } else { "the run is fresh" };
            let (worker, platform) = (&choice.worker, choice.profile.platform);
            let mut message = format!("{worker} ({platform}): it is idle, and {why}");
            let busy = matching.iter().find(is_warm_and_busy);
            if let Some(busy) = busy.filter(|_| choice.affinity == Affinity::Cold) {
                message += &format!("\nor {}, which is warm, if it is free soon enough", busy.name);
            }
            Check::ok("placement", message)
        }
        None if matching.iter().any(|it| is_in_service(it)) => {
            Check::ok("placement", "it would queue, since every worker that fits is busy")
        }
        None => Check::warning(
            "placement",
            "it would queue, since no worker that fits is in service".to_owned(),
            "resume or start one; see `toki workers`",
        ),
    };
    let worker = choice.map(|choice| choice.worker);
    let likely = matching.iter().find(|it| worker.as_ref().is_none_or(|name| it.name == *name));
    let toolchain = likely.and_then(|likely| toolchain_check(&requirements, likely));
    Ok(Prediction {
        toolchain: toolchain.unwrap_or(Check::skipped("toolchain")),
        placement,
        worker,
    })
}

/// Returns the worker's description of itself, as the coordinator has it.
fn profile(worker: &FullWorkerStatus) -> FullProfile {
    FullProfile { base: worker.profile.clone(), details: worker.details.clone() }
}

/// Builds the index in which the coordinator would look for a worker.
fn worker_index(workers: &[FullWorkerStatus]) -> WorkerIndex<()> {
    let mut index = WorkerIndex::default();
    for worker in workers {
        index.join(&worker.name, (), profile(worker));
        index.set_warm(&worker.name.subject(), worker.warm.clone());
        index.set_idle(&worker.name, worker.state == WorkerState::Idle);
    }
    index
}

/// Returns why a worker with this affinity is chosen, as the end of a sentence.
fn reason(affinity: Affinity) -> &'static str {
    match affinity {
        Affinity::SameSource => "has built exactly this source",
        Affinity::SameCheckout => "has the workspace of this checkout's last run",
        Affinity::SameCommit => "has built this commit",
        Affinity::SameProject => "has built this project",
        Affinity::Cold => "no idle worker has built this project, so the first build is cold",
    }
}

/// Names the toolchain that the worker would use, if it has one that meets the requirements.
fn toolchain_check(requirements: &Requirements, worker: &FullWorkerStatus) -> Option<Check> {
    let offer = requirements.toolchain.as_ref()?.resolve(&worker.profile.toolchains).ok()?;
    let digest = offer.digest.map(|it| format!(", with the digest {}", it.short()));
    let message = format!("{} on {}{}", offer.name, worker.name, digest.unwrap_or_default());
    Some(Check::ok("toolchain", message))
}
