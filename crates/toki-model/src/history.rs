//! Test history: what is kept of each run, and the rules that flag a test as flaky, failing or slower.

mod breakages;
mod failure_history;
mod failure_record;
mod flakes;
mod rate;
mod setup;
mod slowdown;
mod timeline;

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::{
    breakages::*, failure_history::*, failure_record::*, flakes::*, rate::*, setup::*, slowdown::*,
    timeline::*,
};
use crate::{
    AttemptId, Digest, Digester, Extended, Machine, ObjectId, Platform, RequestId, SourceId,
    TestId, TestOutcome, TestRecord, Timestamp,
    id::is_line,
    text::{checked_string, words},
    tolerant,
};

/// How long a test stays flagged after the last result that supports the flag, unless a query gives
/// its own period.
pub const FLAG_LIFETIME: Duration = Duration::from_secs(14 * 24 * 60 * 60);

checked_string!(
    /// A branch's short name.
    Branch, "a branch name of 1 to 200 bytes on one line", is_line
);
checked_string!(
    /// A name that runs with the same configuration share. Toki derives it for its own runs, and CI
    /// chooses it for reports.
    ConfigurationName, "a configuration's name of 1 to 200 bytes on one line", is_line
);
checked_string!(
    /// CI's id for one try of one job.
    CiRunId, "a run id of 1 to 200 bytes on one line", is_line
);

/// A hash of a test's suite and name, which identifies it in stored results. It has 63 bits, so that
/// it fits any database's signed integer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TestKey(pub u64);

impl TestKey {
    /// Returns the key of the test `name` in `suite`.
    pub fn of(suite: &str, name: &str) -> Self {
        Self(Digester::new("toki.test/v1").field(suite).field(name).finish().first_word() >> 1)
    }

    /// Returns the key that stands for a suite.
    #[doc(hidden)]
    pub fn of_suite(suite: &str) -> Self {
        Self::of(suite, "")
    }
}

impl From<&TestId> for TestKey {
    fn from(test: &TestId) -> Self {
        Self::of(&test.suite, &test.name)
    }
}

/// The sequence number of a run in one ledger's history.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct RunNumber(pub u64);

/// A run in test history: one of Toki's own, or one report from CI.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct RecordedRun {
    /// When its receipt was published, or its report arrived.
    pub at: Timestamp,
    /// Whether it comes from a report, rather than from a worker of Toki's.
    pub ingested: bool,
    /// Its request, if Toki ran it.
    pub request: Option<RequestId>,
    /// Its attempt, if Toki ran it.
    pub attempt: Option<AttemptId>,
    /// CI's id for the job, if a report gave one.
    pub run_id: Option<CiRunId>,
    /// The identity of the files that were tested, if it is known.
    pub source: Option<SourceId>,
    /// The commit that was checked out, if it is known.
    pub commit: Option<ObjectId>,
    /// Whether the files differed from that commit's.
    pub uncommitted: bool,
    /// The branch that was checked out, if it is known.
    pub branch: Option<Branch>,
    /// The platform that it ran on, if it is known.
    pub platform: Option<Platform>,
    /// The name that runs with the same configuration share, if it is known.
    pub configuration: Option<ConfigurationName>,
    /// The kind of machine that it ran on, if it is known.
    pub machine: Option<Machine>,
    /// Whether it was killed or hit a limit. Such a run is never used to flag a test.
    pub cut_short: bool,
}

tolerant!(RecordedRun { "source": Option<SourceId>, "platform": Option<Platform> });

/// The later fields of a [`RecordedRun`], which history stores beside the released ones.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RecordedRunDetails {
    /// Whether its suites ran beside one another, or beside another run of its project.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub overlapped: bool,
    /// The digest of its command and folder. A report has none, nor has a run that the first release
    /// stored.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub command: Option<Digest>,
    /// Whether it has a record of every test that its command selects.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub complete: bool,
}

/// A run as history stores it.
pub type FullRecordedRun = Extended<RecordedRun, RecordedRunDetails>;

impl FullRecordedRun {
    /// Returns the key of the runs that this one is compared with; none if there can be none. For
    /// Toki's own runs it covers the source and platform, and each [suite's setup](SuiteSetup) the rest.
    pub fn peer_key(&self) -> Option<Digest> {
        let conditions = self.conditions()?;
        if self.ingested {
            return Some(conditions);
        }
        let fields = [self.source?.to_string(), self.platform?.to_string()];
        Some(Digester::new("toki.conditions/v2").fields(fields).finish())
    }

    /// Returns whether the first release stored it, which compared runs by their arguments' features
    /// and profile alone.
    pub fn was_compared_loosely(&self) -> bool {
        !self.ingested && self.details.command.is_none()
    }
}

