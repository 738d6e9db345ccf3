//! The records that make up a run's evidence: test results and compiler messages.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Configuration, Machine};
use crate::{Extended, text::words, tolerant};

words! {
    /// One of a command's two output streams.
    Stream {
        /// Standard output.
        Stdout = "stdout",
        /// Standard error.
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
    /// The test's name within its suite.
    pub name: String,
}

tolerant!(TestId {});

impl TestId {
    /// Creates the id of the test `name` in `suite`.
    pub fn new(suite: impl Into<String>, name: impl Into<String>) -> Self {
        Self { suite: suite.into(), name: name.into() }
    }
}

impl fmt::Display for TestId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.suite, self.name)
    }
}

/// The required tests: those that must run and pass.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Selection {
    /// The tests. If one is skipped or does not report, the run does not pass.
    pub tests: Vec<TestId>,
}

/// The results of a command that runs tests.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TestRun {
    /// The toolchain, profile, features and variables that the tests ran with.
    pub configuration: Configuration,
    /// The kind of machine that they ran on.
    pub machine: Machine,
    /// The tests that the request required, if any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub selection: Option<Selection>,
    /// Whether the tests failed to compile.
    #[serde(default)]
    pub build_failed: bool,
    /// The reasons why some evidence could not be collected. A run with a gap never passes, unless
    /// that only says that the run is partial.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub gaps: Vec<String>,
    /// How many tests the runner selected. Each must have exactly one record.
    pub selected: usize,
    /// The records, grouped by suite.
    pub suites: Vec<Suite>,
}

tolerant!(TestRun { "suites": Vec<Suite> });

impl TestRun {
    /// The gap of a run from which tests were left out on request. It does not change the verdict,
    /// but makes a `toki verify` that knows no partial runs refuse the receipt.
    #[doc(hidden)]
    pub const PARTIAL: &str = "the run is partial: tests were left out on request";

    /// Returns whether tests were left out on request.
    pub fn is_partial(&self) -> bool {
        self.gaps.iter().any(|gap| gap == Self::PARTIAL)
    }

    /// Returns the gaps that keep the run from passing.
    #[doc(hidden)]
    pub fn evidence_gaps(&self) -> Vec<&str> {
        self.gaps.iter().map(String::as_str).filter(|gap| *gap != Self::PARTIAL).collect()
    }

    /// Returns every test's record, with the name of its suite.
    pub fn records(&self) -> impl Iterator<Item = (&str, &TestRecord)> {
        (self.suites.iter()).flat_map(|suite| suite.tests.iter().map(|test| (&*suite.name, test)))
    }

    /// Returns the records of the tests that failed, each with its suite's name.
    #[doc(hidden)]
    pub fn failed_records(&self) -> impl Iterator<Item = (&str, &TestRecord)> {
        self.records().filter(|(_, test)| test.outcome == TestOutcome::Failed)
    }
}

/// The results of one test binary, one library's doctests, or one Node test file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Suite {
    /// For Cargo, nextest's binary id or `PACKAGE::doc/LIBRARY`. For Node, the file's path.
    pub name: String,
    /// How the tests' durations were obtained.
    pub durations: Durations,
    /// A record for each selected test.
    pub tests: Vec<TestRecord>,
}

tolerant!(Suite { "durations": Durations, "tests": Vec<TestRecord> });

words! {
    /// How a suite's durations were obtained.
    Durations {
        /// Each test was timed.
        Measured = "measured",
        /// They were estimated from when each result arrived and the order in which tests start.
        Inferred = "inferred",
    }
    unknown = Inferred;
    one_of = ["inferred"];
}

/// The result of one selected test.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TestRecord {
    /// The test's name within its suite.
    pub name: String,
    /// The outcome of its last try.
    pub outcome: TestOutcome,
    /// How long its last try took, in microseconds. Absent if that is not known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub duration_us: Option<u64>,
    /// What a failed test printed. `[… N bytes …]` stands for a part that is only in the log.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output: Option<String>,
    /// Earlier tries, oldest first, which failed and which the runner repeated.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub retried: Vec<FailedTry>,
}

tolerant!(TestRecord { "outcome": TestOutcome });

