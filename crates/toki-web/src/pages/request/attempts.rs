//! The Attempts tab: one row for each time that the request was leased to a worker.

use maud::{Markup, html};
use toki_model::{Attempt, AttemptState, millis};

use super::{RequestView, Tab};
use crate::view::{Page, Tone, blocks, format, status::Status};

pub(crate) async fn page(request: RequestView) -> Page {
    let columns = ["Outcome", "Attempt", "Worker", ">Epoch", ">Ran for", ">Dispatched"];
    let body = html! {
        .card {
            @if request.attempts.is_empty() {
                (blocks::empty("No attempts", "No worker has been given the request."))
            } @else {
                (blocks::table(&columns, &request.attempts, cells))
            }
        }
    };
    request.simple_page(Tab::Attempts, body)
}

fn cells(attempt: &Attempt) -> Markup {
    let (tone, meaning) = match attempt.state {
        AttemptState::Leased => (Tone::Waiting, "The worker is preparing the workspace."),
        AttemptState::Begun => (Tone::Active, "The command is running."),
        AttemptState::Abandoned => (Tone::Neutral, "The command never started."),
        AttemptState::Lost => {
            (Tone::Doubtful, "The lease was lost. The worker may still report the outcome.")
        }
        AttemptState::Unknown => {
            (Tone::Doubtful, "The command started, and its outcome is unknown.")
        }
        AttemptState::Finished => (Tone::Neutral, "The command ran to its end."),
        AttemptState::Failed => {
            (Tone::Bad, "Toki or the machine failed, or the worker refused it.")
        }
        AttemptState::Stopped => {
            (Tone::Neutral, "The worker killed it, because the request was cancelled.")
        }
    };
    let ran_for = attempt.ended_at.zip(attempt.began_at).map(|(end, start)| end.since(start));
    html! {
        td.state { (Status(tone, attempt.state.to_string())) }
        td.wide { code { (attempt.id) } span.below { (meaning) } }
        td { (attempt.worker) }
        td.figure title=(attempt.lease) { (attempt.epoch) }
        td.figure { @if let Some(span) = ran_for { (format::millis(millis(span))) } }
        td.figure.quiet { (format::time(attempt.dispatched_at)) }
    }
}
