//! The tables of the front page: that of requests, and that of the queue.
//!
//! Each row has its request's id, by which `patch.js` follows it from one table to another.

use maud::{Markup, html};
use toki_model::{WorkerName, millis};
use toki_wire::{ListedRequest, QueuedRequest, Wait, WaitReason, WorkerStatus};

use crate::view::{
    Tone, blocks, format,
    status::{self, Status},
    url,
};

pub(super) fn requests(requests: &[&ListedRequest]) -> Markup {
    let columns = ["Status", "Command", "Source", "Result", "Worker", ">Took", ">Queued"];
    let rows = html! {
        @for request in requests {
            @let summary = &request.summary;
            tr id=(summary.request) {
                td.state { (Status::of(summary)) }
                (command_and_source(request))
                td.result { (result(request)) }
                td.worker {
                    @if let shards @ 1.. = summary.details.shards.len() {
                        (format::count(shards, "shard"))
                    } @else if let Some(worker) = &summary.worker { (worker) }
                    @if let Some(platform) = summary.platform { span.below { (platform) } }
                }
                td.figure.took data-label="took" {
                    @if let Some(it) = summary.result.timings_ms {
                        (format::millis(it.prepare + it.command + it.publish))
                    }
                }
                td.figure.when.quiet { (format::time(request.queued_at)) }
            }
        }
    };
    blocks::table_of_rows(&columns, rows)
}

/// Renders the front of the queue. `workers` tell what the awaited workers are running.
pub(super) fn queue(queue: &[QueuedRequest], workers: &[WorkerStatus]) -> Markup {
    let rows = html! {
        @for (position, QueuedRequest { request, wait }) in (1..).zip(queue) {
            tr id=(request.summary.request) {
                td.state { (Status(Tone::Waiting, format!("number {position}"))) }
                (command_and_source(request))
                td.wait data-label="waits for" { (awaited(wait, workers)) (requirements(wait)) }
                td.figure.when data-label="waited" {
                    (format::millis(millis(format::now().since(request.queued_at))))
                }
            }
        }
    };
    blocks::table_of_rows(&["Status", "Command", "Source", "Waits for", ">Waited"], rows)
}

/// Renders the two cells that say what a request runs, and on which code.
fn command_and_source(request: &ListedRequest) -> Markup {
    let summary = &request.summary;
    html! {
        td.wide {
            a.name data-row href=(url::request(&summary.request)) { (summary.command) }
            span.below {
                (format::printable(&summary.project)) " · " (summary.subject) " · "
                (format::short(&summary.request))
                @if summary.details.probe { " · probe" }
                @if let Some(group) = &summary.details.group { " · part of " (format::request(group)) }
            }
        }
        td.source {
            (format::branch(request))
            @if request.commit.is_some() { span.below { (format::commit(request)) } }
        }
    }
}

fn result(ListedRequest { summary, .. }: &ListedRequest) -> Markup {
    let findings = &summary.result.findings;
    html! {
        @if let Some(counts) = findings.tests.filter(|counts| counts.selected > 0) {
            (status::test_counts(counts))
        } @else if let Some(code) = &summary.code {
            span.quiet { (code.as_str().replace('_', " ")) }
        } @else if let Some(first) = findings.diagnostics.first() {
            @let message = first.message.lines().next().unwrap_or_default();
            span.quiet { (first.level) ": " (format::printable(message)) }
        } @else if let Some(crates) = summary.result.compiled {
            span.quiet { (format::count(crates, "crate")) " built" }
        }
    }
}

/// Renders the workers that a request waits for, and why.
fn awaited(wait: &Wait, workers: &[WorkerStatus]) -> Markup {
    let with_request = |name: &WorkerName| {
        let request = workers.iter().find(|it| it.name == *name).and_then(|it| it.request.as_ref());
        html! { b { (name) } @if let Some(id) = request { " (running " (format::request(id)) ")" } }
    };
    let names = html! {
        @for (at, name) in wait.workers.iter().enumerate() {
            @if at > 0 { " or " }
            @if wait.worker_count == 1 { (with_request(name)) } @else { b { (name) } }
        }
        @if let more @ 1.. = wait.worker_count.saturating_sub(wait.workers.len()) {
            " or " (format::count(more, "other"))
        }
    };
    html! {
        @match wait.reason {
            WaitReason::Busy => { (names) " to be free" }
            WaitReason::Warm => { "a warm workspace on " (names) }
            WaitReason::Drained => { (names) " to be resumed" }
            WaitReason::Disconnected => "a worker that can run it to connect",
            WaitReason::Unknown => "a worker",
        }
    }
}

/// Renders what limits the choice of a request's worker.
fn requirements(Wait { selector, platform, low_priority, .. }: &Wait) -> Markup {
    let parts = [
        selector.as_ref().map(|selector| format!("only {selector}")),
        platform.map(|platform| platform.to_string()),
        low_priority.then(|| "low priority".to_owned()),
    ];
    html! { span.below { (Vec::from_iter(parts.into_iter().flatten()).join(" · ")) } }
}
