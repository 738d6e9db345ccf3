//! Formats a request's summary as Markdown, for a pull request or a CI job's summary.
//!
//! All text from users, tests and workers goes in code spans and fenced blocks. Backslashes would stop
//! markup, but not the links, `@` mentions and `#` references that code hosts find in plain text.

use toki_model::{Failure, FullDiagnostic, FullSummary, abridge};

use super::{
    failures::{diagnostic_lines, not_run_lines},
    history::history_note,
    outcome, plain,
    summary::{failed_lines, quarantine_lines, test_counts, time_and_worker},
};

/// The most bytes of a code span.
const MAX_SPAN_BYTES: usize = 300;
/// The most bytes of all the sections together. A comment on GitHub holds 65,536 characters.
const MAX_SECTIONS_BYTES: usize = 56_000;

/// Returns the text of `toki show --markdown`.
pub(crate) fn markdown(summary: &FullSummary) -> String {
    let (result, command) = (&summary.result, span(&summary.command.to_string()));
    let mut blocks = vec![format!("### Toki: {command} {}", outcome(summary))];
    blocks.extend(test_counts(summary).map(|counts| format!("**{counts}**")));

    blocks.extend(
        summary
            .details
            .excused
            .then(|| "Every failure is quarantined, so the exit status is 0.".to_owned()),
    );

    let (mut room, mut is_whole) = (MAX_SECTIONS_BYTES, result.findings.omitted.is_nothing());
    for section in sections(summary) {
        match room.checked_sub(section.len()) {
            Some(rest) => {
                room = rest;
                blocks.push(section);
            }
            None => is_whole = false,
        }
    }
    if !is_whole || summary.details.more.is_some() {
        blocks.push(format!("The rest is in `toki failures {}`.", summary.request));
    }

    let facts = [
        ("Request", Some(summary.request.to_string())),
        ("Receipt", result.receipt.as_ref().map(ToString::to_string)),
        ("Source", result.source.as_ref().map(ToString::to_string)),
        ("Platform", summary.platform.as_ref().map(ToString::to_string)),
        ("Ran", time_and_worker(summary)),
    ];
    let fact = |(name, value): (_, Option<String>)| Some(format!("- {name}: {}", span(&value?)));
    blocks.push(Vec::from_iter(facts.into_iter().filter_map(fact)).join("\n"));
    blocks.join("\n\n") + "\n"
}

/// Returns a section for each thing that went wrong, the most telling first.
fn sections(summary: &FullSummary) -> impl Iterator<Item = String> {
    let (findings, details) = (&summary.result.findings, &summary.details);
    let problems = summary.problem().into_iter().chain(summary.result.artifacts_problem.clone());
    let reasons =
        problems.map(|it| format!("{it}\nhint: {}", it.hint)).chain(findings.reason.clone());
    let diagnostics = FullDiagnostic::pair(&findings.diagnostics, &details.diagnostics);

    let mut sections = vec![
        section("Why", reasons),
        section("Compiler messages", diagnostics.iter().flat_map(diagnostic_lines)),
    ];
    sections.extend(findings.failures.iter().map(failure_section));
    sections.extend([
        section("Quarantined", quarantine_lines(summary)),
        section("Other failed tests", failed_lines(summary, findings.failures.len())),
        section("Never reported", findings.unreported.iter().map(|it| plain(&it.to_string()))),
        section("Not run", not_run_lines(&details.not_run)),
        section("Warnings", details.warnings.clone()),
    ]);
    sections.into_iter().flatten()
}

fn failure_section(failure: &Failure) -> Option<String> {
    let heading = format!("#### Failed: {}", span(&format!("{} {}", failure.suite, failure.name)));
    let history = history_note(failure).map(|note| format!("History: {}", span(&note)));
    let blocks = [Some(heading), history, fenced(&failure.output)];
    Some(Vec::from_iter(blocks.into_iter().flatten()).join("\n\n"))
}

/// Returns a heading and a block of `lines`, if there are any.
fn section(heading: &str, lines: impl IntoIterator<Item = String>) -> Option<String> {
    Some(format!("#### {heading}\n\n{}", fenced(&Vec::from_iter(lines).join("\n"))?))
}

/// Returns text as a code span on one line.
fn span(text: &str) -> String {
    let text = plain(&abridge(text, MAX_SPAN_BYTES));
    let delimiter = delimiter(&text, 1);
    let padding = if text.is_empty() || text.contains('`') { " " } else { "" };
    format!("{delimiter}{padding}{text}{padding}{delimiter}")
}

/// Returns text as a fenced block, unless it is blank.
fn fenced(text: &str) -> Option<String> {
    let lines = text.trim_matches('\n').lines().map(|line| plain(&line.replace('\t', "    ")));
    let text = Vec::from_iter(lines).join("\n");
    let fence = delimiter(&text, 3);
    (!text.trim().is_empty()).then(|| format!("{fence}text\n{text}\n{fence}"))
}

/// Returns a run of at `least` so many backticks, longer than any in `text`.
fn delimiter(text: &str, least: usize) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(least.max(longest + 1))
}

#[test]
fn text_cannot_end_its_span_or_block() {
    assert_eq!(span("@ada <b>#1</b>"), "`@ada <b>#1</b>`");
    assert_eq!(span("`a`` b\n\n# c"), r"``` `a`` b\n\n# c ```");
    assert_eq!(fenced("a\n````\r# b\x1b\n").unwrap(), "`````text\na\n````\\r# b\\u{1b}\n`````");
    assert_eq!(fenced(" \n"), None);
}
