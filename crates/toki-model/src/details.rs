//! What runs and workers report beyond the fields of the first release. These types can grow.

use std::{collections::BTreeMap, fmt};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    DiagnosticDetails, Digest, EvidenceDetails, Project, RelativePath, TestId, Timestamp, Tolerant,
    UnknownValue, text::words, tolerant,
};

/// The later fields of a summary and of a receipt. An older worker or coordinator gives none.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct RunDetails {
    /// How the worker learnt what the builds read. Absent for a fresh workspace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observation: Option<Observation>,
    /// The ignored paths that the warm workspace kept between runs, from the repository's root.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub keep: Vec<RelativePath>,
    /// Where the workspace's build output came from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub start: Option<Start>,
    /// The seed that this workspace's output, or that of the one it was cloned from, started from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seed: Option<Digest>,
    /// Whether a Cargo command saw its workspace at the project's fixed path.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fixed_path: Option<FixedPath>,
    /// The milliseconds for which Cargo was building; the time of tests is not counted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub build_ms: Option<u64>,
    /// Whether another test run of the project ran on the same machine at the same time.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub overlapped: bool,
    /// The suites that were left out, wholly or partly.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub not_run: Vec<NotRun>,
    /// All that Toki warned of, or would have on a terminal.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// Only in a summary: the tests that failed, up to 200.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub failed_tests: Vec<TestId>,
    /// Only in a summary that leaves out or shortens a failure or a diagnostic: the command that
    /// prints them all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub more: Option<String>,
    /// Only in a summary: the later fields of each of its diagnostics, which in JSON are on the
    /// entries of `diagnostics`.
    #[serde(default, skip_serializing_if = "DiagnosticDetails::are_empty")]
    #[schemars(skip)]
    pub diagnostics: Vec<DiagnosticDetails>,
    /// Only in a receipt: the later fields of its evidence, which in JSON are inside `evidence`.
    #[serde(default, skip_serializing_if = "EvidenceDetails::is_empty")]
    #[schemars(skip)]
    pub evidence: EvidenceDetails,
    /// Only in a receipt: how each suite was judged. One that is absent was judged by its runner's
    /// log.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub judged_by: BTreeMap<String, JudgedBy>,
}

impl Tolerant for RunDetails {
    fn downgrade(json: &mut Value) -> Result<(), UnknownValue> {
        if let Some(Value::Object(suites)) = json.get_mut("judgedBy") {
            suites.values_mut().try_for_each(JudgedBy::downgrade)?;
        }
        Option::<Observation>::downgrade_field(json, "observation")?;
        Option::<Start>::downgrade_field(json, "start")?;
        Vec::<NotRun>::downgrade_field(json, "notRun")
    }
}

words! {
    /// What a suite's results were taken from, if not from its runner's log.
    #[non_exhaustive]
    JudgedBy {
        /// The results that the suite printed.
        Output = "output",
        /// Its exit status alone.
        ExitStatus = "exit-status",
    }
    unknown = ExitStatus;
}

impl JudgedBy {
    /// Returns the words that follow "judged by" in a sentence about a suite.
    #[doc(hidden)]
    pub fn describe(self) -> &'static str {
        match self {
            Self::Output => "the results that it printed",
            Self::ExitStatus => "its exit status alone",
        }
    }
}

/// A suite of which some or all tests were not started.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct NotRun {
    /// The suite's name.
    pub suite: String,
    /// Why they were not started.
    pub reason: NotRunReason,
}

tolerant!(NotRun { "reason": NotRunReason });

impl NotRun {
    /// Returns the entry for a suite that was left out for this reason.
    pub fn new(suite: impl Into<String>, reason: NotRunReason) -> Self {
        Self { suite: suite.into(), reason }
    }
}

words! {
    /// Why a suite was left out.
    #[non_exhaustive]
    NotRunReason {
        /// The runner stopped after a failure.
        FailFast = "fail-fast",
        /// A reason that only a newer Toki knows.
        Unknown = "unknown",
    }
    unknown = Unknown;
}

/// The later fields of a worker's description. An older worker or coordinator gives none.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct WorkerDetails {
    /// The newest protocol version that it speaks, which decides the options that it knows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub protocol: Option<u32>,
    /// How it learns what builds read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observation: Option<Observation>,
    /// Whether it can show a project's workspaces at a fixed path.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fixed_path: Option<FixedPath>,
}

tolerant!(WorkerDetails { "observation": Option<Observation> });

/// One warm workspace of a machine.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct WorkspaceEntry {
    /// The project that it is kept for.
    pub project: Project,
    /// The digest that identifies the checkout that used it last, if its request named one.
    pub checkout: Option<Digest>,
    /// Its bytes on disk, when last measured. A file that several workspaces share counts in part.
    pub size_bytes: u64,
    /// When a command last had it.
    pub last_used: Timestamp,
    /// Whether a command is using it.
    pub busy: bool,
}

impl WorkspaceEntry {
    /// Returns an idle, empty workspace that no checkout has used.
    pub fn new(project: Project, last_used: Timestamp) -> Self {
        Self { project, checkout: None, size_bytes: 0, last_used, busy: false }
    }
}

words! {
    /// Where the build output that a command found in its workspace came from.
    #[non_exhaustive]
    Start {
        /// Earlier runs in the same workspace.
        Kept = "kept",
        /// Another workspace on the same machine.
        Cloned = "cloned",
        /// A seed from another machine.
        Downloaded = "downloaded",
        /// There was none.
        Empty = "empty",
    }
    unknown = Kept;
}

/// Whether workspaces appear at their project's fixed path, and if not, why.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct FixedPath {
    /// Whether they do.
    pub enabled: bool,
    /// Why they do not.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// If a run failed in a way that the fixed path may have caused: how, and what to do.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
}

impl FixedPath {
    /// Returns the state in which workspaces appear at the fixed path.
    pub fn enabled() -> Self {
        Self { enabled: true, reason: None, hint: None }
    }

    /// Returns the state in which they do not, for this reason.
    pub fn disabled(reason: impl Into<String>) -> Self {
        Self { enabled: false, reason: Some(reason.into()), hint: None }
    }
}

impl fmt::Display for FixedPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.enabled { "on" } else { "off" })?;
        match &self.reason {
            Some(reason) => write!(f, ": {reason}"),
            None => Ok(()),
        }
    }
}

words! {
    /// How a worker decides which build output a changed file makes stale.
    #[non_exhaustive]
    ObservationMode {
        /// It records what each build read, and rebuilds what read a changed file.
        Observed = "observed",
        /// It has no such record, and rebuilds whatever could have read a changed file.
        Conservative = "conservative",
    }
    unknown = Conservative;
}

/// Whether the files that builds read are observed, and if not, why.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Observation {
    /// The mode that applies.
    pub mode: ObservationMode,
    /// Why builds are not observed. Present if the mode is `conservative`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

tolerant!(Observation { "mode": ObservationMode });

impl Observation {
    /// Returns the state in which builds are observed.
    pub fn observed() -> Self {
        Self { mode: ObservationMode::Observed, reason: None }
    }

    /// Returns the state in which builds are not observed, for this reason.
    pub fn conservative(reason: impl Into<String>) -> Self {
        Self { mode: ObservationMode::Conservative, reason: Some(reason.into()) }
    }
}

impl fmt::Display for Observation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.reason {
            Some(reason) => write!(f, "{}: {reason}", self.mode),
            None => self.mode.fmt(f),
        }
    }
}
