//! The routes for browsing: requests and their attempts, the queue, lost workers, the projects, and
//! pages of tests.

use std::num::NonZeroU32;

use axum::Json;
use toki_model::Attempt;
use toki_wire::{
    LostWorker, Page, ProjectOverview, QueuePage, RequestOverview, RequestPage, RequestSearch,
    TestPage, TestQuery,
};
use tokio::task::block_in_place;

use super::{
    app::{JsonResult, State},
    extract::{Path, Query, RequestPath},
};

const DEFAULT_PAGE_SIZE: u32 = 100;

/// Returns one page of the requests that match the search.
pub(super) async fn search(
    app: State,
    Query(search): Query<RequestSearch>,
) -> JsonResult<RequestPage> {
    Ok(Json(block_in_place(|| app.hub.ledger().search(&search))?))
}

/// Returns a request, with its branch, commit and retries.
pub(super) async fn overview(
    app: State,
    RequestPath(id): RequestPath,
) -> JsonResult<RequestOverview> {
    let mut overview = block_in_place(|| app.hub.ledger().overview(&id))?;
    block_in_place(|| app.add_failure_history(&mut overview.request.summary));
    Ok(Json(overview))
}

/// Returns the front of the queue, in the order in which it is expected to start.
pub(super) async fn queue(app: State, Query(Page { limit }): Query<Page>) -> JsonResult<QueuePage> {
    Ok(Json(block_in_place(|| app.hub.ledger().queue(limit))?))
}

/// Returns the workers that were lost in the last hour.
pub(super) async fn lost_workers(app: State) -> JsonResult<Vec<LostWorker>> {
    Ok(Json(block_in_place(|| app.hub.ledger().lost_workers())?))
}

/// Returns a request's attempts, oldest first.
pub(super) async fn attempts(app: State, RequestPath(id): RequestPath) -> JsonResult<Vec<Attempt>> {
    Ok(Json(block_in_place(|| app.hub.ledger().attempts(&id))?))
}

/// Returns the projects that have test history.
pub(super) async fn projects(app: State) -> JsonResult<Vec<ProjectOverview>> {
    Ok(Json(block_in_place(|| app.hub.ledger().projects())?))
}

/// Returns one page of a project's tests. Pages are numbered from 1, and `limit` is their size.
pub(super) async fn tests(
    app: State,
    Path(page): Path<NonZeroU32>,
    Query(mut query): Query<TestQuery>,
) -> JsonResult<TestPage> {
    let size = query.limit.take().unwrap_or(DEFAULT_PAGE_SIZE) as usize;
    let all = block_in_place(|| app.hub.ledger().list_tests(&query))?;
    let before = size.saturating_mul(page.get() as usize - 1);
    Ok(Json(TestPage {
        total: all.len(),
        tests: all.into_iter().skip(before).take(size).collect(),
    }))
}
