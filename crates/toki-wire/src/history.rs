//! The queries and answers of test history.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use toki_model::{
    AggregateOutcome, Branch, CiRunId, ConfigurationName, Machine, ObjectId, Platform, Project,
    Rate, RecordedRun, Repeats, Slowdown, SourceId, TestId, TestOutcome, TestRecord, Timestamp,
    tolerant,
};

/// The query that selects runs and tests from a project's history.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TestQuery {
    /// The project whose history is read.
    pub project: Project,
    /// Uses only runs on this platform, written `OS-ARCH`.
    #[serde(default, with = "platform_text", skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub platform: Option<Platform>,
    /// Uses only runs on this branch.
    pub branch: Option<Branch>,
    /// Uses only runs from this time on.
    pub since: Option<Timestamp>,
    /// Uses only runs up to this time.
    pub until: Option<Timestamp>,
    /// Returns only tests whose `SUITE NAME` contains this text, in any case.
    pub name: Option<String>,
    /// The most entries to return.
    pub limit: Option<u32>,
}

impl TestQuery {
    /// Returns a query for `project` with no filter.
    pub fn all_of(project: Project) -> Self {
        let (platform, branch, since, until, name, limit) = Default::default();
        Self { project, platform, branch, since, until, name, limit }
    }
}

/// A summary of one test's latest runs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TestOverview {
    /// The test.
    #[serde(flatten)]
    pub test: TestId,
    /// When it last ran.
    pub last_run_at: Timestamp,
    /// Its outcomes in its latest runs, oldest first.
    pub recent: Vec<AggregateOutcome>,
    /// The durations of its latest pass and of earlier passes on comparable machines, in microseconds,
    /// oldest first.
    pub durations_us: Vec<u64>,
    /// Its median duration in microseconds, if any pass was timed.
    pub median_us: Option<u64>,
    /// How much slower it has become, if it has.
    pub slower: Option<Slowdown>,
}

tolerant!(TestOverview { "recent": Vec<AggregateOutcome> });

/// One page of the tests that a query finds, sorted by name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TestPage {
    /// How many tests there are on all pages together.
    pub total: usize,
    /// The tests on this page.
    pub tests: Vec<TestOverview>,
}

tolerant!(TestPage { "tests": Vec<TestOverview> });

/// A project that has runs in test history.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ProjectOverview {
    /// The project's name.
    pub project: Project,
    /// How many of its runs history holds.
    pub runs: u64,
    /// When the latest was recorded.
    pub last_run_at: Timestamp,
    /// The platforms of its runs, most recently used first.
    pub platforms: Vec<Platform>,
    /// The branches of its runs, most recently used first.
    pub branches: Vec<Branch>,
}

tolerant!(ProjectOverview { "platforms": Vec<Platform> });

/// One try of one test.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TestResult {
    /// The test.
    #[serde(flatten)]
    pub test: TestId,
    /// The outcome of this try.
    pub outcome: TestOutcome,
    /// Whether the runner tried again after it.
    pub retried: bool,
    /// How long it took, in microseconds, if that is known.
    pub duration_us: Option<u64>,
    /// The run that it was part of.
    #[serde(flatten)]
    pub run: RecordedRun,
}

tolerant!(TestResult { "outcome": TestOutcome } flatten(RecordedRun));

/// A test that has both passed and failed on the same source, platform and configuration.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FlakyTest {
    /// The test.
    #[serde(flatten)]
    pub test: TestId,
    /// How often it flakes.
    pub rate: Rate,
    /// The platforms on which it has flaked, where they are known.
    pub platforms: Vec<Platform>,
    /// Its outcomes in its latest runs, oldest first.
    pub recent: Vec<AggregateOutcome>,
    /// The latest run in which it failed although it also passed under the same conditions.
    pub failed_in: RecordedRun,
    /// The run in which it passed under those conditions. It is `failedIn` if a retry passed.
    pub passed_in: RecordedRun,
}

tolerant!(FlakyTest {
    "platforms": Vec<Platform>,
    "recent": Vec<AggregateOutcome>,
    "failedIn": RecordedRun,
    "passedIn": RecordedRun,
});

/// A test that fails on the latest source of one branch and platform.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FailingTest {
    /// The test.
    #[serde(flatten)]
    pub test: TestId,
    /// How many tries have failed since `firstBad`.
    pub failures: u32,
    /// Its outcomes in its latest runs, oldest first.
    pub recent: Vec<AggregateOutcome>,
    /// The latest run before `firstBad` in which it passed, if history has one.
    pub last_good: Option<RecordedRun>,
    /// The first run of the current series of failures.
    pub first_bad: RecordedRun,
    /// The latest run in which it failed, which gives the branch and platform.
    pub latest: RecordedRun,
}

tolerant!(FailingTest {
    "recent": Vec<AggregateOutcome>,
    "lastGood": RecordedRun,
    "firstBad": RecordedRun,
    "latest": RecordedRun,
});

