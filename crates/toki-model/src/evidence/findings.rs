//! The excerpt of the evidence that a summary holds, limited in size so that an agent can read it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    Counts, Diagnostic, Evidence, TestId, TestOutcome, TestRun, Verdict, verdict::Reconciliation,
};
use crate::{FailureHistory, Tolerant, UnknownValue, tolerant};

/// The most failures, diagnostics and unreported tests that findings list.
const MAX_FAILURES: usize = 5;
const MAX_DIAGNOSTICS: usize = 5;
const MAX_UNREPORTED: usize = 10;
/// The most bytes of test output, shared between the listed failures.
const MAX_OUTPUT_BYTES: usize = 1200;
/// The most bytes of any other text.
const MAX_TEXT_BYTES: usize = 300;

/// An excerpt of a run's evidence: the verdict, the counts, and the first few failures.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Findings {
    /// The overall result of the tests. Null unless the command runs tests.
    pub verdict: Option<Verdict>,
    /// The number of tests with each outcome. Null unless the command runs tests.
    pub tests: Option<Counts>,
    /// The first five tests that failed.
    pub failures: Vec<Failure>,
    /// The first five compiler errors and warnings, errors first.
    #[schemars(with = "Vec<super::FullDiagnostic>")]
    pub diagnostics: Vec<Diagnostic>,
    /// Why the verdict is `incomplete`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// If the verdict is `incomplete`, the first ten tests that lack a result.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unreported: Vec<TestId>,
    /// How many entries these lists leave out.
    #[serde(skip_serializing_if = "Omitted::is_nothing")]
    pub omitted: Omitted,
}

impl Tolerant for Findings {
    /// An unknown verdict reads as `incomplete`, never as absent: a run with no verdict exits 0.
    fn downgrade(json: &mut Value) -> Result<(), UnknownValue> {
        if let Some(unknown) = UnknownValue::of::<Verdict>(&json["verdict"]) {
            json["reason"] = format!("{unknown}; upgrade Toki").into();
        }
        Verdict::downgrade_field(json, "verdict")?;
        Vec::<Failure>::downgrade_field(json, "failures")?;
        Vec::<Diagnostic>::downgrade_field(json, "diagnostics")
    }
}

/// A failed test, as a summary shows it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Failure {
    /// The test's suite.
    pub suite: String,
    /// The test's name within its suite.
    pub name: String,
    /// The start and end of what it printed.
    pub output: String,
    /// What test history knows of this failure. The coordinator adds it when the summary is read.
    #[serde(flatten)]
    pub reputation: FailureHistory,
}

tolerant!(Failure {} flatten(FailureHistory));

/// How many entries each list of a summary leaves out. The receipt and the log have them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Omitted {
    /// The failed tests that are not listed.
    pub failures: usize,
    /// The errors and warnings that are not listed.
    pub diagnostics: usize,
    /// The tests without a result that are not listed.
    pub unreported: usize,
}

impl Omitted {
    /// Returns whether every list is complete.
    pub fn is_nothing(&self) -> bool {
        *self == Self::default()
    }
}

impl Evidence {
    /// Returns the excerpt of this evidence that a summary holds.
    pub fn findings(&self) -> Findings {
        let brief = |full: &Diagnostic| Diagnostic {
            level: full.level,
            file: full.file.as_deref().map(|file| abridge(file, MAX_TEXT_BYTES)),
            line: full.line,
            message: abridge(&full.message, MAX_TEXT_BYTES),
        };
        let diagnostics: Vec<_> =
            self.diagnostics.iter().take(MAX_DIAGNOSTICS).map(brief).collect();
        let left_out =
            self.diagnostics_omitted.saturating_add(self.diagnostics.len() - diagnostics.len());
        let omitted = Omitted { diagnostics: left_out, ..Omitted::default() };
        let mut findings =
            Findings { verdict: self.verdict, diagnostics, omitted, ..Findings::default() };
        let Some(run) = &self.run else { return findings };

        let reconciled = Reconciliation::of(run);
        findings.tests = Some(reconciled.counts);
        findings.failures = failures(run);
        findings.omitted.failures =
            reconciled.counts.failed.saturating_sub(findings.failures.len());
        if self.verdict == Some(Verdict::Incomplete) {
            findings.reason = Some(reason(run, &reconciled));
            findings.unreported = (reconciled.unreported.iter().take(MAX_UNREPORTED))
                .map(|(suite, name)| {
                    TestId::new(abridge(suite, MAX_TEXT_BYTES), abridge(name, MAX_TEXT_BYTES))
                })
                .collect();
            findings.omitted.unreported = reconciled.unreported.len() - findings.unreported.len();
        }
        findings
    }
}

