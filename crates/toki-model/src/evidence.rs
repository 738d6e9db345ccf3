//! What is known of a run's tests, and the verdict that follows from it.

mod conditions;
mod findings;
mod verdict;

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::{conditions::*, findings::*, verdict::*};
use crate::text::words;

words! {
    /// One of a command's two output streams.
    Stream {
        Stdout = "stdout",
        Stderr = "stderr",
    }
}

/// A test's identity, which stays the same from run to run and from machine to machine.
#[derive(
    Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
pub struct TestId {
    /// For Cargo, nextest's binary id or `PACKAGE::doc/LIBRARY`. For Node, the file's path.
    pub suite: String,
    pub name: String,
}

impl TestId {
    pub fn new(suite: impl Into<String>, name: impl Into<String>) -> Self {
        Self { suite: suite.into(), name: name.into() }
    }
}

impl fmt::Display for TestId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.suite, self.name)
    }
}

/// A selection manifest: the tests that must run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Selection {
    pub tests: Vec<TestId>,
}

/// All that a receipt says of a run's tests and compiler messages. The default is no test run.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Evidence {
    /// None unless the command runs tests.
    pub verdict: Option<Verdict>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run: Option<TestRun>,
    /// Errors, then warnings.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub diagnostics: Vec<Diagnostic>,
    /// How many more the log holds.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub diagnostics_omitted: usize,
}

/// The records of a command that runs tests.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TestRun {
    pub configuration: Configuration,
    pub machine: Machine,
    /// The request's selection manifest.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub selection: Option<Selection>,
    #[serde(default)]
    pub build_failed: bool,
    /// Why some evidence could not be had. A run with a gap never passes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub gaps: Vec<String>,
    /// How many tests the runner selected. Each must have exactly one record.
    pub selected: usize,
    pub suites: Vec<Suite>,
}

impl TestRun {
    /// Every record, with its suite's name.
    pub fn records(&self) -> impl Iterator<Item = (&str, &TestRecord)> {
        (self.suites.iter()).flat_map(|suite| suite.tests.iter().map(|test| (&*suite.name, test)))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Suite {
    pub name: String,
    pub durations: Durations,
    pub tests: Vec<TestRecord>,
}

words! {
    /// Where a suite's durations come from.
    Durations {
        Measured = "measured",
        /// From when each result arrived, and the order in which the harness starts tests.
        Inferred = "inferred",
    }
}

/// A selected test and its last try.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TestRecord {
    pub name: String,
    pub outcome: TestOutcome,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub duration_us: Option<u64>,
    /// The start and end of what a failed test printed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output: Option<String>,
    /// Earlier tries, oldest first, which failed and which the runner repeated.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub retried: Vec<FailedTry>,
}

impl TestRecord {
    /// Whether this name stands for a whole suite, which is only ever reported when it fails.
    pub fn stands_for_suite(name: &str) -> bool {
        ["(file)", "(suite)"].contains(&name)
    }

    pub fn new(name: impl Into<String>, outcome: TestOutcome) -> Self {
        Self { name: name.into(), outcome, duration_us: None, output: None, retried: Vec::new() }
    }
}

words! {
    TestOutcome {
        Passed = "passed",
        Failed = "failed",
        Skipped = "skipped",
        /// It was selected, and did not report exactly once.
        Missing = "missing",
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FailedTry {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub duration_us: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output: Option<String>,
}

/// An error or warning from the compiler or from Cargo.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Diagnostic {
    pub level: Level,
    /// From the repository's root, if the file is inside it.
    pub file: Option<String>,
    pub line: Option<u32>,
    pub message: String,
}

words! {
    Level {
        Error = "error",
        Warning = "warning",
    }
}

fn is_zero(count: &usize) -> bool {
    *count == 0
}