impl TestRecord {
    /// The last line of the output of a test that passed on a retry, and that its runner failed for
    /// that.
    #[doc(hidden)]
    pub const FAILED_AS_FLAKY: &str =
        "the test passed only on a retry, and `flaky-result` is `fail`";

    /// Returns how the last try itself ended, even if the runner failed the test for being flaky.
    #[doc(hidden)]
    pub fn last_try_outcome(&self) -> TestOutcome {
        let is_marked = self.output.as_ref().is_some_and(|it| it.ends_with(Self::FAILED_AS_FLAKY));
        if is_marked && !self.retried.is_empty() { TestOutcome::Passed } else { self.outcome }
    }

    /// Returns whether a record of this name reports the failure of a whole suite or file, rather
    /// than one test. Such a record exists only when the suite fails.
    pub fn stands_for_suite(name: &str) -> bool {
        ["(file)", "(suite)"].contains(&name)
    }

    /// Creates a record with no duration, output or earlier tries.
    pub fn new(name: impl Into<String>, outcome: TestOutcome) -> Self {
        Self { name: name.into(), outcome, duration_us: None, output: None, retried: Vec::new() }
    }
}

/// Returns a test's name without the ` #2` that sets it apart from its namesakes.
pub(crate) fn group_of(name: &str) -> &str {
    let numbered = name.rsplit_once(" #").filter(|(_, number)| number.parse::<usize>().is_ok());
    numbered.map_or(name, |(group, _)| group)
}

words! {
    /// The outcome of one try of one test.
    TestOutcome {
        /// It ran and passed.
        Passed = "passed",
        /// It ran and failed.
        Failed = "failed",
        /// The runner skipped or ignored it.
        Skipped = "skipped",
        /// It was selected, but did not report exactly one result.
        Missing = "missing",
    }
    unknown = Missing;
    one_of = ["missing"];
}

/// A try of a test that failed, after which the runner tried again.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FailedTry {
    /// How long it took, in microseconds. Absent if that is not known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub duration_us: Option<u64>,
    /// What it printed, shortened as a failed test's output is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output: Option<String>,
}

/// An error or warning from the compiler or from Cargo.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Diagnostic {
    /// Whether it is an error or a warning.
    pub level: Level,
    /// The file that it is about: relative to the repository's root, if the file is inside it.
    pub file: Option<String>,
    /// The line in that file, from 1.
    pub line: Option<u32>,
    /// The text of the message.
    pub message: String,
}

tolerant!(Diagnostic { "level": Level });

/// The later fields of a diagnostic. An older worker or coordinator gives none.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct DiagnosticDetails {
    /// The column in that line, from 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub column: Option<u32>,
    /// The error's code or the lint's name, such as `E0308` or `clippy::needless_return`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub code: Option<String>,
    /// The compiler's help, with the replacement that it proposes, if any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub suggestion: Option<String>,
    /// Only in a receipt, for an error: all of it, as the compiler printed it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rendered: Option<String>,
}

/// A diagnostic, with its later fields.
pub type FullDiagnostic = Extended<Diagnostic, DiagnosticDetails>;

impl DiagnosticDetails {
    /// Returns whether none of `list` has a field.
    pub(crate) fn are_empty(list: &[Self]) -> bool {
        list.iter().all(|details| *details == Self::default())
    }
}

impl FullDiagnostic {
    /// Pairs each of `diagnostics` with the entry of `details` at its position, if there is one.
    pub fn pair(diagnostics: &[Diagnostic], details: &[DiagnosticDetails]) -> Vec<Self> {
        let pair = |(at, base): (usize, &Diagnostic)| Self {
            base: base.clone(),
            details: details.get(at).cloned().unwrap_or_default(),
        };
        diagnostics.iter().enumerate().map(pair).collect()
    }

    /// Returns `FILE:LINE:COLUMN`, as far as those are known.
    pub fn location(&self) -> Option<String> {
        let numbers = [self.line, self.details.column].into_iter().map_while(|number| number);
        Some(numbers.fold(self.file.clone()?, |text, number| format!("{text}:{number}")))
    }
}

words! {
    /// The severity of a diagnostic.
    Level {
        /// An error, which fails the build.
        Error = "error",
        /// A warning.
        Warning = "warning",
    }
    // Diagnostics decide no verdict, and calling a new level an error would accuse a sound build.
    unknown = Warning;
}
