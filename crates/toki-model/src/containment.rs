//! How a command's processes were contained, and the resources that they used.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Limits, Tolerant, UnknownValue, text::words, tolerant};

words! {
    /// The mechanism by which a worker tracked and killed a command's processes.
    Boundary {
        /// A Linux control group.
        Cgroup = "cgroup-v2",
        /// A Unix process group.
        ProcessGroup = "process-group",
        /// A Windows Job Object.
        JobObject = "job-object",
        /// Following the command's descendants in the process table.
        Tracking = "descendant-tracking",
    }
    // The weakest of them, so that no more containment is claimed than there was.
    unknown = ProcessGroup;
}

words! {
    /// How certain it is that a command left no process running.
    Cleanup {
        /// Every process is known to be gone.
        Complete = "complete",
        /// Every process that could be found is gone.
        BestEffort = "best-effort",
    }
    unknown = BestEffort;
}

/// How a command's processes were contained, and the resources that they used.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Containment {
    /// The mechanism that contained them.
    pub boundary: Boundary,
    /// How certain it is that none is left.
    pub cleanup: Cleanup,
    /// How many processes outlived the command and were killed.
    pub leftovers: u32,
    /// How many processes outlived the command and could not be killed by the worker's account.
    pub survivors: u32,
    /// The limits that were enforced, with the values that the system applied.
    pub limits: Limits,
    /// Whether the task limit kept a process or thread from starting.
    pub task_limit_hit: bool,
    /// The resources that the processes used.
    pub usage: Usage,
}

tolerant!(Containment { "boundary": Boundary, "cleanup": Cleanup, "usage": Usage });

/// The resources that a command used.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Usage {
    /// Elapsed time, in milliseconds.
    pub wall_ms: Figure,
    /// User and system processor time, in milliseconds.
    pub cpu_ms: Figure,
    /// The most memory in use at once, in bytes.
    pub peak_memory_bytes: Figure,
    /// Bytes read.
    pub read_bytes: Figure,
    /// Bytes written.
    pub written_bytes: Figure,
}

tolerant!(Usage {
    "wallMs": Figure,
    "cpuMs": Figure,
    "peakMemoryBytes": Figure,
    "readBytes": Figure,
    "writtenBytes": Figure,
});

/// One measurement of resource use. One that could not be taken is `unavailable` and null, never 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Figure {
    /// The amount, in the unit that the field's name gives.
    pub value: Option<u64>,
    /// The processes that it covers.
    pub scope: Option<Scope>,
    /// Whether it covers everything that those processes used.
    pub completeness: Completeness,
}

impl Tolerant for Figure {
    /// A number whose scope or completeness is unknown cannot be interpreted, so it is unavailable.
    fn downgrade(json: &mut Value) -> Result<(), UnknownValue> {
        if Scope::downgrade_field(json, "scope").is_err()
            || Completeness::downgrade_field(json, "completeness").is_err()
        {
            *json = serde_json::json!(Self::default());
        }
        Ok(())
    }
}

impl Default for Figure {
    fn default() -> Self {
        Self { value: None, scope: None, completeness: Completeness::Unavailable }
    }
}

words! {
    /// The processes that a measurement covers.
    Scope {
        /// The command's own process.
        MainProcess = "main-process",
        /// The sum of all processes that were ever inside the cgroup or Job Object.
        Tree = "tree",
        /// The sum of the processes whose exit status was collected.
        Collected = "collected-processes",
        /// The largest single process whose exit status was collected.
        LargestProcess = "largest-process",
    }
    one_of = ["tree", "collected-processes", "largest-process"];
}

words! {
    /// How much of a command's resource use a measurement covers.
    Completeness {
        /// It covers all of it.
        Complete = "complete",
        /// The command may have used more.
        Partial = "partial",
        /// It could not be taken.
        Unavailable = "unavailable",
    }
    one_of = ["partial"];
}
