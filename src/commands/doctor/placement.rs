//! Which worker a request would get and with which tools, by the coordinator's own rules.

use toki_model::{Affinity, Code, Requirements, Result, WarmWorkspace, WorkerIndex, WorkerName};
use toki_wire::{Caller, Submission, WorkerState, WorkerStatus};

use super::{Check, fleet::is_in_service};

pub(super) struct Forecast {
    pub(super) toolchain: Check,
    pub(super) placement: Check,
    /// None if the request would be refused or queued.
    pub(super) worker: Option<WorkerName>,
}

pub(super) fn forecast(
    Submission { request, origin, .. }: &Submission,
    caller: &Caller,
    workers: &[WorkerStatus],
) -> Result<Forecast> {
    let mut needs = request.admit()?;
    needs.platform =
        needs.platform.or(caller.default_platform.filter(|_| needs.selector.is_none()));
    match needs.place(workers.iter().map(|it| (&it.name, &it.profile))) {
        Ok(platform) => needs.platform = Some(platform),
        Err(problem) => {
            let (toolchain, placement) = match problem.code {
                Code::ToolchainUnavailable => {
                    (Check::failed("toolchain", &problem), Check::skipped("placement"))
                }
                _ => (Check::skipped("toolchain"), Check::failed("placement", &problem)),
            };
            return Ok(Forecast { toolchain, placement, worker: None });
        }
    }

    let fitting: Vec<_> = workers.iter().filter(|it| needs.fits(&it.name, &it.profile)).collect();
    let sought = WarmWorkspace::sought_by(request, origin.checkout);
    let choice = roster(workers).nearest(&needs, sought.as_ref());
    let is_warm_and_busy = |it: &&&WorkerStatus| {
        let nearness = sought.as_ref().map(|sought| Affinity::of(&it.warm, sought));
        it.state == WorkerState::Busy && nearness > Some(Affinity::Cold)
    };
    let placement = match &choice {
        Some(choice) => {
            let why = if sought.is_some() { reason(choice.nearness) } else { "the run is fresh" };
            let (worker, platform) = (&choice.worker, choice.profile.platform);
            let mut message = format!("{worker} ({platform}): it is idle, and {why}");
            let busy = fitting.iter().find(is_warm_and_busy);
            if let Some(busy) = busy.filter(|_| choice.nearness == Affinity::Cold) {
                message += &format!("\nor {}, which is warm, if it is free soon enough", busy.name);
            }
            Check::ok("placement", message)
        }
        None if fitting.iter().any(|it| is_in_service(it)) => {
            Check::ok("placement", "it would queue, since every worker that fits is busy")
        }
        None => Check::warning(
            "placement",
            "it would queue, since no worker that fits is in service".to_owned(),
            "resume or start one; see `toki workers`",
        ),
    };
    let worker = choice.map(|choice| choice.worker);
    let likely = fitting.iter().find(|it| worker.as_ref().is_none_or(|name| it.name == *name));
    let toolchain = likely.and_then(|likely| tools(&needs, likely));
    Ok(Forecast { toolchain: toolchain.unwrap_or(Check::skipped("toolchain")), placement, worker })
}

fn roster(workers: &[WorkerStatus]) -> WorkerIndex<()> {
    let mut roster = WorkerIndex::default();
    for WorkerStatus { name, state, warm, profile, .. } in workers {
        roster.join(name, (), profile.clone());
        roster.set_warm(&name.subject(), warm.clone());
        roster.set_ready(name, *state == WorkerState::Idle);
    }
    roster
}

fn reason(nearness: Affinity) -> &'static str {
    match nearness {
        Affinity::SameSource => "has built exactly this source",
        Affinity::SameCheckout => "has the workspace of this checkout's last run",
        Affinity::SameCommit => "has built this commit",
        Affinity::SameProject => "has built this project",
        Affinity::Cold => "no idle worker has built this project, so the first build is cold",
    }
}

fn tools(needs: &Requirements, worker: &WorkerStatus) -> Option<Check> {
    let offer = needs.toolchain.as_ref()?.resolve(&worker.profile.toolchains).ok()?;
    let digest = offer.digest.map(|it| format!(", with the digest {}", it.short()));
    let message = format!("{} on {}{}", offer.name, worker.name, digest.unwrap_or_default());
    Some(Check::ok("toolchain", message))
}
