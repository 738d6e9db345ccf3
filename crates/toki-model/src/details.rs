//! What runs and workers report beyond the fields of the first release. These types can grow.

use std::{collections::BTreeMap, fmt};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    CommandPrefix, DiagnosticDetails, Digest, EvidenceDetails, Problem, Project, QuarantineEntry,
    ReceiptId, RelativePath, RequestId, ShardDetails, SuiteSetup, TestId, Timestamp, Tolerant,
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
    /// The files and folders that the run left on the worker and that its output names, from the
    /// repository's root. They are ignored or in a target folder.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub left_files: Vec<RelativePath>,
    /// Only in the receipt of a command that failed: up to 200 paths that its builds looked for and
    /// the source lacks, from the repository's root.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub absent_paths: Vec<RelativePath>,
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
    /// Whether its suites ran at the same time, under `--parallel`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub parallel: bool,
    /// The milliseconds that `--parallel` would probably have saved, if that is much.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parallel_saving_ms: Option<u64>,
    /// Whether `--failed` or `--changed` left anything out, or the request is one shard.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub partial: bool,
    /// The suites that were left out, wholly or partly.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub not_run: Vec<NotRun>,
    /// The requests of its shards, in order, once a sharded run has them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub shards: Vec<RequestId>,
    /// Only in a receipt: the receipts of those shards.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub shard_receipts: Vec<ReceiptId>,
    /// Only in a summary: the sharded run of which the request is a shard, or the build.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub group: Option<RequestId>,
    /// Only in a shard's receipt: which suites were its own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shard: Option<ShardDetails>,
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
    /// Only in a receipt: each suite of `cargo test` that began, and each file of Node's that failed
    /// itself.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub suites: BTreeMap<String, SuiteDetails>,
    /// Only in a receipt: how each suite was built and started, by which history compares runs.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub setups: BTreeMap<String, SuiteSetup>,
    /// Only in a summary: the failed tests that are quarantined, up to 200.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub quarantined: Vec<QuarantineEntry>,
    /// Only in a summary: whether `--allow-quarantined` makes the exit status of this failed run 0.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub excused: bool,
    /// Only in a summary: whether `toki triage` or `toki bisect` made the request.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub probe: bool,
}

impl RunDetails {
    /// Returns whether the run left out a test because it had passed earlier. If it then ran none,
    /// its exit status is still 0.
    #[doc(hidden)]
    pub fn has_left_out_passes(&self) -> bool {
        self.not_run.iter().any(|entry| entry.tests.is_some_and(|count| count > 0))
    }

    /// Estimates [`Self::parallel_saving_ms`] for a run that took `cpu_ms` of processor time. Suites
    /// that run at once take as long as the longest, or as the cores need for that time.
    #[doc(hidden)]
    pub fn estimate_parallel_saving(&mut self, cpu_ms: u64, cores: u64) {
        const LEAST_MS: u64 = 10_000;
        let durations = || self.suites.values().filter_map(|suite| suite.duration_ms);
        let (in_turn, longest) = (durations().sum::<u64>(), durations().max().unwrap_or(0));
        let saving = in_turn.saturating_sub(longest.max(cpu_ms / cores.max(1)));
        let is_much = !self.parallel && self.shard.is_none() && saving >= LEAST_MS.max(in_turn / 3);
        self.parallel_saving_ms = is_much.then_some(saving);
    }
}

/// How one suite ran as a whole.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct SuiteDetails {
    /// How long it took. Absent if it was killed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub duration_ms: Option<u64>,
    /// Whether a test or its process failed, or its results are not whole.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub failed: bool,
    /// Whether it had a failure that is no one test's, such as a crash on exit or a failed hook.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub failed_itself: bool,
    /// Whether its arguments or `--failed` may have left out some of its tests.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub filtered: bool,
    /// Why `--changed` did not leave it out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub why_ran: Option<String>,
    /// Why `--changed` cannot leave it out next time either, although it passed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub why_unobserved: Option<String>,
}

impl SuiteDetails {
    /// Adds how another shard's part of the suite ran.
    pub(crate) fn add_part(&mut self, part: &Self) {
        self.duration_ms = self.duration_ms.zip(part.duration_ms).map(|(a, b)| a.saturating_add(b));
        self.failed |= part.failed;
        self.failed_itself |= part.failed_itself;
        self.filtered |= part.filtered;
    }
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
    /// For `unchanged`: the receipt of the run in which it passed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub receipt: Option<ReceiptId>,
    /// For `unchanged` and `passed-before`: how many tests that had passed were left out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tests: Option<usize>,
}

tolerant!(NotRun { "reason": NotRunReason });

impl NotRun {
    /// Returns the entry for a suite that was left out for this reason.
    pub fn new(suite: impl Into<String>, reason: NotRunReason) -> Self {
        Self { suite: suite.into(), reason, receipt: None, tests: None }
    }
}

words! {
    /// Why a suite was left out.
    #[non_exhaustive]
    NotRunReason {
        /// The runner stopped after a failure.
        FailFast = "fail-fast",
        /// Under `--changed`, it had passed with the same code, arguments, variables, tools and files.
        Unchanged = "unchanged",
        /// Under `--failed`, these tests had passed in the last run.
        PassedBefore = "passed-before",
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
    /// The starts of the further commands that it runs.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub allow: Vec<CommandPrefix>,
    /// Whether it also runs what a project's `toki.toml` allows, as the background worker does.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub honours_project_allow: bool,
    /// The fault of its own machine for which it takes no work, until a check shows that it is gone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub out_of_service: Option<Problem>,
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_suites_that_mostly_wait_are_worth_running_at_once() {
        let saving = |seconds: &[u64], cpu_seconds: u64| {
            let mut details = RunDetails::default();
            for (name, seconds) in seconds.iter().enumerate() {
                let suite =
                    SuiteDetails { duration_ms: Some(seconds * 1000), ..Default::default() };
                details.suites.insert(name.to_string(), suite);
            }
            details.estimate_parallel_saving(cpu_seconds * 1000, 2);
            details.parallel_saving_ms
        };
        assert_eq!(saving(&[10, 10, 10, 10], 30), Some(25_000));
        assert_eq!(saving(&[10, 10, 10, 10], 76), None);
        assert_eq!(saving(&[100, 10, 10], 1), None);
        assert_eq!(saving(&[2, 2, 2], 1), None);
    }
}
