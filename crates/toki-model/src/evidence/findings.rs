//! The excerpt of the evidence that a summary holds, limited in size so that an agent can read it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    Counts, Diagnostic, DiagnosticDetails, Evidence, FullDiagnostic, TestId, TestOutcome,
    TestRecord, TestRun, Verdict, abridge, abridge_output, is_abridged, largest_fitting,
    verdict::Reconciliation,
};
use crate::{FailureHistory, Tolerant, UnknownValue, tolerant};

/// The most failures, diagnostics and unreported tests that findings list.
const MAX_FAILURES: usize = 5;
const MAX_DIAGNOSTICS: usize = 5;
const MAX_UNREPORTED: usize = 10;
/// The most failed tests that a summary names.
const MAX_NAMED: usize = 200;
/// The most bytes of a reason, and of a name in `failures` or `unreported`.
const MAX_TEXT_BYTES: usize = 300;
/// The most bytes of a name in `failedTests`.
const MAX_NAME_BYTES: usize = 1000;
/// The most bytes of JSON that findings take, besides the names of tests. A summary's other fields
/// have the rest of its 8,000 bytes.
const MAX_JSON_BYTES: usize = 6500;
/// The most bytes of JSON that test history later adds to a failure.
const HISTORY_BYTES: usize = 350;
/// The most bytes of one test's output, or of one text of a diagnostic, if there is room.
const MAX_SHARE: usize = 600;
/// How many such shares the first failed test gets or, if none failed, the first diagnostic.
const FIRST_SHARES: usize = 10;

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
    /// What it printed. If that is long: its start, its panic and its end.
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

/// Findings, with what a summary's later fields hold of the same evidence.
pub(crate) struct FullFindings {
    pub(crate) findings: Findings,
    /// The later fields of each diagnostic in `findings`.
    pub(crate) diagnostics: Vec<DiagnosticDetails>,
    pub(crate) failed_tests: Vec<TestId>,
    /// Whether the evidence has more to say about a failure or a diagnostic.
    pub(crate) has_more: bool,
}

impl Evidence {
    /// Returns the excerpt of this evidence that a summary holds.
    pub fn findings(&self) -> Findings {
        self.full_findings(&[]).findings
    }

    /// Returns the findings, with their texts as long as [`MAX_JSON_BYTES`] allows. `details` are
    /// the later fields of the diagnostics.
    pub(crate) fn full_findings(&self, details: &[DiagnosticDetails]) -> FullFindings {
        let records = self.run.iter().flat_map(TestRun::records);
        let failed: Vec<_> = records
            .filter(|(_, test)| test.outcome == TestOutcome::Failed)
            .take(MAX_NAMED)
            .collect();
        let failed_tests = (failed.iter())
            .map(|(suite, test)| abridged_id(suite, &test.name, MAX_NAME_BYTES))
            .collect();
        let listed = Listed {
            failed: &failed[..failed.len().min(MAX_FAILURES)],
            diagnostics: FullDiagnostic::pair(
                &self.diagnostics[..self.diagnostics.len().min(MAX_DIAGNOSTICS)],
                details,
            ),
        };
        let mut findings = self.counts(&listed);
        let room = MAX_JSON_BYTES - HISTORY_BYTES * listed.failed.len();
        let counts_bytes = json_bytes(&Findings { unreported: Vec::new(), ..findings.clone() });
        let share =
            largest_fitting(MAX_SHARE, |share| counts_bytes + listed.json_bytes(share) <= room);

        findings.failures = listed.failures(share);
        let diagnostics: Vec<DiagnosticDetails>;
        (findings.diagnostics, diagnostics) =
            listed.diagnostics(share).into_iter().map(|it| (it.base, it.details)).unzip();
        let mut texts = (findings.failures.iter().map(|failure| &failure.output))
            .chain(findings.diagnostics.iter().map(|diagnostic| &diagnostic.message))
            .chain(diagnostics.iter().flat_map(|details| &details.suggestion));
        let has_more = !findings.omitted.is_nothing()
            || texts.any(|text| is_abridged(text))
            || listed.diagnostics.iter().any(|it| it.details.rendered.is_some());
        FullFindings { findings, diagnostics, failed_tests, has_more }
    }

