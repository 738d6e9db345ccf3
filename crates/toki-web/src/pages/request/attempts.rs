//! Each time that a request was given to a worker.

use maud::{Markup, html};
use toki_model::{Attempt, AttemptState, millis};

use super::{Shown, Tab};
use crate::view::{Page, Tone, blocks, marks::Status, words};

pub(crate) async fn page(shown: Shown) -> Page {
    let columns = ["Outcome", "Attempt", "Worker", ">Epoch", ">Ran for", ">Dispatched"];
    let body = html! {
        .card {
            @if shown.attempts.is_empty() {
                (blocks::empty("No attempts", "No worker has been given the request."))
            } @else {
                (blocks::table(&columns, &shown.attempts, cells))
            }
        }
    };
    shown.simple_page(Tab::Attempts, body)
}

fn cells(attempt: &Attempt) -> Markup {
    let (tone, meaning) = match attempt.state {
        AttemptState::Leased => (Tone::Waiting, "The worker is getting ready."),
        AttemptState::Begun => (Tone::Active, "The command is running."),
        AttemptState::Abandoned => (Tone::Neutral, "It provably never began."),
        AttemptState::Lost => {
            (Tone::Doubtful, "It lost its lease. Its worker may still confirm the outcome.")
        }
        AttemptState::Unknown => (Tone::Doubtful, "It began, and nobody will learn its outcome."),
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
        td.figure { @if let Some(span) = ran_for { (words::millis(millis(span))) } }
        td.figure.quiet { (words::time(attempt.dispatched_at)) }
    }
}
