//! The result of a run: how the command ended, and what resources it used.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Limits;

/// One of a command's two output streams.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stream {
    /// Standard output.
    Stdout,
    /// Standard error.
    Stderr,
}

/// The supervisor's report on a command that has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ExitReport {
    /// How the main process ended.
    pub end: End,
    /// The mechanism that contained the process tree.
    pub boundary: Boundary,
    /// The number of processes, other than the main one, that still ran at the end and were killed.
    pub leftovers: u32,
    /// The number of processes that this account may not kill, such as those started through
    /// `sudo`. They are the only part of the tree that can still be running.
    pub survivors: u32,
    /// The limits as read back from the system, which may have rounded them.
    pub limits: Limits,
    /// Whether the task limit kept a process or thread from starting. If so, the command's
    /// failures may not be its own.
    pub task_limit_hit: bool,
    /// How long the CPU limit held the command back, summed over processors. `None` unless the
    /// command had a CPU limit and a cgroup.
    pub throttled: Option<Duration>,
    /// The time, memory and I/O that the command used.
    pub usage: Usage,
}

/// How the main process ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum End {
    /// It exited with this code.
    Exited(i32),
    /// It was ended by the signal with this number. Unix only.
    Signalled(i32),
    /// It was killed when its time-out passed.
    TimedOut,
    /// The tree reached its memory limit and was killed. In a cgroup, it may also be the machine
    /// that ran out.
    OutOfMemory,
    /// It was killed through a [`KillHandle`](crate::Killer).
    Killed,
}

/// The operating system's mechanism that contains a command's process tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Boundary {
    /// Linux: a cgroup of its own, under a supervisor that adopts every orphan.
    Cgroup,
    /// Linux: a process group, under a supervisor that adopts every orphan.
    ProcessGroup,
    /// Windows: a Job Object that is killed when it is closed.
    JobObject,
    /// macOS: a process group, and the descendants seen by polling. It misses a process that leaves
    /// the group and loses its parent between two polls.
    Tracking,
}

/// The resources that a command used. One that could not be measured is `None`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    /// The time from the start of the main process to its end, without the clean-up.
    pub wall: Figure<Duration>,
    /// User and system processor time.
    pub cpu: Option<Figure<Duration>>,
    /// Peak memory in bytes. For a cgroup, all that was charged to it, cached files included. For a
    /// Job Object, the committed memory. For one process, the resident memory.
    pub peak_memory: Option<Figure<u64>>,
    /// Bytes read. Linux counts reads from storage, not from a cache or a pipe. Windows counts all.
    pub read_bytes: Option<Figure<u64>>,
    /// Bytes written. Linux counts writes to storage, flushed or not. Windows counts all.
    pub written_bytes: Option<Figure<u64>>,
}

/// A measurement, with the processes that it covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Figure<T> {
    /// The measured amount.
    pub value: T,
    /// The processes that were measured.
    pub scope: Scope,
    /// Whether nothing was missed. If false, the command may have used more.
    pub complete: bool,
}

/// The processes that a measurement covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Scope {
    /// Only the process that the supervisor started.
    MainProcess,
    /// All processes that were ever inside the cgroup or Job Object, together.
    Tree,
    /// The processes whose exit status was collected, together. That leaves out the children of a
    /// process that ignores `SIGCHLD`, and on macOS those that outlived their parent.
    Collected,
    /// The largest of the processes whose exit status was collected.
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
