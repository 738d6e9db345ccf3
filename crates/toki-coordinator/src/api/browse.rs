//! The routes that pages need beyond a summary or a whole listing.

use std::num::NonZeroU32;

use axum::Json;
use toki_model::Attempt;
use toki_wire::{ProjectOverview, TestPage, TestQuery};
use tokio::task::block_in_place;

use super::{
    Answer, State,
    extract::{Named, Path, Query},
};

const DEFAULT_PAGE_SIZE: u32 = 100;

pub(super) async fn attempts(app: State, Named(id): Named) -> Answer<Vec<Attempt>> {
    Ok(Json(block_in_place(|| app.hub.ledger().attempts(&id))?))
}

pub(super) async fn projects(app: State) -> Answer<Vec<ProjectOverview>> {
    Ok(Json(block_in_place(|| app.hub.ledger().projects())?))
}

pub(super) async fn tests(
    app: State,
    Path(page): Path<NonZeroU32>,
    Query(mut query): Query<TestQuery>,
) -> Answer<TestPage> {
    let size = query.limit.take().unwrap_or(DEFAULT_PAGE_SIZE) as usize;
    let all = block_in_place(|| app.hub.ledger().list_tests(&query))?;
    let before = size.saturating_mul(page.get() as usize - 1);
    Ok(Json(TestPage {
        total: all.len(),
        tests: all.into_iter().skip(before).take(size).collect(),
    }))
}
