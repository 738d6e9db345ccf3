//! The first page: what is running, what waits, and what has ended.

use std::num::NonZeroU32;

use maud::{Markup, html};
use serde::{Deserialize, Serialize};
use toki_model::{RequestState, Summary};
use toki_wire::{ListQuery, WorkerState, WorkerStatus};

use crate::{
    Answer,
    coordinator::Api,
    extract::Query,
    view::{
        Page, Pager, Section, Tone, address,
        blocks::{self, Choice},
        marks::{self, Status},
        words,
    },
};

const PAGE_SIZE: u32 = 50;
/// How many running and how many queued requests are counted, and how many of all those are shown.
const COUNTED: u32 = 200;
const SHOWN: usize = 12;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Filter {
    state: Option<RequestState>,
    page: Option<NonZeroU32>,
}

pub(super) async fn page(Api(client): Api, Query(filter): Query<Filter>) -> Answer<Page> {
    let pager = Pager::new(filter.page, PAGE_SIZE);
    let list = async |state, limit| {
        client.list(&ListQuery { state, limit: Some(limit), ..ListQuery::default() }).await
    };
    let (listed, running, queued, workers) = tokio::try_join!(
        list(filter.state, u32::try_from(pager.end()).unwrap_or(u32::MAX).saturating_add(1)),
        list(Some(RequestState::Running), COUNTED),
        list(Some(RequestState::Queued), COUNTED),
        client.workers(),
    )?;
    let states = [None].into_iter().chain(RequestState::ALL.iter().copied().map(Some));
    let choice = |state: Option<RequestState>| Choice {
        name: state.map_or("all", marks::state_name).to_owned(),
        href: address::with_query("/", &Filter { state, page: None }),
        is_current: state == filter.state,
        count: None,
    };
    let is_front = filter.state.is_none() && pager.page == NonZeroU32::MIN;
    let active: Vec<_> =
        running.iter().rev().chain(queued.iter().rev()).filter(|_| is_front).collect();
    let (active, unshown) = active.split_at(active.len().min(SHOWN));
    let rows: Vec<_> = (pager.cut(&listed).iter())
        .filter(|it| active.iter().all(|shown| shown.request != it.request))
        .collect();
    let body = html! {
        h1 { "Requests" }
        .tiles data-region="tiles" { (tiles(&running, &queued, &workers, &listed)) }
        div data-region="queue" {
            @if !active.is_empty() {
                @let more = html! {
                    @if !unshown.is_empty() { a href="/?state=queued" { "See all that wait" } }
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
            (pager.open_links(
                listed.len(),
                |page| address::with_query("/", &Filter { page: Some(page), ..filter }),
            ))
        }
    };
    Ok(Page { title: "Requests".to_owned(), section: Some(Section::Requests), is_live: true, body })
}

fn tiles(
    running: &[Summary],
    queued: &[Summary],
    workers: &[WorkerStatus],
    listed: &[Summary],
) -> Markup {
    let tile = |name, requests: &[Summary], none| {
        let is_all = requests.len() < COUNTED as usize;
        let detail = match requests.last() {
            Some(oldest) if is_all => {
                format!("the oldest came {}", words::ago(oldest.submitted_at))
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
        (!completed.is_empty()).then(|| words::percent(good as f64 / completed.len() as f64));
    html! {
        (tile("Running", running, "nothing is running"))
        (tile("Queued", queued, "nothing waits"))
        (blocks::tile("Workers", workers.len(), html! { (idle.count()) " idle" }))
        (blocks::tile(
            "Succeeded",
            share.as_deref().unwrap_or("–"),
            html! { (good) " of the last " (completed.len()) " completed" },
        ))
    }
}

fn table(requests: &[&Summary]) -> Markup {
    let columns = ["Status", "Command", "Result", "Worker", ">Took", ">Submitted"];
    blocks::table(&columns, requests, |summary| {
        let Summary { request, result, .. } = summary;
        let findings = &result.findings;
        html! {
            td.state { (Status::of(summary)) }
            td.wide {
                a.name data-row href=(address::request(request)) { (summary.command) }
                span.below {
                    (words::plain(&summary.project)) " · " (summary.subject) " · "
                    (words::short(request))
                }
            }
            td.result {
                @if let Some(counts) = findings.tests.filter(|counts| counts.selected > 0) {
                    (marks::tally(counts))
                } @else if let Some(code) = &summary.code {
                    span.quiet { (code.as_str().replace('_', " ")) }
                } @else if let Some(first) = findings.diagnostics.first() {
                    span.quiet { (first.level) ": " (words::plain(&first.message)) }
                } @else if let Some(crates) = result.compiled {
                    span.quiet { (words::count(crates, "crate")) " built" }
                }
            }
            td.worker {
                @if let Some(worker) = &summary.worker { (worker) }
                @if let Some(platform) = summary.platform { span.below { (platform) } }
            }
            td.figure.took {
                @if let Some(it) = result.timings_ms {
                    (words::millis(it.prepare + it.command + it.publish))
                }
            }
            td.figure.when.quiet { (words::time(summary.submitted_at)) }
        }
    })
}
