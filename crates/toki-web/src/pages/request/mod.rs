//! The page of one request: its data, and the heading that all its tabs share.

pub(super) mod actions;
pub(super) mod artifacts;
pub(super) mod attempts;
mod failures;
pub(super) mod output;
pub(super) mod receipt;
pub(super) mod results;

use std::sync::Arc;

use axum::{extract::FromRequestParts, http::request::Parts};
use maud::{Markup, html};
use toki_client::{Client, Follower};
use toki_model::{
    Attempt, FullReceipt, FullSummary, RequestState, Result, Summary, Timestamp, Timings, millis,
};
use toki_wire::{Cursor, Event, Progress};

use crate::{
    extract::Path,
    failure::Failure,
    result::PageResult,
    state::{ApiClient, AppState},
    view::{
        Page, Section,
        blocks::{self, NavLink},
        format, plots,
        status::Status,
        url,
    },
};

/// An extractor of the current state of the request that the URL names by its id or a unique prefix.
pub(super) struct RequestView {
    client: Client,
    summary: FullSummary,
    /// Its place in the queue. `Some` only while it is queued.
    progress: Option<Progress>,
    attempts: Vec<Attempt>,
}

#[derive(Clone, Copy, PartialEq)]
enum Tab {
    Output,
    Tests,
    Attempts,
    Artifacts,
    Receipt,
}

impl FromRequestParts<Arc<AppState>> for RequestView {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<AppState>) -> PageResult<Self> {
        let Path::<String>(prefix) = Path::from_request_parts(parts, app).await?;
        let ApiClient(client) = ApiClient::from_request_parts(parts, app).await?;
        let summary = client.show_full(&prefix).await?;
        let attempts = client.attempts(&summary.request).await?;
        let mut progress = None;
        if summary.state == RequestState::Queued {
            let cursor = Cursor { silent: true, snapshot: true, ..Cursor::default() };
            let mut follower = Follower::new(summary.request.clone(), cursor);
            if let Event::Progress(seen) = follower.next(&client).await? {
                progress = Some(seen);
            }
        }
        Ok(Self { client, summary, progress, attempts })
    }
}

impl RequestView {
    /// Fetches the receipt, or returns `None` if the request has not completed.
    async fn receipt(&self) -> Result<Option<FullReceipt>> {
        if self.summary.result.receipt.is_none() {
            return Ok(None);
        }
        FullReceipt::read(&self.client.receipt(&self.summary.request).await?).map(Some)
    }

    /// Returns the request's URL with `rest` appended.
    fn url_of(&self, rest: &str) -> String {
        format!("{}{rest}", url::request(&self.summary.request))
    }

    /// Like [`Self::page`], for a tab that is refreshed as one region when the request changes.
    fn simple_page(&self, tab: Tab, body: Markup) -> Page {
        self.page(tab, html! { div data-region="tab" { (body) } })
    }

    /// Returns the page with `body` under the request's heading and tabs.
    fn page(&self, tab: Tab, body: Markup) -> Page {
        let summary = &self.summary;
        let label = Status::of(summary);
        let body = html! {
            div data-region="heading" {
                nav.crumbs aria-label="Breadcrumb" {
                    a href="/" { "Requests" } " / " code { (summary.request) }
                }
                .heading { h1.command { (summary.command) } (actions::button(summary)) }
                p.byline { (label) (self.byline()) }
                @if let Some(problem) = summary.problem() { (blocks::problem(label.0, &problem)) }
            }
            div data-region="phases" {
                @let phases = self.phases();
                @if !phases.is_empty() { (plots::phases(&phases)) }
            }
            div data-region="tabs" { (self.tabs(tab)) }
            (body)
        };
        let title = format!("{}: {}", label.1, summary.command);
        Page { title, section: Some(Section::Requests), is_live: !summary.state.is_final(), body }
    }

    /// Renders the line under the command: project, submitter, worker and exit status.
    fn byline(&self) -> Markup {
        let Summary { result, .. } = &self.summary.base;
        let summary = &self.summary;
        html! {
            @if let Some(position) = self.progress.as_ref().and_then(|it| it.position) {
                span { "number " b { (format::number(position)) } " in the queue" }
            }
            span { b { (format::printable(&summary.project)) } }
            span { "by " b { (summary.subject) } " " (format::time(summary.submitted_at)) }
            @if let Some(group) = &summary.details.group {
                span { "part of " a href=(url::request(group)) { code { (group) } } }
            }
            @if let shards @ 1.. = summary.details.shards.len() {
                span { "in " a href=(self.url_of("/attempts")) { b { (format::count(shards, "shard")) } } }
            } @else if let Some(worker) = summary.worker.as_ref().filter(|_| self.progress.is_none()) {
                span {
                    "on " a href="/workers" { b { (worker) } }
                    @if let Some(it) = summary.platform { " (" (it) ")" }
                }
            }
            span title=[&result.invalidated] {
                (summary.workspace)
                @if let Some(crates) = result.compiled {
                    ", " (format::count(crates, "crate")) " built"
                }
            }
            @if let Some(code) = result.exit_code { span { "exit status " b { (code) } } }
            @if let Some(signal) = result.signal { span { "signal " b { (signal) } } }
        }
    }

    /// Returns the name and milliseconds of each phase: from the receipt, or else as far as the
    /// latest attempt has come.
    fn phases(&self) -> Vec<(&'static str, u64)> {
        if let Some(Timings { snapshot, queued, prepare, command, publish }) =
            self.summary.result.timings_ms
        {
            let names = ["snapshot", "queued", "prepare", "command", "publish"];
            return names.into_iter().zip([snapshot, queued, prepare, command, publish]).collect();
        }
        let attempt = self.attempts.last().filter(|_| self.progress.is_none());
        let is_active = self.summary.state.is_active();
        let Some(end) = is_active.then(format::now).or_else(|| attempt?.ended_at) else {
            return Vec::new();
        };
        let starts = [
            ("queued", Some(self.summary.submitted_at)),
            ("prepare", attempt.map(|it| it.dispatched_at)),
            ("command", attempt.and_then(|it| it.began_at)),
        ];
        let starts: Vec<(_, Timestamp)> =
            starts.into_iter().map_while(|(name, start)| Some((name, start?))).collect();
        let ends = starts.iter().skip(1).map(|it| it.1).chain([end]);
        starts
            .iter()
            .zip(ends)
            .map(|(&(name, start), end)| (name, millis(end.since(start))))
            .collect()
    }

    fn tabs(&self, current: Tab) -> Markup {
        let result = &self.summary.result;
        let tabs = [
            (Tab::Output, "Output", "", None),
            (Tab::Tests, "Tests", "/tests", result.findings.tests.map(|it| it.selected)),
            (Tab::Attempts, "Attempts", "/attempts", Some(self.attempts.len())),
            (Tab::Artifacts, "Artefacts", "/artifacts", result.artifacts.map(|it| it as usize)),
            (Tab::Receipt, "Receipt", "/receipt", None),
        ];
        blocks::tabs(tabs.map(|(tab, name, rest, count)| NavLink {
            name: name.to_owned(),
            href: self.url_of(rest),
            is_current: tab == current,
            count: count.filter(|&count| count > 0).map(format::number),
        }))
    }

    /// Renders a placeholder, titled `what`, for a tab that needs a receipt.
    fn no_receipt_placeholder(&self, what: &str) -> Markup {
        let why = if self.summary.state.is_active() {
            "This fills in when the command ends."
        } else {
            "The request ended without a receipt."
        };
        html! { .card { (blocks::empty(what, why)) } }
    }
}
