//! The front page: the running, queued and ended requests.

use std::num::NonZeroU32;

use maud::{Markup, html};
use serde::{Deserialize, Serialize};
use toki_model::{FullSummary, RequestState, Summary};
use toki_wire::{ListQuery, WorkerState, WorkerStatus};

use crate::{
    extract::Query,
    result::PageResult,
    state::ApiClient,
    view::{
        Page, Pager, Section, Tone,
        blocks::{self, NavLink},
        format,
        status::{self, Status},
        url,
    },
};

const PAGE_SIZE: u32 = 50;
/// The most running requests, and the most queued ones, that are counted.
const MAX_COUNTED: u32 = 200;
/// The most requests in the "Running and queued" table.
const MAX_ACTIVE_SHOWN: usize = 12;

/// The query of the list of requests.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct RequestFilter {
    state: Option<RequestState>,
    page: Option<NonZeroU32>,
}

pub(super) async fn page(
    ApiClient(client): ApiClient,
    Query(filter): Query<RequestFilter>,
) -> PageResult<Page> {
    let pager = Pager::new(filter.page, PAGE_SIZE);
    let list = async |state, limit| {
        client.list_full(&ListQuery { state, limit: Some(limit), ..ListQuery::default() }).await
    };
    let (listed, running, queued, workers) = tokio::try_join!(
        list(filter.state, u32::try_from(pager.end()).unwrap_or(u32::MAX).saturating_add(1)),
        list(Some(RequestState::Running), MAX_COUNTED),
        list(Some(RequestState::Queued), MAX_COUNTED),
        client.workers(),
    )?;
    let states = [None].into_iter().chain(RequestState::ALL.iter().copied().map(Some));
    let choice = |state: Option<RequestState>| NavLink {
        name: state.map_or("all", status::state_name).to_owned(),
        href: url::with_query("/", &RequestFilter { state, page: None }),
        is_current: state == filter.state,
        count: None,
    };
    let is_front = filter.state.is_none() && pager.page == NonZeroU32::MIN;
    let active: Vec<_> =
        running.iter().rev().chain(queued.iter().rev()).filter(|_| is_front).collect();
    let (active, hidden) = active.split_at(active.len().min(MAX_ACTIVE_SHOWN));
    let rows: Vec<_> = (pager.slice(&listed).iter())
        .filter(|it| active.iter().all(|shown| shown.request != it.request))
        .collect();
    let body = html! {
        h1 { "Requests" }
        .tiles data-region="tiles" { (tiles(&running, &queued, &workers, &listed)) }
        div data-region="queue" {
            @if !active.is_empty() {
                @let more = html! {
                    @if !hidden.is_empty() { a href="/?state=queued" { "See all queued requests" } }
                };
                (blocks::card("Running and queued", more, table(active)))
            }
        }
        section.card data-region="list" {
            header { h2 { "Latest" } (blocks::filters(states.map(choice))) }
            @if !rows.is_empty() {
                (table(&rows))
            } @else if is_front {
                (blocks::empty(
                    "Nothing has ended yet",
                    "Run `toki cargo test` in a Git checkout, and watch it here.",
                ))
            } @else {
                (blocks::empty("No such requests", "Choose another state."))
            }
            (pager.links_without_total(
                listed.len(),
                |page| url::with_query("/", &RequestFilter { page: Some(page), ..filter }),
            ))
        }
    };
    Ok(Page { title: "Requests".to_owned(), section: Some(Section::Requests), is_live: true, body })
}

/// Renders the four summary figures at the top of the page.
fn tiles(
    running: &[FullSummary],
    queued: &[FullSummary],
    workers: &[WorkerStatus],
    listed: &[FullSummary],
) -> Markup {
    let tile = |name, requests: &[FullSummary], none| {
        let is_all = requests.len() < MAX_COUNTED as usize;
        let detail = match requests.last() {
            Some(oldest) if is_all => {
                format!("the oldest was submitted {}", format::ago(oldest.submitted_at))
            }
            Some(_) => "more than are counted here".to_owned(),
            None => String::from(none),
        };
        blocks::tile(name, html! { (requests.len()) @if !is_all { "+" } }, detail)
    };
    let idle = workers.iter().filter(|it| it.state == WorkerState::Idle && !it.profile.drained);
    let completed: Vec<_> =
        listed.iter().filter(|it| it.state == RequestState::Completed).collect();
    let good = completed.iter().filter(|it| Status::of(it).0 == Tone::Good).count();
    let share =
        (!completed.is_empty()).then(|| format::percent(good as f64 / completed.len() as f64));
    html! {
        (tile("Running", running, "nothing is running"))
        (tile("Queued", queued, "nothing is queued"))
        (blocks::tile("Workers", workers.len(), html! { (idle.count()) " idle" }))
        (blocks::tile(
            "Succeeded",
            share.as_deref().unwrap_or("–"),
            html! { (good) " of the last " (completed.len()) " completed" },
        ))
    }
}

fn table(requests: &[&FullSummary]) -> Markup {
    let columns = ["Status", "Command", "Result", "Worker", ">Took", ">Submitted"];
    blocks::table(&columns, requests, |summary| {
        let Summary { request, result, .. } = &summary.base;
        let findings = &result.findings;
        html! {
            td.state { (Status::of(summary)) }
            td.wide {
                a.name data-row href=(url::request(request)) { (summary.command) }
                span.below {
                    (format::printable(&summary.project)) " · " (summary.subject) " · "
                    (format::short(request))
                }
            }
            td.result {
                @if let Some(counts) = findings.tests.filter(|counts| counts.selected > 0) {
                    (status::test_counts(counts))
                } @else if let Some(code) = &summary.code {
                    span.quiet { (code.as_str().replace('_', " ")) }
                } @else if let Some(first) = findings.diagnostics.first() {
                    span.quiet { (first.level) ": " (format::printable(&first.message)) }
                } @else if let Some(crates) = result.compiled {
                    span.quiet { (format::count(crates, "crate")) " built" }
                }
            }
            td.worker {
                @if let shards @ 1.. = summary.details.shards.len() {
                    (format::count(shards, "shard"))
                } @else if let Some(worker) = &summary.worker { (worker) }
                @if let Some(platform) = summary.platform { span.below { (platform) } }
            }
            td.figure.took {
                @if let Some(it) = result.timings_ms {
                    (format::millis(it.prepare + it.command + it.publish))
                }
            }
            td.figure.when.quiet { (format::time(summary.submitted_at)) }
        }
    })
}
