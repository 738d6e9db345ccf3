//! The routes for the outbox's consumers.

use axum::Json;
use toki_wire::{Acknowledgement, OutboxEntry, Page};
use tokio::task::block_in_place;

use super::{
    Answer, State,
    extract::{Body, Query},
};

const DEFAULT_PAGE: u32 = 1000;

pub(super) async fn pending(app: State, Query(page): Query<Page>) -> Answer<Vec<OutboxEntry>> {
    Ok(Json(block_in_place(|| app.hub.ledger().pending(page.limit.unwrap_or(DEFAULT_PAGE)))?))
}

pub(super) async fn acknowledge(
    app: State,
    Body(entries): Body<Acknowledgement>,
) -> Answer<Acknowledgement> {
    block_in_place(|| app.hub.ledger().acknowledge(&entries.ids))?;
    tracing::debug!(step = "acknowledged");
    Ok(Json(entries))
}
