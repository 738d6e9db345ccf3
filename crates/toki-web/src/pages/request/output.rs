//! A request's first tab: what went wrong, and its log.

use maud::{Markup, html};
use toki_model::AttemptId;

use super::{Shown, Tab, failures};
use crate::{
    Answer,
    view::{Page, blocks},
};

pub(crate) async fn page(shown: Shown) -> Answer<Page> {
    let findings = &shown.summary.result.findings;
    let has_more_to_say = !findings.failures.is_empty() || !findings.diagnostics.is_empty();
    let receipt = if has_more_to_say { shown.receipt().await? } else { None };
    // A request that is queued again has given up its last attempt's log.
    let attempt = shown.summary.attempt.as_ref().filter(|_| shown.progress.is_none());
    let body = html! {
        div data-region="failures" { (failures::all(&shown, receipt.as_ref())) }
        div data-region="log" {
            @match attempt {
                Some(attempt) => (log(&shown, attempt)),
                None if shown.summary.state.is_active() => .card {
                    (blocks::empty(
                        "Waiting for a worker",
                        "The log appears here once one takes the request.",
                    ))
                },
                None => .card { (blocks::empty("No log", "No worker ever took the request.")) },
            }
        }
    };
    Ok(shown.page(Tab::Output, body))
}

/// `log.js` fills it in.
fn log(shown: &Shown, attempt: &AttemptId) -> Markup {
    html! {
        toki-log.card data-address=(shown.address(&format!("/logs/{attempt}"))) {
            header {
                h2 { "Log" }
                output.quiet aria-live="off" {}
                form role="search" {
                    input type="search" data-key="/" placeholder="Find, or :line"
                        aria-label="Find in the log, or go to :line"
                        autocomplete="off" spellcheck="false" required;
                }
                button.button name="start" data-key="g" { "Start" }
                button.button name="end" data-key="G" { "End" }
                a.button href=(shown.address("/log.txt")) { "Download" }
            }
            .terminal.lines tabindex="0" role="region" aria-label="Log" {}
        }
    }
}