impl RecordedRun {
    /// Returns a digest of the source, platform and configuration. Returns `None` if one is unknown
    /// or the run was cut short.
    pub fn conditions(&self) -> Option<Digest> {
        let commit = || self.commit.as_ref().map(ToString::to_string);
        let files = self.source.map(|source| source.to_string()).or_else(commit)?;
        let mut digester = Digester::new("toki.conditions/v1");
        digester.field(files).field(self.platform?.to_string());
        digester.field(self.configuration.as_ref()?.as_str());
        (!self.cut_short).then(|| digester.finish())
    }

    /// Returns the run's *lane*: its platform and branch. The runs of a lane test one sequence of
    /// changes, so the latest of them gives each test's current state.
    pub fn lane(&self) -> (Option<Platform>, Option<&Branch>) {
        (self.platform, self.branch.as_ref())
    }

    /// Returns a key that all reports of one CI job share.
    fn job(&self) -> (Option<&CiRunId>, Option<Platform>, Option<&ConfigurationName>) {
        (self.run_id.as_ref(), self.platform, self.configuration.as_ref())
    }

    /// Returns whether both runs are known to have tested the same files.
    pub fn shares_source_with(&self, other: &Self) -> bool {
        match (self.source, other.source) {
            (None, None) => self.commit.is_some() && self.commit == other.commit,
            (ours, theirs) => ours == theirs,
        }
    }

    /// Returns whether both runs have the same platform, configuration and kind of machine, so that
    /// their durations can be compared.
    pub fn is_paced_like(&self, other: &Self) -> bool {
        let is_known = self.platform.is_some() && self.configuration.is_some();
        is_known
            && (self.platform, &self.configuration, &self.machine)
                == (other.platform, &other.configuration, &other.machine)
    }
}

/// The result of running one test once. A run's tries are sorted by test key, and then by time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Try {
    /// The test that was run.
    pub test: TestKey,
    /// The outcome of this try.
    pub outcome: TestOutcome,
    /// Whether it failed and the runner tried again.
    pub retried: bool,
    /// How long it took, in microseconds, if that is known.
    pub duration_us: Option<u64>,
}

impl Try {
    /// Returns every try of a test's record, oldest first.
    pub fn all_of(test: TestKey, record: &TestRecord) -> impl Iterator<Item = Self> {
        let retry = move |duration_us| Self {
            test,
            outcome: TestOutcome::Failed,
            retried: true,
            duration_us,
        };
        let last = Self {
            test,
            outcome: record.last_try_outcome(),
            retried: false,
            duration_us: record.duration_us,
        };
        record.retried.iter().map(move |earlier| retry(earlier.duration_us)).chain([last])
    }

    /// Groups a run's sorted tries by test.
    pub fn by_test(tries: &[Self]) -> impl Iterator<Item = (TestKey, &[Self])> {
        tries.chunk_by(|a, b| a.test == b.test).map(|tries| (tries[0].test, tries))
    }
}

words! {
    /// The outcome of one test in one run, over all its tries.
    #[schemars(rename = "Showing")]
    AggregateOutcome {
        /// It passed at the first try.
        Passed = "passed",
        /// It failed, and passed when the runner tried again.
        Flaked = "flaked",
        /// Its last try failed.
        Failed = "failed",
        /// The runner skipped it.
        Skipped = "skipped",
        /// It was selected, but did not report exactly one result.
        Missing = "missing",
    }
    unknown = Missing;
    one_of = ["flaked"];
}

impl AggregateOutcome {
    /// Combines the tries of one test in one run. Separate cases that share a name do not count as
    /// retries: together they pass only if none fails.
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

    /// Returns whether the test passed, at the first try or a later one.
    pub fn has_passed(self) -> bool {
        matches!(self, Self::Passed | Self::Flaked)
    }

    /// Returns whether the test passed or failed, as opposed to being skipped or missing.
    pub fn has_run(self) -> bool {
        self.has_passed() || self == Self::Failed
    }
}

/// What test history knows of a failed test. It never changes a verdict.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct FailureHistory {
    /// How often the test flakes. Present if it is known to be flaky, and that can explain this failure.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub flaky: Option<Rate>,
    /// The run in which it began to fail. Present if it failed on a clean ancestor of this source.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub already_failing: Option<FirstBad>,
}

tolerant!(FailureHistory { "alreadyFailing": FirstBad });

/// The first run in which a failing test failed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct FirstBad {
    /// When the run was recorded.
    pub at: Timestamp,
    /// The identity of the files that it tested, if it is known.
    pub source: Option<SourceId>,
    /// The commit that was checked out, if it is known.
    pub commit: Option<ObjectId>,
    /// Whether the files differed from that commit's.
    pub uncommitted: bool,
}

tolerant!(FirstBad { "source": Option<SourceId> });

impl From<&RecordedRun> for FirstBad {
    fn from(run: &RecordedRun) -> Self {
        let RecordedRun { at, source, uncommitted, .. } = *run;
        Self { at, source, commit: run.commit.clone(), uncommitted }
    }
}
