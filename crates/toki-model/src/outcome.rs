//! What a worker has to say when an attempt is over.

use serde::{Deserialize, Serialize};

use crate::{
    Artifact, Boundary, ChangedFile, Cleanup, Code, Containment, Digest, Evidence, Exit, Input,
    Limits, PlacedSource, Problem, Toolchain, Usage,
};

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
            Code::CasCorrupt
            | Code::CommandNotAllowed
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
    pub toolchain: Toolchain,
    pub action_key: Digest,
    /// The variables that the worker added to the declared ones.
    pub observed: Vec<Input>,
    pub exit: Exit,
    /// Why earlier build output was thrown away.
    pub invalidated: Option<String>,
    /// How many crates were built; none if the workspace could not be read afterwards.
    pub compiled: Option<u32>,
    pub evidence: Evidence,
    pub containment: Containment,
    pub changed_files: Vec<ChangedFile>,
    pub artifacts: Vec<Artifact>,
    /// Why the artefacts that were asked for could not be kept.
    pub artifacts_problem: Option<Problem>,
    pub prepare_ms: u64,
}

impl Execution {
    /// A successful build, for tests and documentation.
    #[doc(hidden)]
    pub fn example() -> Self {
        let identity =
            crate::SourceId { provider: crate::Provider::Git, digest: Digest::of(b"example") };
        Self {
            source: PlacedSource {
                identity,
                commit: None,
                uncommitted: true,
                checkout: crate::CHECKOUT_CONFIGURATION.to_owned(),
            },
            toolchain: Toolchain::new(Vec::new()),
            action_key: Digest::of(b"example"),
            observed: Vec::new(),
            exit: Exit::exited(0),
            invalidated: None,
            compiled: Some(0),
            evidence: Evidence::default(),
            containment: Containment {
                boundary: Boundary::ProcessGroup,
                cleanup: Cleanup::BestEffort,
                leftovers: 0,
                survivors: 0,
                limits: Limits::default(),
                task_limit_hit: false,
                usage: Usage::default(),
            },
            changed_files: Vec::new(),
            artifacts: Vec::new(),
            artifacts_problem: None,
            prepare_ms: 0,
        }
    }
}
