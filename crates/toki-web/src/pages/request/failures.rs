//! What went wrong in a run: failed and unreported tests, and the compiler's messages.

use maud::{Markup, html};
use toki_model::{
    Diagnostic, ExecutionPayload, FailureHistory, Level, TestId, TestOutcome, TestRecord, TestRun,
};

use super::Shown;
use crate::view::{
    Tone, address, blocks,
    marks::{self, Icon},
    words,
};

/// How many failures and messages are shown, and how many failures unfolded.
const SHOWN: usize = 10;
const UNFOLDED: usize = 3;

pub(super) fn all(shown: &Shown, receipt: Option<&ExecutionPayload>) -> Markup {
    let result = &shown.summary.result;
    let evidence = receipt.map(|receipt| &receipt.evidence);
    html! {
        @if let Some(problem) = &result.artifacts_problem { (blocks::problem(Tone::Bad, problem)) }
        @if let Some(reason) = &result.findings.reason {
            (blocks::notice(Tone::Doubtful, html! {
                p.sentence { (words::plain(reason)) }
                @for test in &result.findings.unreported {
                    p.quiet { "Never reported: " code { (words::plain(test)) } }
                }
            }))
        }
        @if let Some(why) = &result.invalidated {
            (blocks::notice(
                Tone::Neutral,
                html! {
                    p {
                        "Earlier build output was thrown away: " (words::prose(&words::plain(why)))
                    }
                },
            ))
        }
        @if let Some(run) = evidence.and_then(|it| it.run.as_ref()) { (tests(shown, run)) }
        @if let Some(it) = evidence { (diagnostics(&it.diagnostics, it.diagnostics_omitted)) }
    }
}

fn tests(shown: &Shown, run: &TestRun) -> Markup {
    let failed: Vec<_> = run.records().filter(|it| it.1.outcome == TestOutcome::Failed).collect();
    let more = html! {
        @if failed.len() > SHOWN { a href=(shown.address("/tests?outcome=failed")) { "See all" } }
    };
    let list = html! {
        @for (at, (suite, record)) in failed.iter().take(SHOWN).enumerate() {
            (failure(shown, suite, record, at < UNFOLDED))
        }
    };
    let title = words::count(failed.len(), "failed test");
    html! { @if !failed.is_empty() { (blocks::card(&title, more, list)) } }
}

fn failure(shown: &Shown, suite: &str, record: &TestRecord, is_unfolded: bool) -> Markup {
    let test = TestId::new(suite, &record.name);
    let mut remarked = shown.summary.result.findings.failures.iter();
    let known = remarked.find(|it| it.suite == test.suite && it.name == test.name);
    html! {
        .failure {
            details open[is_unfolded] {
                summary data-row {
                    (Icon::Of(Tone::Bad))
                    span.name { (words::plain(&test.name)) }
                    span.quiet { (words::plain(suite)) }
                    @if let Some(known) = known { (reputation(&known.reputation)) }
                }
                (blocks::printed(record.output.as_deref().unwrap_or("It printed nothing.")))
            }
            a href=(address::test(&shown.summary.project, &test)) { "History" }
        }
    }
}

fn reputation(FailureHistory { flaky, already_failing }: &FailureHistory) -> Markup {
    html! {
        @if let Some(first) = already_failing {
            (marks::tag(Tone::Bad, html! {
                "already failing since "
                (words::revision(first.commit.as_ref(), first.source, first.uncommitted))
            }))
        } @else if let Some(rate) = flaky {
            (marks::tag(
                Tone::Doubtful,
                html! { "known to be flaky: " (rate.failures) " in " (rate.tries) },
            ))
        }
    }
}

fn diagnostics(all: &[Diagnostic], omitted: usize) -> Markup {
    let more = omitted.saturating_add(all.len().saturating_sub(SHOWN));
    let list = html! {
        ul.diagnostics {
            @for Diagnostic { level, file, line, message } in all.iter().take(SHOWN) {
                li {
                    (marks::tag(
                        if *level == Level::Error { Tone::Bad } else { Tone::Doubtful },
                        level.as_str(),
                    ))
                    span { (words::prose(&words::plain(message))) }
                    @if let Some(file) = file {
                        code.quiet { (words::plain(file)) @if let Some(line) = line { ":" (line) } }
                    }
                }
            }
        }
    };
    let aside = html! { @if more > 0 { (words::number(more)) " more in the log" } };
    html! { @if !all.is_empty() { (blocks::card("Compiler messages", aside, list)) } }
}
