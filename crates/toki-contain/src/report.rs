//! What a run gives back.

use std::time::Duration;

use serde::{Deserialize, Serialize};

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
    pub usage: Usage,
}

/// How the main process ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum End {
    Exited(i32),
    Signalled(i32),
    TimedOut,
    /// By a [`Killer`](crate::Killer).
    Killed,
}

/// What held the tree together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Boundary {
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
    pub wall: Duration,
    /// User and system time of the whole tree. Unix leaves out the children of a process that
    /// ignores `SIGCHLD`, and macOS also those that outlived their parent.
    pub cpu: Option<Duration>,
    /// In bytes. On Unix, the largest resident size of any one process that `cpu` covers. On
    /// Windows, the most memory that the whole tree had committed at once.
    pub peak_memory: Option<u64>,
}
