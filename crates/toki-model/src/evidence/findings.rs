//! The part of the evidence that a summary holds, bounded so that an agent reads it whole.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Counts, Diagnostic, Evidence, TestId, TestOutcome, TestRun, Verdict, verdict::Tally};
use crate::FailureHistory;

const FAILURES: usize = 5;
const DIAGNOSTICS: usize = 5;
const UNREPORTED: usize = 10;
/// Bytes of output, which the failures that are shown share.
const OUTPUT: usize = 1200;
/// Bytes of any other text.
const TEXT: usize = 300;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Findings {
    pub verdict: Option<Verdict>,
    pub tests: Option<Counts>,
    pub failures: Vec<Failure>,
    pub diagnostics: Vec<Diagnostic>,
    /// Why the verdict is `incomplete`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// For `incomplete`, the tests that owe a result.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unreported: Vec<TestId>,
    #[serde(skip_serializing_if = "Omitted::is_nothing")]
    pub omitted: Omitted,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Failure {
    pub suite: String,
    pub name: String,
    pub output: String,
    /// The coordinator adds it when the summary is read.
    #[serde(flatten)]
    pub reputation: FailureHistory,
}

/// How many entries each list leaves out. The receipt and the log have them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Omitted {
    pub failures: usize,
    pub diagnostics: usize,
    pub unreported: usize,
}

impl Omitted {
    pub fn is_nothing(&self) -> bool {
        *self == Self::default()
    }
}

impl Evidence {
    pub fn findings(&self) -> Findings {
        let brief = |full: &Diagnostic| Diagnostic {
            level: full.level,
            file: full.file.as_deref().map(|file| abridge(file, TEXT)),
            line: full.line,
            message: abridge(&full.message, TEXT),
        };
        let diagnostics: Vec<_> = self.diagnostics.iter().take(DIAGNOSTICS).map(brief).collect();
        let left_out =
            self.diagnostics_omitted.saturating_add(self.diagnostics.len() - diagnostics.len());
        let omitted = Omitted { diagnostics: left_out, ..Omitted::default() };
        let mut findings =
            Findings { verdict: self.verdict, diagnostics, omitted, ..Findings::default() };
        let Some(run) = &self.run else { return findings };

        let tally = Tally::of(run);
        findings.tests = Some(tally.counts);
        findings.failures = failures(run);
        findings.omitted.failures = tally.counts.failed.saturating_sub(findings.failures.len());
        if self.verdict == Some(Verdict::Incomplete) {
            findings.reason = Some(reason(run, &tally));
            findings.unreported = (tally.unreported.iter().take(UNREPORTED))
                .map(|(suite, name)| TestId::new(abridge(suite, TEXT), abridge(name, TEXT)))
                .collect();
            findings.omitted.unreported = tally.unreported.len() - findings.unreported.len();
        }
        findings
    }
}

fn failures(run: &TestRun) -> Vec<Failure> {
    let failed = run.records().filter(|(_, test)| test.outcome == TestOutcome::Failed);
    let shown: Vec<_> = failed.take(FAILURES).collect();
    (shown.iter())
        .map(|(suite, test)| Failure {
            suite: abridge(suite, TEXT),
            name: abridge(&test.name, TEXT),
            output: abridge(test.output.as_deref().unwrap_or_default(), OUTPUT / shown.len()),
            reputation: FailureHistory::default(),
        })
        .collect()
}

fn reason(run: &TestRun, tally: &Tally<'_>) -> String {
    let tests = |count| if count == 1 { "1 test".to_owned() } else { format!("{count} tests") };
    match &run.gaps[..] {
        [only] => abridge(only, TEXT),
        [first, rest @ ..] => format!("{} (and {} more)", abridge(first, TEXT), rest.len()),
        [] if tally.surplus > 0 => "there are more results than selected tests".to_owned(),
        [] if tally.counts.missing > 0 => {
            format!("{} of {} did not report", tally.counts.missing, tests(tally.counts.selected))
        }
        [] if !tally.unreported.is_empty() => {
            format!("the runner skipped {} that must run", tests(tally.unreported.len()))
        }
        [] => "the run was killed or reached a limit".to_owned(),
    }
}

/// Keeps about `limit` bytes of a text's start and end, and says how much lay between.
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
    fn a_disastrous_run_stays_small_and_says_what_it_left_out() {
        let mut run = run_of(&[Failed; 1000]);
        run.suites[0].tests.iter_mut().for_each(|test| test.output = Some("é".repeat(2001)));
        let message = "m".repeat(5000);
        let diagnostic = Diagnostic { level: Level::Warning, file: None, line: None, message };
        let evidence =
            Evidence { diagnostics: vec![diagnostic; 50], diagnostics_omitted: 7, ..evidence(run) };
        let findings = evidence.findings();
        assert_eq!(findings.omitted, Omitted { failures: 995, diagnostics: 52, unreported: 0 });
        assert!(serde_json::to_string(&findings).unwrap().len() < 4000);
    }

    #[test]
    fn an_incomplete_run_names_the_tests_that_owe_a_result() {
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
