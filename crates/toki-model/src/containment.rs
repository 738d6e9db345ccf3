//! What held a command's processes together, and what they used.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Limits, text::words};

words! {
    /// What kept a command's processes together.
    Boundary {
        Cgroup = "cgroup-v2",
        ProcessGroup = "process-group",
        JobObject = "job-object",
        Tracking = "descendant-tracking",
    }
}

words! {
    /// Whether every process is known to be gone, or all that could be found.
    Cleanup {
        Complete = "complete",
        BestEffort = "best-effort",
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Containment {
    pub boundary: Boundary,
    pub cleanup: Cleanup,
    /// How many processes outlived the command and were killed.
    pub leftovers: u32,
    /// How many outlived it that the worker's account may not kill.
    pub survivors: u32,
    /// The limits that were enforced, as the system kept them.
    pub limits: Limits,
    /// Whether the task limit kept a process or thread from starting.
    pub task_limit_hit: bool,
    pub usage: Usage,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Usage {
    pub wall_ms: Figure,
    /// User and system time.
    pub cpu_ms: Figure,
    pub peak_memory_bytes: Figure,
    pub read_bytes: Figure,
    pub written_bytes: Figure,
}

/// A figure that could not be taken is `unavailable` and null, never 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Figure {
    pub value: Option<u64>,
    pub scope: Option<Scope>,
    pub completeness: Completeness,
}

impl Default for Figure {
    fn default() -> Self {
        Self { value: None, scope: None, completeness: Completeness::Unavailable }
    }
}

words! {
    /// The processes that a figure covers.
    Scope {
        MainProcess = "main-process",
        /// All that were ever inside the cgroup or Job Object, together.
        Tree = "tree",
        /// Those whose exit status was collected, together.
        Collected = "collected-processes",
        /// The largest one of those.
        LargestProcess = "largest-process",
    }
}

words! {
    Completeness {
        Complete = "complete",
        /// The command may have used more.
        Partial = "partial",
        Unavailable = "unavailable",
    }
}