/// Returns the first failed tests, with their output shortened.
fn failures(run: &TestRun) -> Vec<Failure> {
    let failed = run.records().filter(|(_, test)| test.outcome == TestOutcome::Failed);
    let shown: Vec<_> = failed.take(MAX_FAILURES).collect();
    (shown.iter())
        .map(|(suite, test)| Failure {
            suite: abridge(suite, MAX_TEXT_BYTES),
            name: abridge(&test.name, MAX_TEXT_BYTES),
            output: abridge(
                test.output.as_deref().unwrap_or_default(),
                MAX_OUTPUT_BYTES / shown.len(),
            ),
            reputation: FailureHistory::default(),
        })
        .collect()
}

/// Explains why a run's verdict is `incomplete`.
fn reason(run: &TestRun, reconciled: &Reconciliation<'_>) -> String {
    let tests = |count| if count == 1 { "1 test".to_owned() } else { format!("{count} tests") };
    match &run.gaps[..] {
        [only] => abridge(only, MAX_TEXT_BYTES),
        [first, rest @ ..] => {
            format!("{} (and {} more)", abridge(first, MAX_TEXT_BYTES), rest.len())
        }
        [] if reconciled.surplus > 0 => "there are more results than selected tests".to_owned(),
        [] if reconciled.counts.missing > 0 => {
            format!(
                "{} of {} did not report",
                reconciled.counts.missing,
                tests(reconciled.counts.selected)
            )
        }
        [] if !reconciled.unreported.is_empty() => {
            format!("the runner skipped {} that must run", tests(reconciled.unreported.len()))
        }
        [] => "the run was killed or reached a limit".to_owned(),
    }
}

/// Shortens `text` to about `limit` bytes by replacing its middle with the number of bytes removed.
pub fn abridge(text: &str, limit: usize) -> String {
    if text.len() <= limit {
        return text.to_owned();
    }
    let head = text.floor_char_boundary(limit / 2);
    let tail = text.ceil_char_boundary(text.len() - limit / 2);
    format!("{}[… {} bytes …]{}", &text[..head], tail - head, &text[tail..])
}

#[cfg(test)]
mod tests {
    use super::{super::verdict::tests::run_of, TestOutcome::*, *};
    use crate::{Exit, Level, Selection};

    fn evidence(run: TestRun) -> Evidence {
        let evidence = Evidence { run: Some(run), ..Evidence::default() };
        Evidence { verdict: evidence.judge(Exit::exited(0)), ..evidence }
    }

    #[test]
    fn findings_of_many_failures_stay_small_and_count_what_they_omit() {
        let mut run = run_of(&[Failed; 1000]);
        for test in &mut run.suites[0].tests {
            test.output = Some("é".repeat(2001));
        }
        let message = "m".repeat(5000);
        let diagnostic = Diagnostic { level: Level::Warning, file: None, line: None, message };
        let evidence =
            Evidence { diagnostics: vec![diagnostic; 50], diagnostics_omitted: 7, ..evidence(run) };
        let findings = evidence.findings();
        assert_eq!(findings.omitted, Omitted { failures: 995, diagnostics: 52, unreported: 0 });
        assert!(serde_json::to_string(&findings).unwrap().len() < 4000);
    }

    #[test]
    fn an_incomplete_run_names_the_tests_without_a_result() {
        let tests = ["t1", "absent", "t2"].map(|name| TestId::new("s", name)).to_vec();
        let selection = Some(Selection { tests: tests.clone() });
        let findings =
            evidence(TestRun { selection, ..run_of(&[Passed, Skipped, Missing]) }).findings();
        let counts = Counts { selected: 4, passed: 1, failed: 0, skipped: 1, missing: 2 };
        assert_eq!(findings.tests, Some(counts));
        assert_eq!(findings.unreported, tests);
        assert_eq!(findings.reason.unwrap(), "2 of 4 tests did not report");
    }

    #[test]
    fn evidence_survives_json_with_fields_from_a_later_version() {
        let evidence = evidence(run_of(&[Passed, Failed]));
        let json = serde_json::to_string(&evidence).unwrap();
        let later = json.replace("{\"", "{\"later\":[1],\"");
        assert_eq!(serde_json::from_str::<Evidence>(&later).unwrap(), evidence);
    }
}
