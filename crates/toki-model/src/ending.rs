//! How a command ended, and the kind of workspace that it ran in.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Tolerant, UnknownValue, text::words};

words! {
    /// The way in which a command ended.
    Ending {
        /// It exited by itself, with any exit code.
        Exited = "exited",
        /// A signal killed it.
        Signalled = "signalled",
        /// Toki killed it at its time-out.
        TimedOut = "timed-out",
        /// The system killed it for using too much memory.
        OutOfMemory = "out-of-memory",
    }
}

/// How a command ended, with its exit code or signal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Exit {
    /// Whether it exited or was killed.
    pub ending: Ending,
    /// The command's exit code, if it `exited`.
    pub exit_code: Option<i32>,
    /// The signal that ended it, if it was `signalled` or `out-of-memory`.
    pub signal: Option<i32>,
}

impl Tolerant for Exit {
    /// An unknown ending reads as a kill with no exit code, which nothing takes for a success.
    fn downgrade(json: &mut Value) -> Result<(), UnknownValue> {
        if Ending::downgrade_field(json, "ending").is_err() {
            json["ending"] = Ending::Signalled.as_str().into();
            json["exitCode"] = Value::Null;
        }
        Ok(())
    }
}

impl Exit {
    /// The exit of a command that Toki killed at its time-out.
    pub const TIMED_OUT: Self = Self { ending: Ending::TimedOut, exit_code: None, signal: None };

    /// The exit of a command that ran out of memory. It has signal 9, as a shell would report.
    pub const OUT_OF_MEMORY: Self =
        Self { ending: Ending::OutOfMemory, exit_code: None, signal: Some(9) };

    /// Returns the exit of a command that exited with `code`.
    pub fn exited(code: i32) -> Self {
        Self { ending: Ending::Exited, exit_code: Some(code), signal: None }
    }

    /// Returns the exit of a command that `signal` killed.
    pub fn signalled(signal: i32) -> Self {
        Self { ending: Ending::Signalled, exit_code: None, signal: Some(signal) }
    }

    /// Returns whether the command exited with code 0.
    pub fn is_success(&self) -> bool {
        *self == Self::exited(0)
    }
}

words! {
    /// The kind of workspace in which a command runs.
    WorkspaceMode {
        /// A reused workspace, which holds the output of earlier builds.
        Warm = "warm",
        /// A new folder, which is deleted afterwards.
        Fresh = "fresh",
    }
    // Only a run that is known to be fresh may count as one.
    unknown = Warm;
    one_of = ["warm", "fresh"];
}