/// The query that accompanies a JUnit report, and says what was tested and where.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ReportContext {
    /// The project whose history the report is added to.
    pub project: Project,
    /// The identity of the files that were tested, as `PROVIDER:DIGEST`.
    pub source: Option<SourceId>,
    /// The commit that was checked out.
    pub commit: Option<ObjectId>,
    /// Whether the files differed from that commit's.
    #[serde(default)]
    pub uncommitted: bool,
    /// The branch that was checked out.
    pub branch: Option<Branch>,
    /// The platform that the tests ran on, written `OS-ARCH`.
    #[serde(default, with = "platform_text", skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub platform: Option<Platform>,
    /// A name that runs with the same configuration share.
    pub configuration: Option<ConfigurationName>,
    /// CI's id for this try of the job.
    pub run_id: Option<CiRunId>,
    /// The kind of machine that the tests ran on, as the JSON text of a `Machine`.
    #[serde(default, with = "machine_text", skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub machine: Option<Machine>,
}

impl ReportContext {
    /// Returns the context of a report of which only the project is known.
    pub fn of(project: Project) -> Self {
        let (source, commit, uncommitted, branch, platform, configuration, run_id, machine) =
            Default::default();
        Self {
            project,
            source,
            commit,
            uncommitted,
            branch,
            platform,
            configuration,
            run_id,
            machine,
        }
    }
}

/// The later fields of the query that accompanies a JUnit report, which say how to read it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ReportOptions {
    /// What test cases of one name are. The default is `namesakes`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repeats: Option<Repeats>,
}

impl ReportOptions {
    /// The names of its fields in a query.
    #[doc(hidden)]
    pub const NAMES: &[&str] = &["repeats"];
}

/// Serialises a platform as `OS-ARCH`, since a query has no nesting.
mod platform_text {
    use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
    use toki_model::Platform;

    pub(super) fn serialize<S: Serializer>(
        it: &Option<Platform>,
        to: S,
    ) -> Result<S::Ok, S::Error> {
        it.map(|platform| platform.to_string()).serialize(to)
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(
        from: D,
    ) -> Result<Option<Platform>, D::Error> {
        String::deserialize(from)?.parse().map(Some).map_err(de::Error::custom)
    }
}

/// Serialises a machine as JSON text, since a query has no nesting.
mod machine_text {
    use serde::{Deserialize, Deserializer, Serializer, de, ser};
    use toki_model::Machine;

    pub(super) fn serialize<S: Serializer>(it: &Option<Machine>, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(&serde_json::to_string(it).map_err(ser::Error::custom)?)
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(
        from: D,
    ) -> Result<Option<Machine>, D::Error> {
        serde_json::from_str(&String::deserialize(from)?).map_err(de::Error::custom)
    }
}

/// The number of test cases in a report. `passed`, `failed` and `skipped` add up to `cases`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct CaseCounts {
    /// All the cases.
    pub cases: usize,
    /// The cases that passed.
    pub passed: usize,
    /// The cases that failed or had no result.
    pub failed: usize,
    /// The cases that were skipped.
    pub skipped: usize,
    /// The passed cases that needed a retry.
    pub flaky: usize,
}

impl CaseCounts {
    /// Adds one case to the counts.
    pub fn count(&mut self, case: &TestRecord) {
        self.count_outcome(match case.outcome {
            TestOutcome::Passed if case.retried.is_empty() => AggregateOutcome::Passed,
            TestOutcome::Passed => AggregateOutcome::Flaked,
            TestOutcome::Failed | TestOutcome::Missing => AggregateOutcome::Failed,
            TestOutcome::Skipped => AggregateOutcome::Skipped,
        });
    }

    /// Counts one case by the outcome of all its tries.
    #[doc(hidden)]
    pub fn count_outcome(&mut self, outcome: AggregateOutcome) {
        self.cases += 1;
        self.flaky += usize::from(outcome == AggregateOutcome::Flaked);
        match outcome {
            AggregateOutcome::Passed | AggregateOutcome::Flaked => self.passed += 1,
            AggregateOutcome::Failed | AggregateOutcome::Missing => self.failed += 1,
            AggregateOutcome::Skipped => self.skipped += 1,
        }
    }
}

impl std::ops::AddAssign for CaseCounts {
    fn add_assign(&mut self, other: Self) {
        self.cases += other.cases;
        self.passed += other.passed;
        self.failed += other.failed;
        self.skipped += other.skipped;
        self.flaky += other.flaky;
    }
}

/// The result of adding a report to test history.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Ingested {
    /// The cases in the report.
    #[serde(flatten)]
    pub counts: CaseCounts,
    /// Whether history already had this report, and so is unchanged.
    pub repeated: bool,
}

tolerant!(Ingested {});
