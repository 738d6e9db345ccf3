//! How a process is identified and described, on Linux and macOS alike.

use rustix::process::Pid;

/// A pid with its start time, which identifies a process even after the pid has been reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ProcessIdentity {
    pub(super) pid: Pid,
    /// The start time: clock ticks since boot on Linux, microseconds since 1970 on macOS.
    pub(super) started: u64,
}

/// A live process, with its parent and its process group.
pub(super) struct ProcessInfo {
    pub(super) identity: ProcessIdentity,
    pub(super) parent: Option<Pid>,
    pub(super) group: Option<Pid>,
}
