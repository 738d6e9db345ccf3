//! Limits on the resources that a command may use.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::text::words;

words! {
    /// A kind of resource limit.
    Limit {
        /// The share of the processors.
        Cpus = "cpus",
        /// The memory in use.
        Memory = "memory",
        /// The number of processes and threads.
        Tasks = "tasks",
    }
}

/// Upper limits on a command's resources. A request is refused if no worker can enforce them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Limits {
    /// The processor share, in thousandths of a core.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cpu_millis: Option<u32>,
    /// The memory of all its processes together, in bytes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub memory_bytes: Option<u64>,
    /// The number of processes and threads at one time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tasks: Option<u32>,
}

impl Limits {
    /// Returns the kinds of limit that are set.
    pub(crate) fn kinds(&self) -> Vec<Limit> {
        [
            self.cpu_millis.map(|_| Limit::Cpus),
            self.memory_bytes.map(|_| Limit::Memory),
            self.tasks.map(|_| Limit::Tasks),
        ]
        .into_iter()
        .flatten()
        .collect()
    }
}
