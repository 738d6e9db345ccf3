//! The Output tab: what went wrong, and the log.

use maud::{Markup, html};
use toki_model::AttemptId;

use super::{extractor::RequestView, failures, layout::Tab};
use crate::{
    result::PageResult,
    view::{Page, blocks, status::Icon},
};

pub(crate) async fn page(request: RequestView) -> PageResult<Page> {
    let findings = &request.summary.result.findings;
    let has_details = !findings.failures.is_empty() || !findings.diagnostics.is_empty();
    let receipt = if has_details { request.receipt().await? } else { None };
    // A request that is queued again does not show its last attempt's log.
    let attempt = request.summary.attempt.as_ref().filter(|_| !request.is_queued());
    let body = html! {
        div #failures { (failures::all(&request, receipt.as_ref())) }
        div {
            @match attempt {
                Some(attempt) => (log(&request, attempt)),
                None if request.summary.state.is_active() => .card {
                    (blocks::empty(
                        "Waiting for a worker",
                        "The log appears here once one takes the request.",
                    ))
                },
                None => .card { (blocks::empty("No log", "No worker ever took the request.")) },
            }
        }
    };
    Ok(request.page(Tab::Output, body))
}

/// Renders the empty log viewer, which `log.js` fills in.
fn log(request: &RequestView, attempt: &AttemptId) -> Markup {
    html! {
        toki-log.card id=(attempt) data-address=(request.url_of(&format!("/logs/{attempt}"))) {
            header {
                h2 { "Log" }
                output.quiet aria-live="off" {}
                span.no-match role="status" {}
                form role="search" {
                    input type="search" data-key="/" placeholder="Find, or :line"
                        aria-label="Find in the log, or go to :line"
                        autocomplete="off" spellcheck="false" required;
                }
                button.button name="start" data-key="g" { "Start" }
                button.button name="end" data-key="G" { "End" }
                a.button href=(request.url_of("/log.txt")) { (Icon::Download) "Download" }
            }
            .terminal.lines tabindex="0" role="region" aria-label="Log" {}
        }
    }
}
