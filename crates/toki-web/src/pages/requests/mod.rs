//! The front page: the running, queued and ended requests.

mod filter;
mod tables;

use maud::{Markup, html};
use toki_model::{FullSummary, RequestState};
use toki_wire::{
    ListQuery, ListedRequest, QueuePage, RequestPage, RequestSearch, WorkerState, WorkerStatus,
};

use self::filter::RequestFilter;
use crate::{
    extract::Query,
    result::PageResult,
    state::ApiClient,
    view::{Page, Refresh, Section, Tone, blocks, format, status::Status},
};

/// The most running requests that are counted.
const MAX_RUNNING: u32 = 200;
/// The most requests in the list of the whole queue.
const MAX_QUEUED: u32 = 200;
/// The most running requests, and the most queued ones, that are shown above the latest.
const MAX_ACTIVE_SHOWN: usize = 12;
/// How many of the latest completed requests the rate of success is taken from.
const RATED: u32 = 50;

pub(super) async fn page(
    ApiClient(client): ApiClient,
    Query(filter): Query<RequestFilter>,
) -> PageResult<Page> {
    let running = RequestSearch {
        state: Some(RequestState::Running),
        limit: Some(MAX_RUNNING),
        ..RequestSearch::default()
    };
    let completed =
        ListQuery { state: Some(RequestState::Completed), limit: Some(RATED), checkout: None };
    let search = filter.search();
    let (found, running, queue, completed, workers) = tokio::try_join!(
        client.search_requests(&search),
        client.search_requests(&running),
        client.queue(if filter.is_queue() { MAX_QUEUED } else { MAX_ACTIVE_SHOWN as u32 }),
        client.list_full(&completed),
        client.workers(),
    )?;
    let (running_shown, queued_shown) = match filter.is_front() {
        true => (
            Vec::from_iter(running.requests.iter().rev().take(MAX_ACTIVE_SHOWN)),
            &queue.requests[..],
        ),
        false => (Vec::new(), &[][..]),
    };
    let is_above = |it: &ListedRequest| {
        let mut above =
            running_shown.iter().copied().chain(queued_shown.iter().map(|it| &it.request));
        above.any(|shown| shown.summary.request == it.summary.request)
    };
    let rows: Vec<_> = found.requests.iter().filter(|it| !is_above(it)).collect();
    let see_all = |shown: usize, total: u64, state: RequestState| {
        html! { @if total > shown as u64 { a href={ "/?state=" (state) } { "See all" } } }
    };
    let body = html! {
        h1 { "Requests" }
        .tiles { (tiles(&running, &queue, &workers, &completed)) }
        div #running {
            @if !running_shown.is_empty() {
                @let more = see_all(running_shown.len(), running.requests.len() as u64, RequestState::Running);
                (blocks::card("Running", more, tables::requests(&running_shown)))
            }
        }
        div #queue {
            @if !queued_shown.is_empty() {
                @let more = see_all(queued_shown.len(), queue.total, RequestState::Queued);
                (blocks::card("Queue, in running order", more, tables::queue(queued_shown, &workers)))
            }
        }
        section.card #latest {
            header { (filter.controls()) }
            @if filter.is_queue() && !queue.requests.is_empty() {
                (tables::queue(&queue.requests, &workers))
                @if let more @ 1.. = queue.total.saturating_sub(queue.requests.len() as u64) {
                    p.pager.quiet { "and " (format::count(more, "more request")) }
                }
            } @else {
                @if rows.is_empty() { (empty(&filter, &found)) } @else { (tables::requests(&rows)) }
                (filter.page_links(found.next))
            }
        }
    };
    let (title, section) = ("Requests".to_owned(), Some(Section::Requests));
    Ok(Page { title, section, refresh: Refresh::Always, body })
}

/// Renders the placeholder for a page that lists no request.
fn empty(filter: &RequestFilter, found: &RequestPage) -> Markup {
    if filter.is_front() {
        let hint = "Run `toki cargo test` in a Git checkout, and watch it here.";
        blocks::empty("Nothing has ended yet", hint)
    } else if found.next.is_some() {
        blocks::empty("No match so far", "The next page searches older requests.")
    } else {
        let hint = "A search matches part of a command, project, branch or user, or the start of a commit or an id.";
        blocks::empty("No such requests", hint)
    }
}

/// Renders the four summary figures at the top of the page.
fn tiles(
    running: &RequestPage,
    queue: &QueuePage,
    workers: &[WorkerStatus],
    completed: &[FullSummary],
) -> Markup {
    let oldest_running = match running.requests.iter().map(|it| it.queued_at).min() {
        _ if running.next.is_some() => "more than are counted here".to_owned(),
        Some(then) => format!("the oldest was queued {}", format::ago(then)),
        None => "nothing is running".to_owned(),
    };
    let next_queued = match queue.requests.first() {
        Some(next) => format!("the next was queued {}", format::ago(next.request.queued_at)),
        None => "nothing is queued".to_owned(),
    };
    let idle = workers.iter().filter(|it| it.state == WorkerState::Idle && !it.profile.drained);
    let good = completed.iter().filter(|it| Status::of(it).0 == Tone::Good).count();
    let share =
        (!completed.is_empty()).then(|| format::percent(good as f64 / completed.len() as f64));
    html! {
        (blocks::tile(
            "Running",
            html! { (running.requests.len()) @if running.next.is_some() { "+" } },
            oldest_running,
        ))
        (blocks::tile("Queued", format::number(queue.total), next_queued))
        (blocks::tile("Workers", workers.len(), html! { (idle.count()) " idle" }))
        (blocks::tile(
            "Succeeded",
            share.as_deref().unwrap_or("–"),
            html! { (good) " of the last " (completed.len()) " completed" },
        ))
    }
}
