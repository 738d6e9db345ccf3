//! The Attempts tab: one row for each time that the request was leased to a worker, and one for each
//! shard of a sharded run.

use maud::{Markup, html};
use toki_model::{Attempt, AttemptState, FullSummary, millis};

use super::{extractor::RequestView, layout::Tab};
use crate::{
    result::PageResult,
    view::{Page, Tone, blocks, format, status::Status, url},
};

pub(crate) async fn page(request: RequestView) -> PageResult<Page> {
    let mut shards = Vec::new();
    for (number, shard) in (1..).zip(&request.summary.details.shards) {
        shards.push((number, request.client.show_full(shard.as_str()).await?));
    }
    let columns = ["Outcome", "Attempt", "Worker", ">Epoch", ">Ran for", ">Dispatched"];
    let body = html! {
        @if !shards.is_empty() {
            .card { (blocks::table(&["Outcome", "Shard", "Worker", ">Tests", ">Ran for"], &shards, shard_cells)) }
        }
        .card {
            @if request.attempts.is_empty() {
                (blocks::empty("No attempts", "No worker has been given the request."))
            } @else {
                (blocks::table(&columns, &request.attempts, cells))
            }
        }
    };
    Ok(request.page(Tab::Attempts, body))
}

fn shard_cells((number, shard): &(u32, FullSummary)) -> Markup {
    let (tests, timings) = (shard.result.findings.tests, shard.result.timings_ms);
    html! {
        td.state { (Status::of(shard)) }
        td.wide { a href=(url::request(&shard.request)) { "Shard " (number) } span.below { (shard.request) } }
        td { @if let Some(worker) = &shard.worker { (worker) } }
        td.figure data-label="tests" { @if let Some(tests) = tests { (format::number(tests.selected)) } }
        td.figure data-label="ran for" { @if let Some(timings) = timings { (format::millis(timings.command)) } }
    }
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
        td.figure data-label="epoch" title=(attempt.lease) { (attempt.epoch) }
        td.figure data-label="ran for" { @if let Some(span) = ran_for { (format::millis(millis(span))) } }
        td.figure.quiet { (format::time(attempt.dispatched_at)) }
    }
}
