//! The queries and answers of test history.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use toki_model::{
    AggregateOutcome, Branch, CiRunId, ConfigurationName, Machine, ObjectId, Platform, Project,
    Rate, RecordedRun, Slowdown, SourceId, TestId, TestOutcome, TestRecord, Timestamp,
};

/// Which runs a query looks at, and which tests it answers for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TestQuery {
    pub project: Project,
    /// As `OS-ARCH`.
    #[serde(default, with = "text", skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub platform: Option<Platform>,
    pub branch: Option<Branch>,
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    /// Part of `SUITE NAME`.
    pub name: Option<String>,
    /// The most entries to answer with.
    pub limit: Option<u32>,
}

impl TestQuery {
    pub fn all_of(project: Project) -> Self {
        let (platform, branch, since, until, name, limit) = Default::default();
        Self { project, platform, branch, since, until, name, limit }
    }
}

/// A test's latest runs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TestOverview {
    #[serde(flatten)]
    pub test: TestId,
    pub last_run_at: Timestamp,
    /// Oldest first.
    pub recent: Vec<AggregateOutcome>,
    /// Of its latest pass and those on comparable machines, oldest first.
    pub durations_us: Vec<u64>,
    pub median_us: Option<u64>,
    pub slower: Option<Slowdown>,
}

/// A stretch of the tests that a query finds, by name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TestPage {
    /// How many there are on all pages together.
    pub total: usize,
    pub tests: Vec<TestOverview>,
}

/// A project that history has runs of.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ProjectOverview {
    pub project: Project,
    pub runs: u64,
    pub last_run_at: Timestamp,
    /// Those that its runs name, the one that ran last first.
    pub platforms: Vec<Platform>,
    /// Likewise.
    pub branches: Vec<Branch>,
}

/// One try of one test.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TestResult {
    #[serde(flatten)]
    pub test: TestId,
    pub outcome: TestOutcome,
    /// The runner tried again after it.
    pub retried: bool,
    pub duration_us: Option<u64>,
    #[serde(flatten)]
    pub run: RecordedRun,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FlakyTest {
    #[serde(flatten)]
    pub test: TestId,
    pub rate: Rate,
    /// Where it has flaked, as far as that is known.
    pub platforms: Vec<Platform>,
    /// Oldest first.
    pub recent: Vec<AggregateOutcome>,
    /// The latest proof. The two are one run if a retry passed.
    pub failed_in: RecordedRun,
    pub passed_in: RecordedRun,
}

/// A test that fails on the latest source of `latest`'s branch and platform.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FailingTest {
    #[serde(flatten)]
    pub test: TestId,
    /// How many tries have failed since `first_bad`.
    pub failures: u32,
    /// Oldest first.
    pub recent: Vec<AggregateOutcome>,
    pub last_good: Option<RecordedRun>,
    pub first_bad: RecordedRun,
    pub latest: RecordedRun,
}

/// What a report does not say of itself. It is the query of the call whose body is the report.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ReportContext {
    pub project: Project,
    pub source: Option<SourceId>,
    pub commit: Option<ObjectId>,
    #[serde(default)]
    pub uncommitted: bool,
    pub branch: Option<Branch>,
    /// As `OS-ARCH`.
    #[serde(default, with = "text", skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub platform: Option<Platform>,
    pub configuration: Option<ConfigurationName>,
    pub run_id: Option<CiRunId>,
    /// As JSON text.
    #[serde(default, with = "json_text", skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub machine: Option<Machine>,
}

impl ReportContext {
    /// For a report of which nothing else is known.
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

/// A platform as `OS-ARCH`.
mod text {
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

/// A machine as JSON text, since a query has no nesting.
mod json_text {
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

/// A report's cases. `passed`, `failed` and `skipped` add up to `cases`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct CaseCounts {
    pub cases: usize,
    pub passed: usize,
    pub failed: usize,
    pub skipped: usize,
    /// Those of `passed` that needed a retry.
    pub flaky: usize,
}

impl CaseCounts {
    pub fn count(&mut self, case: &TestRecord) {
        self.cases += 1;
        match case.outcome {
            TestOutcome::Passed => {
                self.passed += 1;
                self.flaky += usize::from(!case.retried.is_empty());
            }
            TestOutcome::Failed | TestOutcome::Missing => self.failed += 1,
            TestOutcome::Skipped => self.skipped += 1,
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Ingested {
    #[serde(flatten)]
    pub counts: CaseCounts,
    /// History had this report already, and is unchanged.
    pub repeated: bool,
}
