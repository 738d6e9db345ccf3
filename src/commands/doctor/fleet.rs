//! The checks of the fleet as a whole: versions, workers, containment, observation and the fixed
//! path.

use std::collections::BTreeSet;

use toki_model::{Code, ObservationMode, Os, Problem};
use toki_wire::{Caller, FullWorkerStatus, WorkerState};

use super::Check;
use crate::console::{count, worker_faults};

const OWN_VERSION: &str = env!("CARGO_PKG_VERSION");

/// Checks that the coordinator and the workers run this release. A difference is only a warning,
/// since whatever has answered or connected speaks a common protocol.
pub(super) fn versions(caller: &Caller, workers: &[FullWorkerStatus]) -> Check {
    let coordinator = ("the coordinator".to_owned(), &caller.version);
    let workers = workers.iter().map(|it| (it.name.subject().to_string(), &it.profile.version));
    let others =
        [coordinator].into_iter().chain(workers).filter(|(_, version)| *version != OWN_VERSION);
    match short_list(others.map(|(who, version)| format!("{who} has {version}"))) {
        None => Check::ok("versions", format!("all are {OWN_VERSION}")),
        Some(others) => Check::warning(
            "versions",
            format!("this is {OWN_VERSION}, but {others}"),
            "upgrade the older ones; only adjacent releases are sure to work together",
        ),
    }
}

/// Checks that a worker without a fault is connected, and warns of any that are out of service.
pub(super) fn workers(workers: &[FullWorkerStatus]) -> Check {
    if workers.is_empty() {
        let hint = "start one with `toki worker --join INVITE`, or pass --local";
        let problem = Problem::new(Code::NoMatchingWorker, "no worker is connected", hint);
        return Check::failed("workers", &problem);
    }
    let is_well = |it: &FullWorkerStatus| it.details.out_of_service.is_none();
    let idle = workers.iter().filter(|it| it.state == WorkerState::Idle && is_well(it)).count();
    let mut message = format!("{} connected, {idle} idle", count(workers.len(), "worker"));
    let faults = worker_faults(workers);
    if let Some((_, first)) = faults.first() {
        message.extend(faults.iter().map(|(line, _)| format!("\n{line}")));
        let hint = format!("on that worker, {}; it then returns to service by itself", first.hint);
        return match workers.iter().any(is_well) {
            true => Check::warning("workers", message, hint),
            false => Check::failed("workers", &Problem::new(first.code.clone(), message, hint)),
        };
    }
    match machines_where(workers, |it| !is_in_service(it)) {
        None => Check::ok("workers", message),
        Some(out) => Check::warning(
            "workers",
            format!("{message}; out of service: {out}"),
            "see `toki workers`; one that keeps reconnecting says why in its log, `toki workers \
             resume NAME` ends a drain, and `toki cas release` on the worker ends one that a bad \
             hash caused",
        ),
    }
}

/// Whether the worker is taking requests, now or once its current one ends.
pub(super) fn is_in_service(worker: &FullWorkerStatus) -> bool {
    matches!(worker.state, WorkerState::Idle | WorkerState::Busy)
        && !worker.profile.drained
        && worker.details.out_of_service.is_none()
}

/// Checks that workers can enforce limits, which takes a cgroup or a Job Object. Only Linux gets a
/// warning, since the operator can fix it there; macOS has neither.
pub(super) fn containment(workers: &[FullWorkerStatus]) -> Check {
    let uncontained = |it: &FullWorkerStatus| it.profile.limits.is_empty();
    let describe = |uncontained| {
        format!("no limits, and only best-effort killing of leftover processes, on {uncontained}")
    };
    let fixable =
        machines_where(workers, |it| uncontained(it) && it.profile.platform.os == Os::Linux);
    match (fixable, machines_where(workers, uncontained)) {
        _ if workers.is_empty() => Check::skipped("containment"),
        (_, None) => {
            Check::ok("containment", "every worker contains its commands and enforces limits")
        }
        (None, Some(uncontained)) => Check::ok("containment", describe(uncontained)),
        (Some(_), Some(uncontained)) => Check::warning(
            "containment",
            describe(uncontained),
            "if you need them, run `toki worker` in a delegated cgroup: `Delegate=yes` under systemd",
        ),
    }
}

/// Reports on which machines builds are observed, and why not on the others. Only Linux gets a
/// warning, since no other system can observe them. `None` if no worker is new enough to say.
pub(super) fn observation(workers: &[FullWorkerStatus]) -> Option<Check> {
    let message =
        machines_by_mode(workers, |it| Some(it.details.observation.as_ref()?.to_string()))?;
    let is_fixable = |it: &FullWorkerStatus| {
        let mode = it.details.observation.as_ref().map(|observation| observation.mode);
        mode == Some(ObservationMode::Conservative) && it.profile.platform.os == Os::Linux
    };
    if workers.iter().any(is_fixable) {
        let fix = "results are the same, but more is rebuilt; if that matters, let the worker use \
                   seccomp, and start it without --no-observe or TOKI_OBSERVE=off";
        return Some(Check::warning("observation", message, fix));
    }
    Some(Check::ok("observation", message))
}

/// Reports which machines show workspaces at a fixed path, and why the others do not. Only Linux
/// gets a warning, since no other system can. `None` if no worker is new enough to say.
pub(super) fn fixed_path(workers: &[FullWorkerStatus]) -> Option<Check> {
    let message =
        machines_by_mode(workers, |it| Some(it.details.fixed_path.as_ref()?.to_string()))?;
    let is_fixable = |it: &FullWorkerStatus| {
        it.details.fixed_path.as_ref().is_some_and(|fixed_path| !fixed_path.enabled)
            && it.profile.platform.os == Os::Linux
    };
    if workers.iter().any(is_fixable) {
        let fix = "results are the same, but a new workspace compiles more; if that matters, remove \
                   the cause and restart the worker, or run `toki down` for the background one";
        return Some(Check::warning("fixed-path", message, fix));
    }
    Some(Check::ok("fixed-path", message))
}

/// Returns a line for each mode that some worker is in, with its machines. `None` if none has one.
fn machines_by_mode(
    workers: &[FullWorkerStatus],
    mode_of: impl Fn(&FullWorkerStatus) -> Option<String>,
) -> Option<String> {
    let modes: BTreeSet<_> = workers.iter().filter_map(&mode_of).collect();
    let describe = |mode: &String| {
        let machines = machines_where(workers, |it| mode_of(it).as_ref() == Some(mode))?;
        Some(format!("{mode} (on {machines})"))
    };
    let lines: Vec<_> = modes.iter().filter_map(describe).collect();
    (!lines.is_empty()).then(|| lines.join("\n"))
}

/// Lists the machines that have a worker which meets `condition`.
fn machines_where(
    workers: &[FullWorkerStatus],
    condition: impl Fn(&FullWorkerStatus) -> bool,
) -> Option<String> {
    short_list(workers.iter().filter(|it| condition(it)).map(|it| it.name.subject().to_string()))
}

/// Joins the first few distinct items in order, and counts the rest. `None` if there are none.
fn short_list(items: impl Iterator<Item = String>) -> Option<String> {
    const SHOWN: usize = 5;
    let mut items = Vec::from_iter(items.collect::<BTreeSet<_>>());
    if items.len() > SHOWN {
        let more = items.split_off(SHOWN).len();
        items.push(format!("and {more} more"));
    }
    (!items.is_empty()).then(|| items.join(", "))
}
