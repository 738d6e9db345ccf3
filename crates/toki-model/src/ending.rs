//! How a command ended.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::text::words;

words! {
    Ending {
        Exited = "exited",
        Signalled = "signalled",
        TimedOut = "timed-out",
        OutOfMemory = "out-of-memory",
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Exit {
    pub ending: Ending,
    /// The command's own status, if it `exited`.
    pub exit_code: Option<i32>,
    /// The signal that ended it, if it was `signalled` or `out-of-memory`.
    pub signal: Option<i32>,
}

impl Exit {
    pub const TIMED_OUT: Self = Self { ending: Ending::TimedOut, exit_code: None, signal: None };

    /// As a shell would see a process that the system killed.
    pub const OUT_OF_MEMORY: Self =
        Self { ending: Ending::OutOfMemory, exit_code: None, signal: Some(9) };

    pub fn exited(code: i32) -> Self {
        Self { ending: Ending::Exited, exit_code: Some(code), signal: None }
    }

    pub fn signalled(signal: i32) -> Self {
        Self { ending: Ending::Signalled, exit_code: None, signal: Some(signal) }
    }

    pub fn is_success(&self) -> bool {
        *self == Self::exited(0)
    }
}

words! {
    /// Where a command runs.
    WorkspaceMode {
        /// A kept workspace, with the output of earlier builds.
        Warm = "warm",
        /// A new folder, thrown away afterwards.
        Fresh = "fresh",
    }
}
