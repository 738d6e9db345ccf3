//! What history keeps of a run, and the rules that call a test flaky, failing or slower.

mod failure_record;
mod pace;
mod rate;
mod timeline;

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::{failure_record::*, pace::*, rate::*, timeline::*};
use crate::{
    AttemptId, Digest, Digester, Ending, ExecutionPayload, Machine, ObjectId, Platform, RequestId,
    SourceId, TestId, TestOutcome, TestRecord, Timestamp,
    id::is_line,
    text::{checked_string, words},
};

/// How long a flag outlives the last result that supports it, unless a query names its own period.
pub const FLAGS_LAPSE: Duration = Duration::from_secs(14 * 24 * 60 * 60);

checked_string!(
    /// A branch's short name.
    Branch, "a branch name of 1 to 200 bytes on one line", is_line
);
checked_string!(
    /// Equal for runs that are configured alike. Toki derives it, and CI chooses it.
    ConfigurationName, "a configuration's name of 1 to 200 bytes on one line", is_line
);
checked_string!(
    /// What CI calls one try of one job.
    CiRunId, "a run id of 1 to 200 bytes on one line", is_line
);

/// Stands for a test's name in stored results. It has 63 bits, so that any database can hold it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TestKey(pub u64);

impl TestKey {
    pub fn of(suite: &str, name: &str) -> Self {
        let digest = Digester::new("toki.test/v1").field(suite).field(name).finish();
        Self(u64::from_le_bytes(*digest.as_bytes().first_chunk().expect("a digest is longer")) >> 1)
    }
}

impl From<&TestId> for TestKey {
    fn from(test: &TestId) -> Self {
        Self::of(&test.suite, &test.name)
    }
}

/// A run's place in one ledger's history.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct RunNumber(pub u64);

/// One of Toki's own runs, or one report from CI.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct RecordedRun {
    /// When its receipt was published, or its report arrived.
    pub at: Timestamp,
    /// Whether it comes from a report, which no worker of Toki's observed.
    pub ingested: bool,
    pub request: Option<RequestId>,
    pub attempt: Option<AttemptId>,
    pub run_id: Option<CiRunId>,
    pub source: Option<SourceId>,
    pub commit: Option<ObjectId>,
    pub uncommitted: bool,
    pub branch: Option<Branch>,
    pub platform: Option<Platform>,
    pub configuration: Option<ConfigurationName>,
    pub machine: Option<Machine>,
    /// It was killed or hit a limit, so it proves nothing.
    pub cut_short: bool,
}

impl RecordedRun {
    /// Equal for runs in which a sound test has one outcome. None if it is like no other run.
    pub fn conditions(&self) -> Option<Digest> {
        let commit = || self.commit.as_ref().map(ToString::to_string);
        let files = self.source.map(|source| source.to_string()).or_else(commit)?;
        let mut digester = Digester::new("toki.conditions/v1");
        digester.field(files).field(self.platform?.to_string());
        digester.field(self.configuration.as_ref()?.as_str());
        (!self.cut_short).then(|| digester.finish())
    }

    /// Runs in one lane test one line of changes, so that the latest says how things stand.
    pub fn lane(&self) -> (Option<Platform>, Option<&Branch>) {
        (self.platform, self.branch.as_ref())
    }

    /// Equal for the reports of one job of CI's.
    fn job(&self) -> (Option<&CiRunId>, Option<Platform>, Option<&ConfigurationName>) {
        (self.run_id.as_ref(), self.platform, self.configuration.as_ref())
    }

    /// Whether both are known to have tested the same files.
    pub fn shares_source_with(&self, other: &Self) -> bool {
        match (self.source, other.source) {
            (None, None) => self.commit.is_some() && self.commit == other.commit,
            (ours, theirs) => ours == theirs,
        }
    }

    /// Whether the durations of the two can be compared.
    pub fn is_paced_like(&self, other: &Self) -> bool {
        let is_known = self.platform.is_some() && self.configuration.is_some();
        is_known
            && (self.platform, &self.configuration, &self.machine)
                == (other.platform, &other.configuration, &other.machine)
    }
}

impl ExecutionPayload {
    /// Whether the run was killed or hit a limit, so that its results prove nothing.
    pub fn was_cut_short(&self) -> bool {
        self.exit.ending != Ending::Exited || self.containment.task_limit_hit
    }
}

/// One result. A run's tries are kept in the order of their tests' keys, and then of time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Try {
    pub test: TestKey,
    pub outcome: TestOutcome,
    /// It failed, and the runner tried again.
    pub retried: bool,
    pub duration_us: Option<u64>,
}

impl Try {
    /// Every try of a record, oldest first.
    pub fn all_of(test: TestKey, record: &TestRecord) -> impl Iterator<Item = Self> {
        let retry = move |duration_us| Self {
            test,
            outcome: TestOutcome::Failed,
            retried: true,
            duration_us,
        };
        let last =
            Self { test, outcome: record.outcome, retried: false, duration_us: record.duration_us };
        record.retried.iter().map(move |earlier| retry(earlier.duration_us)).chain([last])
    }

    /// Splits a run's tries by test.
    pub fn by_test(tries: &[Self]) -> impl Iterator<Item = (TestKey, &[Self])> {
        tries.chunk_by(|a, b| a.test == b.test).map(|tries| (tries[0].test, tries))
    }
}

words! {
    /// How one test did in one run, all its tries taken together.
    #[schemars(rename = "Showing")]
    AggregateOutcome {
        Passed = "passed",
        /// It failed, and passed when the runner tried again.
        Flaked = "flaked",
        Failed = "failed",
        Skipped = "skipped",
        Missing = "missing",
    }
}

impl AggregateOutcome {
    /// Cases that merely share a name are no retries: together they pass only if none fails.
    pub fn of(tries: &[Try]) -> Self {
        let any_ended = |outcome| tries.iter().any(|it| it.outcome == outcome && !it.retried);
        if any_ended(TestOutcome::Failed) {
            Self::Failed
        } else if any_ended(TestOutcome::Missing) {
            Self::Missing
        } else if !any_ended(TestOutcome::Passed) {
            Self::Skipped
        } else if tries.iter().any(|it| it.retried) {
            Self::Flaked
        } else {
            Self::Passed
        }
    }

    pub fn has_passed(self) -> bool {
        matches!(self, Self::Passed | Self::Flaked)
    }

    pub fn has_run(self) -> bool {
        self.has_passed() || self == Self::Failed
    }
}

/// What history says of a failure. It never moves a verdict.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct FailureHistory {
    /// How often the test flakes, if it is known to on this platform.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub flaky: Option<Rate>,
    /// Where it began to fail, if that was before this source.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub already_failing: Option<FirstBad>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct FirstBad {
    pub at: Timestamp,
    pub source: Option<SourceId>,
    pub commit: Option<ObjectId>,
    pub uncommitted: bool,
}

impl From<&RecordedRun> for FirstBad {
    fn from(run: &RecordedRun) -> Self {
        let RecordedRun { at, source, uncommitted, .. } = *run;
        Self { at, source, commit: run.commit.clone(), uncommitted }
    }
}
