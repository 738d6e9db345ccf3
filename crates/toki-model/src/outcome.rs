//! The outcome that a worker reports when an attempt ends.

use serde::{Deserialize, Serialize};

use crate::{
    Artifact, Boundary, ChangedFile, Cleanup, Containment, Digest, Evidence, Exit, FaultKind,
    Input, Limits, ObservedPasses, PlacedSource, Problem, RunDetails, Toolchain, Usage,
};

/// How an attempt ended, as its worker journals and reports it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Outcome {
    /// The command ran until it ended, with any exit status.
    Finished(Box<Execution>),
    /// The request cannot run as submitted.
    Refused(Problem),
    /// Toki or the machine failed.
    Failed(Problem),
    /// The worker killed the command or never started it.
    Stopped,
    /// The worker was restarted, and its journal holds no outcome.
    Unknown,
}

impl From<Problem> for Outcome {
    /// Refuses the request if it is at fault, and fails it otherwise.
    fn from(problem: Problem) -> Self {
        match problem.code.fault() {
            FaultKind::Request => Self::Refused(problem),
            _ => Self::Failed(problem),
        }
    }
}

/// The worker's observations of a command that ran until it ended. A receipt is made from them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Execution {
    /// The source that was placed in the workspace.
    pub source: PlacedSource,
    /// The tools that the command ran with.
    pub toolchain: Toolchain,
    /// The digest of every input that could alter the result.
    pub action_key: Digest,
    /// The environment variables that the worker added to the request's own.
    pub observed: Vec<Input>,
    /// How the command ended.
    pub exit: Exit,
    /// Why earlier build output was discarded, if it was.
    pub invalidated: Option<String>,
    /// How many packages were compiled. Absent if the workspace could not be read afterwards.
    pub compiled: Option<u32>,
    /// The test results and compiler messages.
    pub evidence: Evidence,
    /// How the command's processes were contained, and the resources that they used.
    pub containment: Containment,
    /// The source files that the command wrote, created or deleted.
    pub changed_files: Vec<ChangedFile>,
    /// The files that were kept because the request asked for them.
    pub artifacts: Vec<Artifact>,
    /// Why the requested artefacts could not be kept.
    pub artifacts_problem: Option<Problem>,
    /// How long fetching the source and preparing the workspace took, in milliseconds.
    pub prepare_ms: u64,
    /// What the summary and the receipt report besides. An older worker gives none.
    #[serde(default)]
    pub details: RunDetails,
    /// The passes that `--changed` observed, which are not part of the receipt.
    #[serde(default, skip_serializing_if = "ObservedPasses::is_empty")]
    pub passes: ObservedPasses,
}

impl Execution {
    /// Returns a successful build, for tests.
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
            details: RunDetails::default(),
            passes: ObservedPasses::default(),
        }
    }
}