    /// Returns the findings without the `listed` failures and diagnostics.
    fn counts(&self, listed: &Listed<'_>) -> Findings {
        let unlisted = self.diagnostics.len() - listed.diagnostics.len();
        let diagnostics = self.diagnostics_omitted.saturating_add(unlisted);
        let omitted = Omitted { diagnostics, ..Omitted::default() };
        let mut findings = Findings { verdict: self.verdict, omitted, ..Findings::default() };
        let Some(run) = &self.run else { return findings };

        let reconciled = Reconciliation::of(run);
        findings.tests = Some(reconciled.counts);
        findings.omitted.failures = reconciled.counts.failed.saturating_sub(listed.failed.len());
        if self.verdict == Some(Verdict::Incomplete) {
            findings.reason = Some(reason(run, &reconciled));
            findings.unreported = (reconciled.unreported.iter().take(MAX_UNREPORTED))
                .map(|(suite, name)| abridged_id(suite, name, MAX_TEXT_BYTES))
                .collect();
            findings.omitted.unreported = reconciled.unreported.len() - findings.unreported.len();
        }
        findings
    }
}

impl TestRun {
    /// Returns every test that should have reported a result and did not, required ones included.
    #[doc(hidden)]
    pub fn unreported(&self) -> Vec<TestId> {
        let tests = Reconciliation::of(self).unreported;
        tests.into_iter().map(|(suite, name)| TestId::new(suite, name)).collect()
    }
}

/// The failed tests and the diagnostics that findings list, before their texts are shortened.
struct Listed<'a> {
    failed: &'a [(&'a str, &'a TestRecord)],
    diagnostics: Vec<FullDiagnostic>,
}

impl Listed<'_> {
    /// Returns the failures, with `share` bytes for each output but the first.
    fn failures(&self, share: usize) -> Vec<Failure> {
        let failure = |(at, (suite, test)): (usize, &(&str, &TestRecord))| {
            let TestId { suite, name } = abridged_id(suite, &test.name, MAX_TEXT_BYTES);
            let limit = if at == 0 { FIRST_SHARES * share } else { share };
            let output = abridge_output(test.output.as_deref().unwrap_or_default(), limit);
            Failure { suite, name, output, reputation: FailureHistory::default() }
        };
        self.failed.iter().enumerate().map(failure).collect()
    }

    /// Returns the diagnostics, with `share` bytes for each text but those of a first failure.
    fn diagnostics(&self, share: usize) -> Vec<FullDiagnostic> {
        let cut = |text: &Option<String>, limit| text.as_deref().map(|text| abridge(text, limit));
        let brief = |(at, FullDiagnostic { base, details }): (usize, &FullDiagnostic)| {
            let limit =
                if at == 0 && self.failed.is_empty() { FIRST_SHARES * share } else { share };
            let message = abridge_output(&base.message, limit);
            FullDiagnostic {
                base: Diagnostic { file: cut(&base.file, share), message, ..*base },
                details: DiagnosticDetails {
                    column: details.column,
                    code: cut(&details.code, share),
                    suggestion: details.suggestion.as_deref().map(|it| abridge_output(it, limit)),
                    rendered: None,
                },
            }
        };
        self.diagnostics.iter().enumerate().map(brief).collect()
    }

    /// Returns the size of both lists as JSON, besides the names of tests.
    fn json_bytes(&self, share: usize) -> usize {
        let mut failures = self.failures(share);
        for failure in &mut failures {
            (failure.suite, failure.name) = Default::default();
        }
        json_bytes(&(failures, self.diagnostics(share)))
    }
}

fn json_bytes(value: &impl Serialize) -> usize {
    serde_json::to_vec(value).expect("findings have only string keys").len()
}

fn abridged_id(suite: &str, name: &str, limit: usize) -> TestId {
    TestId::new(abridge(suite, limit), abridge(name, limit))
}

/// Explains why a run's verdict is `incomplete`.
fn reason(run: &TestRun, reconciled: &Reconciliation<'_>) -> String {
    let tests = |count| if count == 1 { "1 test".to_owned() } else { format!("{count} tests") };
    match &run.evidence_gaps()[..] {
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
        assert!(json_bytes(&findings) < MAX_JSON_BYTES - MAX_FAILURES * HISTORY_BYTES + 100);
        assert!(findings.failures[0].output.len() > 5 * findings.failures[1].output.len());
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
