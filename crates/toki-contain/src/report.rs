//! What a run gives back.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Limits;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stream {
    Stdout,
    Stderr,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Report {
    pub end: End,
    pub boundary: Boundary,
    /// Processes other than the main one that were still running at the end, and were killed.
    pub leftovers: u32,
    /// Processes that this account may not kill, such as those started through `sudo`. They are
    /// the one exception to the tree being gone.
    pub survivors: u32,
    /// As the system kept them, which may be rounded.
    pub limits: Limits,
    /// Whether the task limit kept a process or thread from starting. If so, the command's
    /// failures may not be its own.
    pub task_limit_hit: bool,
    /// How long the CPU limit held the command back, summed over processors. Only a cgroup says.
    pub throttled: Option<Duration>,
    pub usage: Usage,
}

/// How the main process ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum End {
    Exited(i32),
    Signalled(i32),
    TimedOut,
    /// The tree reached its memory limit and was killed. In a cgroup, it may also be the machine
    /// that ran out.
    OutOfMemory,
    /// By a [`Killer`](crate::Killer).
    Killed,
}

/// What held the tree together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Boundary {
    /// Linux: a cgroup of its own, under a supervisor that adopts every orphan.
    Cgroup,
    /// Linux: a process group, under a supervisor that adopts every orphan.
    ProcessGroup,
    /// Windows: a Job Object that is killed when it is closed.
    JobObject,
    /// macOS: a process group, and the descendants seen by polling. It misses a process that leaves
    /// the group and loses its parent between two looks.
    Tracking,
}

/// What the command used. A figure that could not be taken is `None`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    /// From the start of the main process to its end, without the clean-up.
    pub wall: Figure<Duration>,
    /// User and system time.
    pub cpu: Option<Figure<Duration>>,
    /// In bytes. Of a cgroup, all that was charged to it, cached files included. Of a Job Object,
    /// what was committed. Of one process, what was resident.
    pub peak_memory: Option<Figure<u64>>,
    /// On Linux, from storage, so not what a cache or a pipe gave. On Windows, by any read.
    pub read_bytes: Option<Figure<u64>>,
    /// On Linux, for storage, whether or not it has got there yet. On Windows, by any write.
    pub written_bytes: Option<Figure<u64>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Figure<T> {
    pub value: T,
    pub scope: Scope,
    /// If not, the command may have used more.
    pub complete: bool,
}

/// The processes that a figure covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Scope {
    MainProcess,
    /// All that were ever inside the cgroup or Job Object, together.
    Tree,
    /// Those whose exit status was collected, together. That leaves out the children of a process
    /// that ignores `SIGCHLD`, and on macOS those that outlived their parent.
    Collected,
    /// The largest one of those collected.
    LargestProcess,
}

impl<T> Figure<T> {
    pub(crate) fn complete(value: T, scope: Scope) -> Self {
        Self { value, scope, complete: true }
    }

    #[cfg(unix)]
    pub(crate) fn partial(value: T, scope: Scope) -> Self {
        Self { value, scope, complete: false }
    }
}
