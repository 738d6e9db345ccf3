//! The checks of the fleet as a whole: versions, workers and containment.

use std::collections::BTreeSet;

use toki_model::{Code, Os, Problem};
use toki_wire::{Caller, WorkerState, WorkerStatus};

use super::Check;
use crate::console::count;

const OWN_VERSION: &str = env!("CARGO_PKG_VERSION");

/// Checks that the coordinator and the workers run this release. A difference is only a warning,
/// since whatever has answered or connected speaks a common protocol.
pub(super) fn versions(caller: &Caller, workers: &[WorkerStatus]) -> Check {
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

/// Checks that a worker is connected, and warns of any that are out of service.
pub(super) fn workers(workers: &[WorkerStatus]) -> Check {
    if workers.is_empty() {
        let hint = "start one with `toki worker --join INVITE`, or pass --local";
        let problem = Problem::new(Code::NoMatchingWorker, "no worker is connected", hint);
        return Check::failed("workers", &problem);
    }
    let idle = workers.iter().filter(|it| it.state == WorkerState::Idle).count();
    let message = format!("{} connected, {idle} idle", count(workers.len(), "worker"));
    match machines_where(workers, |it| !is_in_service(it)) {
        None => Check::ok("workers", message),
        Some(out) => Check::warning(
            "workers",
            format!("{message}; out of service: {out}"),
            "see `toki workers`; `toki workers resume NAME` ends a drain, and `toki cas release` \
             on the worker ends one that a bad hash caused",
        ),
    }
}

/// Whether the worker is taking requests, now or once its current one ends.
pub(super) fn is_in_service(worker: &WorkerStatus) -> bool {
    matches!(worker.state, WorkerState::Idle | WorkerState::Busy) && !worker.profile.drained
}

/// Checks that workers can enforce limits, which takes a cgroup or a Job Object. Only Linux gets a
/// warning, since the operator can fix it there; macOS has neither.
pub(super) fn containment(workers: &[WorkerStatus]) -> Check {
    let uncontained = |it: &WorkerStatus| it.profile.limits.is_empty();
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

/// Lists the machines that have a worker which meets `condition`.
fn machines_where(
    workers: &[WorkerStatus],
    condition: impl Fn(&WorkerStatus) -> bool,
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
