//! The heading of a request's page: its command, status, origin, retries and phases.

use maud::{Markup, html};
use toki_model::{FullSummary, Timestamp, Timings, millis};

use super::{actions, extractor::RequestView};
use crate::view::{blocks, format, plots, status::Status};

pub(super) fn render(request: &RequestView) -> Markup {
    let summary = &request.summary;
    let (label, phases) = (Status::of(summary), phases(request));
    html! {
        nav.crumbs aria-label="Breadcrumb" {
            a href="/" { "Requests" } " / " code { (summary.request) }
        }
        .heading { h1.command { (summary.command) } (actions::button(request)) }
        p.byline { (label) (byline(request)) }
        @if let Some(retry) = &request.latest_retry { (retry_notice(retry)) }
        @if let Some(problem) = summary.problem() { (blocks::problem(label.0, &problem)) }
        @if !phases.is_empty() { (plots::phases(&phases)) }
    }
}

/// Renders the line under the command: project, source, submitter, worker and exit status.
fn byline(request: &RequestView) -> Markup {
    let (summary, result) = (&request.summary, &request.summary.result);
    html! {
        @if let Some(position) = request.position {
            span { "number " b { (format::number(position)) } " in " a href="/?state=queued" { "the queue" } }
        }
        span { b { (format::printable(&summary.project)) } }
        @if request.branch.is_some() || request.commit.is_some() {
            span { (format::branch(request)) " " (format::commit(request)) }
        }
        span { "by " b { (summary.subject) } " " (format::time(summary.submitted_at)) }
        @if request.queued_at > summary.submitted_at {
            span { "retried " (format::time(request.queued_at)) }
        }
        @if let Some(earlier) = &request.retry_of { span { "a rerun of " (format::request(earlier)) } }
        @if summary.details.probe { span { "a probe of triage or bisect" } }
        @if let Some(group) = &summary.details.group { span { "part of " (format::request(group)) } }
        @if let shards @ 1.. = summary.details.shards.len() {
            span { "in " a href=(request.url_of("/attempts")) { b { (format::count(shards, "shard")) } } }
        } @else if let Some(worker) = summary.worker.as_ref().filter(|_| !request.is_queued()) {
            span {
                "on " a href="/workers" { b { (worker) } }
                @if let Some(it) = summary.platform { " (" (it) ")" }
            }
        }
        span title=[&result.invalidated] {
            (summary.workspace)
            @if let Some(crates) = result.compiled { ", " (format::count(crates, "crate")) " built" }
        }
        @if let Some(code) = result.exit_code { span { "exit status " b { (code) } } }
        @if let Some(signal) = result.signal { span { "signal " b { (signal) } } }
    }
}

/// Renders a link to the latest request that retries of this one created, with its status.
fn retry_notice(retry: &FullSummary) -> Markup {
    let Status(tone, status) = Status::of(retry);
    let body = html! {
        p #rerun {
            "Run again " (format::time(retry.submitted_at)) " as " (format::request(&retry.request))
            ": " b { (status) }
        }
    };
    blocks::notice(tone, body)
}

/// Returns the name and milliseconds of each phase: from the receipt, or else as far as the request
/// has come since it was last queued.
fn phases(request: &RequestView) -> Vec<(&'static str, u64)> {
    if let Some(Timings { snapshot, queued, prepare, command, publish }) =
        request.summary.result.timings_ms
    {
        let names = ["snapshot", "queued", "prepare", "command", "publish"];
        return names.into_iter().zip([snapshot, queued, prepare, command, publish]).collect();
    }
    let attempt = (request.attempts.last())
        .filter(|attempt| !request.is_queued() && attempt.dispatched_at >= request.queued_at);
    let is_active = request.summary.state.is_active();
    let Some(end) = is_active.then(format::now).or_else(|| attempt?.ended_at) else {
        return Vec::new();
    };
    let starts = [
        ("queued", Some(request.queued_at)),
        ("prepare", attempt.map(|it| it.dispatched_at)),
        ("command", attempt.and_then(|it| it.began_at)),
    ];
    let starts: Vec<(_, Timestamp)> =
        starts.into_iter().map_while(|(name, start)| Some((name, start?))).collect();
    let ends = starts.iter().skip(1).map(|it| it.1).chain([end]);
    starts.iter().zip(ends).map(|(&(name, start), end)| (name, millis(end.since(start)))).collect()
}
