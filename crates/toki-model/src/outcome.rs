//! What a worker has to say when an attempt is over.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{ChangedFile, Code, Evidence, Exit, PlacedSource, Problem, text::words};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Outcome {
    /// The command ran to an end, whatever its status.
    Finished(Box<Execution>),
    /// The request cannot run as it stands.
    Refused(Problem),
    /// Toki or the machine failed.
    Failed(Problem),
    /// The worker killed the command or never started it.
    Stopped,
    /// The worker was restarted, and its journal holds no outcome.
    Unknown,
}

impl From<Problem> for Outcome {
    /// Sorts a problem by whose fault it is.
    fn from(problem: Problem) -> Self {
        match problem.code {
            Code::CommandNotAllowed
            | Code::DirectoryMissing
            | Code::InvalidRequest
            | Code::InvalidSnapshot
            | Code::LimitUnsupported
            | Code::PathUnsupported
            | Code::SecretsUnsupported
            | Code::SourceTooLarge
            | Code::SourceUnavailable
            | Code::ToolchainUnavailable
            | Code::TrustedPublicationUnsupported
            | Code::UnknownCommit
            | Code::UnknownRepository => Self::Refused(problem),
            _ => Self::Failed(problem),
        }
    }
}

/// What a worker observed of a command that ran to an end.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Execution {
    pub source: PlacedSource,
    pub exit: Exit,
    /// Why earlier build output was thrown away.
    pub invalidated: Option<String>,
    /// How many crates were built; none if the workspace could not be read afterwards.
    pub compiled: Option<u32>,
    pub evidence: Evidence,
    pub containment: Containment,
    pub changed_files: Vec<ChangedFile>,
    pub prepare_ms: u64,
}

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
    pub usage: Usage,
}

/// A figure that could not be taken is null, never 0.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Usage {
    pub wall_ms: u64,
    /// User and system time of the command's processes.
    pub cpu_ms: Option<u64>,
    /// Of the whole boundary in a Job Object, and otherwise of its largest single process.
    pub peak_memory_bytes: Option<u64>,
}

impl Execution {
    /// A successful build, for tests and documentation.
    #[doc(hidden)]
    pub fn example() -> Self {
        let identity = crate::SourceId {
            provider: crate::Provider::Git,
            digest: crate::Digest::of(b"example"),
        };
        let usage = Usage { wall_ms: 0, cpu_ms: None, peak_memory_bytes: None };
        Self {
            source: PlacedSource {
                identity,
                commit: None,
                uncommitted: true,
                checkout: crate::CHECKOUT_CONFIGURATION.to_owned(),
            },
            exit: Exit::exited(0),
            invalidated: None,
            compiled: Some(0),
            evidence: Evidence::default(),
            containment: Containment {
                boundary: Boundary::ProcessGroup,
                cleanup: Cleanup::BestEffort,
                leftovers: 0,
                usage,
            },
            changed_files: Vec::new(),
            prepare_ms: 0,
        }
    }
}
