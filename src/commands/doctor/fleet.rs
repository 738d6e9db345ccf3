//! The checks of the fleet as a whole: versions, workers and containment.

use std::collections::BTreeSet;

use toki_model::{Code, Os, Problem};
use toki_wire::{Caller, WorkerState, WorkerStatus};

use super::Check;
use crate::console::count;

const OURS: &str = env!("CARGO_PKG_VERSION");

/// Whoever has answered or connected speaks a common protocol, so a difference only warns.
pub(super) fn versions(caller: &Caller, workers: &[WorkerStatus]) -> Check {
    let coordinator = ("the coordinator".to_owned(), &caller.version);
    let workers = workers.iter().map(|it| (it.name.subject().to_string(), &it.profile.version));
    let others = [coordinator].into_iter().chain(workers).filter(|(_, version)| *version != OURS);
    match listed(others.map(|(who, version)| format!("{who} has {version}"))) {
        None => Check::ok("versions", format!("all are {OURS}")),
        Some(others) => Check::warning(
            "versions",
            format!("this is {OURS}, but {others}"),
            "upgrade the older ones; only adjacent releases are sure to work together",
        ),
    }
}

pub(super) fn workers(workers: &[WorkerStatus]) -> Check {
    if workers.is_empty() {
        let hint = "start one with `toki worker --join INVITE`, or pass --local";
        let problem = Problem::new(Code::NoMatchingWorker, "no worker is connected", hint);
        return Check::failed("workers", &problem);
    }
    let idle = workers.iter().filter(|it| it.state == WorkerState::Idle).count();
    let message = format!("{} connected, {idle} idle", count(workers.len(), "worker"));
    match machines(workers, |it| !is_in_service(it)) {
        None => Check::ok("workers", message),
        Some(out) => Check::warning(
            "workers",
            format!("{message}; out of service: {out}"),
            "see `toki workers`; `toki workers resume NAME` ends a drain, and `toki cas release` \
             on the worker ends one that a bad hash caused",
        ),
    }
}

pub(super) fn is_in_service(worker: &WorkerStatus) -> bool {
    matches!(worker.state, WorkerState::Idle | WorkerState::Busy) && !worker.profile.drained
}

/// A worker enforces limits exactly where it has a cgroup or a Job Object. A Mac never has either.
pub(super) fn containment(workers: &[WorkerStatus]) -> Check {
    let loose = |it: &WorkerStatus| it.profile.limits.is_empty();
    let told = |loose| format!("no limits, and only best-effort killing of leftovers, on {loose}");
    let mendable = machines(workers, |it| loose(it) && it.profile.platform.os == Os::Linux);
    match (mendable, machines(workers, loose)) {
        _ if workers.is_empty() => Check::skipped("containment"),
        (_, None) => {
            Check::ok("containment", "every worker contains its commands and enforces limits")
        }
        (None, Some(loose)) => Check::ok("containment", told(loose)),
        (Some(_), Some(loose)) => Check::warning(
            "containment",
            told(loose),
            "if you need them, run `toki worker` in a delegated cgroup: `Delegate=yes` under systemd",
        ),
    }
}

fn machines(workers: &[WorkerStatus], holds: impl Fn(&WorkerStatus) -> bool) -> Option<String> {
    listed(workers.iter().filter(|it| holds(it)).map(|it| it.name.subject().to_string()))
}

/// The first few, each once; none if there are none.
fn listed(items: impl Iterator<Item = String>) -> Option<String> {
    const SHOWN: usize = 5;
    let mut items = Vec::from_iter(items.collect::<BTreeSet<_>>());
    if items.len() > SHOWN {
        let more = items.split_off(SHOWN).len();
        items.push(format!("and {more} more"));
    }
    (!items.is_empty()).then(|| items.join(", "))
}
