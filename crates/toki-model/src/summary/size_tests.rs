//! Tests that a summary says enough about a failed run, in a bounded size.

use proptest::{collection::vec, option, prelude::*};
use serde_json::json;

use super::*;
use crate::{
    Diagnostic, DiagnosticDetails, Digest, Durations, Exit, FailureHistory, FirstBad, FixedPath,
    FullDiagnostic, Level, Observation, Provider, Rate, Start, Suite, TestOutcome, TestRecord,
    TestRun,
};

/// Returns the summary of a run with these tests and diagnostics, in which every other field of
/// bounded size is present and test history has the most to say.
fn summary(run: TestRun, diagnostics: Vec<FullDiagnostic>) -> FullSummary {
    let mut details = RunDetails {
        observation: Some(Observation::conservative("r".repeat(100))),
        fixed_path: Some(FixedPath::disabled("r".repeat(100))),
        start: Some(Start::Downloaded),
        seed: Some(Digest::of(b"")),
        build_ms: Some(3_600_000),
        overlapped: true,
        ..RunDetails::default()
    };
    let mut evidence = Evidence { run: Some(run), ..Evidence::default() };
    evidence.verdict = evidence.judge(Exit::exited(101));
    (evidence.diagnostics, details.evidence.diagnostics) =
        diagnostics.into_iter().map(|it| (it.base, it.details)).unzip();
    let (request, attempt) = (RequestId::from_bits(1), AttemptId::from_bits(1));
    let (mut findings, details) = details.summarize(&request, &evidence);

    let source = Some(SourceId { provider: Provider::Git, digest: Digest::of(b"") });
    let (at, ms) = (Timestamp(1_900_000_000_000), 3_600_000);
    for failure in &mut findings.failures {
        let commit = "a".repeat(64).parse().ok();
        failure.reputation = FailureHistory {
            flaky: Some(Rate { failures: 1001, tries: 300_007 }),
            already_failing: Some(FirstBad { at, source, commit, uncommitted: false }),
        };
    }
    let result = RunResult {
        ending: Some(Ending::Exited),
        exit_code: Some(101),
        findings,
        source,
        compiled: Some(1000),
        receipt: Some(ReceiptId::from(&attempt)),
        timings_ms: Some(Timings {
            snapshot: ms,
            queued: ms,
            prepare: ms,
            command: ms,
            publish: ms,
        }),
        ..RunResult::default()
    };
    let base = json!({
        "request": request, "state": "completed", "worker": "big1#2", "workspace": "warm",
        "attempts": 1, "attempt": attempt, "project": "shop", "subject": "ada", "submittedAt": at,
        "command": Command::new("cargo", ["test", "--workspace"]), "changedFiles": [],
    });
    FullSummary { base: Summary { result, ..serde_json::from_value(base).unwrap() }, details }
}

/// Returns a run in which a test failed for each of `outputs`.
fn failed_run(outputs: Vec<String>) -> TestRun {
    let failed = |(number, output)| TestRecord {
        output: Some(output),
        ..TestRecord::new(format!("t{number}"), TestOutcome::Failed)
    };
    let tests: Vec<_> = outputs.into_iter().enumerate().map(failed).collect();
    let selected = tests.len();
    let suites = vec![Suite { name: "shop".to_owned(), durations: Durations::Measured, tests }];
    TestRun { selected, suites, ..TestRun::default() }
}

/// Text of up to 60 KB, with characters of several bytes and ones that JSON escapes.
fn text() -> impl Strategy<Value = String> {
    let run = ("x|é|🦀|\"|\\\\|\u{1}|\n|\t", prop_oneof![1..20_usize, 1..5000_usize]);
    vec(run, 0..4).prop_map(|runs| runs.iter().map(|(unit, times)| unit.repeat(*times)).collect())
}

fn assertion() -> impl Strategy<Value = String> {
    [text(), text(), text(), text()].prop_map(|[before, message, left, right]| {
        format!(
            "{before}\nthread 't' panicked at a.rs:1:1:\n{message}\n  left: {left}\n right: {right}"
        )
    })
}

fn diagnostic() -> impl Strategy<Value = FullDiagnostic> {
    let maybe = || option::of(text());
    (text(), maybe(), maybe(), maybe()).prop_map(|(message, file, code, suggestion)| {
        let (line, rendered) = (Some(u32::MAX), Some(message.clone()));
        FullDiagnostic {
            base: Diagnostic { level: Level::Error, file, line, message },
            details: DiagnosticDetails { column: line, code, suggestion, rendered },
        }
    })
}

#[test]
fn a_summary_that_holds_everything_points_to_nothing_more() {
    let output = "x".repeat(4000);
    let summary = summary(failed_run(vec![output.clone(), "short".to_owned()]), Vec::new());
    assert_eq!(summary.result.findings.failures[0].output, output);
    assert_eq!((summary.details.failed_tests.len(), summary.details.more), (2, None));
}

#[test]
fn a_diagnostic_has_its_later_fields_beside_its_released_ones() {
    let entry = json!({
        "level": "error", "file": "a.rs", "line": 1, "message": "m",
        "column": 2, "code": "E0308", "suggestion": "s",
    });
    let plain = json!({ "level": "warning", "file": null, "line": null, "message": "w" });
    let entries = json!([entry, plain]);
    let summary = summary(failed_run(Vec::new()), serde_json::from_value(entries.clone()).unwrap());
    let text = serde_json::to_string(&summary).unwrap();
    assert!(text.starts_with(r#"{"request":"#) && text.matches("diagnostics").count() == 1);
    assert_eq!(text.parse::<Value>().unwrap()["diagnostics"], entries);
    assert_eq!(serde_json::from_str::<FullSummary>(&text).unwrap(), summary);
    assert_eq!(serde_json::from_str::<Summary>(&text).unwrap(), summary.base);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, ..crate::seeded() })]

    #[test]
    fn a_summary_takes_at_most_8000_bytes_besides_the_names(
        mut outputs in vec(assertion(), 0..7),
        more_failures in prop_oneof![Just(0), 0..300_usize],
        diagnostics in vec(diagnostic(), 0..8),
        gaps in vec(text(), 0..3),
    ) {
        let assertions = outputs.len();
        outputs.resize(assertions + more_failures, String::new());
        let (failed, compiled) = (outputs.len(), diagnostics.len());
        let mut summary = summary(TestRun { gaps, ..failed_run(outputs) }, diagnostics);

        let (findings, details) = (&summary.result.findings, &summary.details);
        prop_assert_eq!(details.failed_tests.len(), failed.min(200));
        prop_assert_eq!(findings.failures.len(), failed.min(5));
        prop_assert_eq!(findings.diagnostics.len(), compiled.min(5));
        prop_assert!(details.more.is_some() || failed <= 5 && compiled == 0);
        for failure in findings.failures.iter().take(assertions) {
            let output = &failure.output;
            prop_assert!(output.contains("\n  left: ") && output.contains("\n right: "), "{output}");
        }
        summary.details.failed_tests.clear();
        let bytes = serde_json::to_vec(&summary).unwrap().len();
        prop_assert!(bytes <= 8000, "{bytes}");
    }
}
