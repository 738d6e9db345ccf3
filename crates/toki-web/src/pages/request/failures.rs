//! Renders what went wrong in a run: failed and unreported tests, and the compiler's messages.

use maud::{Markup, html};
use toki_model::{
    FailureHistory, FullDiagnostic, FullReceipt, Level, RunDetails, TestId, TestRecord, TestRun,
};

use super::{extractor::RequestView, triage};
use crate::view::{
    Tone, blocks, format, output,
    status::{self, Icon},
    url,
};

/// The most failed tests, and the most compiler messages, that are shown.
const MAX_SHOWN: usize = 10;
/// The number of failed tests whose output is visible without a click.
const EXPANDED: usize = 3;

pub(super) fn all(request: &RequestView, receipt: Option<&FullReceipt>) -> Markup {
    let result = &request.summary.result;
    let evidence = receipt.map(|receipt| &receipt.evidence);
    html! {
        @if let Some(problem) = &result.artifacts_problem { (blocks::problem(Tone::Bad, problem)) }
        @if let Some(reason) = &result.findings.reason {
            (blocks::notice(Tone::Doubtful, html! {
                p.sentence { (format::paragraph(reason)) }
                @for test in &result.findings.unreported {
                    p.quiet { "Never reported: " code { (format::printable(test)) } }
                }
            }))
        }
        @if let Some(why) = &result.invalidated {
            (blocks::notice(
                Tone::Neutral,
                html! { p.sentence { "Earlier build output was discarded: " (format::paragraph(why)) } },
            ))
        }
        (warnings(&request.summary.details, receipt))
        (triage::card(request))
        @if let Some(run) = evidence.and_then(|it| it.run.as_ref()) { (tests(request, run)) }
        @if let Some(it) = receipt { (diagnostics(&it.diagnostics(), it.evidence.diagnostics_omitted)) }
    }
}

/// Renders the summary's warnings, and the suites that were left out.
fn warnings(summary: &RunDetails, receipt: Option<&FullReceipt>) -> Markup {
    let (warnings, not_run) =
        (&summary.warnings, &receipt.map_or(summary, |it| &it.details).not_run);
    let notice = html! {
        @for warning in warnings { p.sentence { "Warning: " (format::paragraph(warning)) } }
        @for left_out in not_run.iter().take(MAX_SHOWN) {
            p.quiet {
                "Not run, wholly or partly (" (left_out.reason.as_str()) "): "
                code { (format::printable(&left_out.suite)) }
            }
        }
        @if not_run.len() > MAX_SHOWN {
            p.quiet { "and " (format::count(not_run.len() - MAX_SHOWN, "more suite")) }
        }
    };
    html! {
        @if !warnings.is_empty() || !not_run.is_empty() { (blocks::notice(Tone::Doubtful, notice)) }
    }
}

fn tests(request: &RequestView, run: &TestRun) -> Markup {
    let failed: Vec<_> = run.failed_records().collect();
    let more = html! {
        @if failed.len() > MAX_SHOWN { a href=(request.url_of("/tests?outcome=failed")) { "See all" } }
    };
    let list = html! {
        @for (at, (suite, record)) in failed.iter().take(MAX_SHOWN).enumerate() {
            (failure(request, suite, record, at < EXPANDED))
        }
    };
    let title = format::count(failed.len(), "failed test");
    html! { @if !failed.is_empty() { (blocks::card(&title, more, list)) } }
}

fn failure(request: &RequestView, suite: &str, record: &TestRecord, is_expanded: bool) -> Markup {
    let test = TestId::new(suite, &record.name);
    let mut reported = request.summary.result.findings.failures.iter();
    let known = reported.find(|it| it.suite == test.suite && it.name == test.name);
    let quarantine = request.summary.details.quarantined.iter().find(|it| it.test == test);
    html! {
        .failure {
            details open[is_expanded] {
                summary data-row {
                    (Icon::Of(Tone::Bad))
                    span.name { (format::printable(&test.name)) }
                    span.quiet { (format::printable(suite)) }
                    @if let Some(known) = known { (history_tag(&known.reputation)) }
                    @if let Some(entry) = quarantine { (status::quarantine(entry)) }
                }
                (output::panic_first(record.output.as_deref().unwrap_or("It printed nothing.")))
            }
            a href=(url::test(&request.summary.project, &test)) { "History" }
        }
    }
}

/// Renders a tag if the test is known to have been failing or flaky before this run.
fn history_tag(FailureHistory { flaky, already_failing }: &FailureHistory) -> Markup {
    html! {
        @if let Some(first) = already_failing {
            (status::tag(Tone::Bad, html! {
                "already failing since "
                (format::revision(first.commit.as_ref(), first.source, first.uncommitted))
            }))
        } @else if let Some(rate) = flaky {
            (status::tag(
                Tone::Doubtful,
                html! { "flaky: failed " (rate.failures) " of " (rate.tries) " tries" },
            ))
        }
    }
}

fn diagnostics(all: &[FullDiagnostic], omitted: usize) -> Markup {
    let more = omitted.saturating_add(all.len().saturating_sub(MAX_SHOWN));
    let list = html! {
        ul.diagnostics {
            @for diagnostic in all.iter().take(MAX_SHOWN) {
                // The further lines are Cargo's causes, such as what a build script printed.
                @let (message, causes) = diagnostic.message.split_once('\n').unwrap_or((&diagnostic.message, ""));
                li {
                    (status::tag(
                        if diagnostic.level == Level::Error { Tone::Bad } else { Tone::Doubtful },
                        diagnostic.level.as_str(),
                    ))
                    span {
                        @if let Some(code) = &diagnostic.details.code { code { (format::printable(code)) } " " }
                        (format::message(&format::printable(message)))
                    }
                    @if let Some(location) = diagnostic.location() {
                        code.quiet { (format::printable(location)) }
                    }
                    @if !causes.is_empty() { .causes { (output::panic_first(causes)) } }
                }
            }
        }
    };
    let aside = html! { @if more > 0 { (format::number(more)) " more in the log" } };
    html! { @if !all.is_empty() { (blocks::card("Compiler messages", aside, list)) } }
}
