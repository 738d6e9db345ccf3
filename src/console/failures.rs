//! Formats diagnostics, failed tests and suites that did not run as text.

use toki_model::{FullDiagnostic, NotRun, NotRunReason, TestOutcome};

use super::{count, plain};
use crate::failures::{FailureReport, Item};

/// Returns the text of `toki failures`.
pub(crate) fn failure_report(report: &FailureReport) -> String {
    let mut blocks: Vec<_> = report.failures.iter().map(|entry| item_lines(&entry.item)).collect();
    let mut notes =
        Vec::from_iter(report.reason.iter().map(|it| plain(&format!("incomplete: {it}"))));
    notes.extend(not_run_lines(&report.not_run));
    if report.diagnostics_omitted > 0 {
        notes.push(format!("not listed: {}", count(report.diagnostics_omitted, "diagnostic")));
    }
    if blocks.is_empty() {
        notes.insert(0, "No failed test or compiler error was recorded.".to_owned());
    }
    notes.extend(report.more.iter().map(|more| format!("The rest is in `{more}`.")));
    blocks.extend(Some(notes).filter(|notes| !notes.is_empty()));
    blocks.iter().map(|lines| lines.join("\n")).collect::<Vec<_>>().join("\n\n")
}

fn item_lines(item: &Item) -> Vec<String> {
    match item {
        Item::Diagnostic(diagnostic) => diagnostic_lines(diagnostic),
        Item::Test { id, outcome: TestOutcome::Failed, output } => {
            let output = quoted(output.as_deref().unwrap_or_default());
            [plain(&format!("failed: {id}"))].into_iter().chain(output).collect()
        }
        Item::Test { id, .. } => vec![plain(&format!("never reported: {id}"))],
    }
}

/// Returns a diagnostic's heading, and then its rendered text or else the rest of its fields.
pub(super) fn diagnostic_lines(diagnostic: &FullDiagnostic) -> Vec<String> {
    let details = &diagnostic.details;
    let code = details.code.as_ref().map(|code| format!("[{code}]")).unwrap_or_default();
    let location = diagnostic.location().map(|it| format!("{it}: ")).unwrap_or_default();
    let (message, causes) =
        diagnostic.message.split_once('\n').unwrap_or((&diagnostic.message, ""));
    let mut lines = vec![plain(&format!("{}{code}: {location}{message}", diagnostic.level))];
    if let Some(rendered) = &details.rendered {
        lines.extend(indented("  ", rendered).skip(1));
    } else {
        lines.extend(quoted(causes));
        if let Some(suggestion) = &details.suggestion {
            lines.extend(indented("  ", &format!("help: {suggestion}")));
        }
    }
    lines
}

/// Returns the lines of what a test or a build printed, marked so that none passes for Toki's own.
pub(super) fn quoted(output: &str) -> impl Iterator<Item = String> {
    indented("  | ", output.trim_matches('\n'))
}

fn indented(margin: &str, text: &str) -> impl Iterator<Item = String> {
    text.lines().map(move |line| format!("{margin}{}", plain(&line.replace('\t', "    "))))
}

/// Returns a line for each reason for leaving out suites. It names those that fail-fast stopped, and
/// counts those that had passed.
pub(crate) fn not_run_lines(not_run: &[NotRun]) -> impl Iterator<Item = String> {
    NotRunReason::ALL.iter().filter_map(|reason| {
        let entries: Vec<_> = not_run.iter().filter(|it| it.reason == *reason).collect();
        let suites = Vec::from_iter(entries.iter().map(|it| &*it.suite));
        let line = match entries.iter().map(|it| it.tests).sum::<Option<usize>>() {
            Some(tests) => {
                let (tests, suites) = (count(tests, "test"), count(suites.len(), "suite"));
                format!("not run ({reason}): {tests} of {suites}")
            }
            None => format!("not run, wholly or partly ({reason}): {}", suites.join(", ")),
        };
        (!entries.is_empty()).then(|| plain(&line))
    })
}
