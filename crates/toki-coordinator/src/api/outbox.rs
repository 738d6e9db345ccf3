//! The routes for the outbox's consumers.

use axum::Json;
use toki_wire::{Acknowledgement, OutboxEntry, Page};
use tokio::task::block_in_place;

use super::{
    app::{JsonResult, State},
    extract::{Body, Query},
};

const DEFAULT_PAGE: u32 = 1000;

/// Returns the unacknowledged outbox entries, oldest first.
pub(super) async fn pending(app: State, Query(page): Query<Page>) -> JsonResult<Vec<OutboxEntry>> {
    Ok(Json(block_in_place(|| {
        app.hub.ledger().pending_outbox(page.limit.unwrap_or(DEFAULT_PAGE))
    })?))
}

/// Acknowledges outbox entries, and returns their ids.
pub(super) async fn acknowledge(
    app: State,
    Body(entries): Body<Acknowledgement>,
) -> JsonResult<Acknowledgement> {
    block_in_place(|| app.hub.ledger().acknowledge(&entries.ids))?;
    tracing::debug!(step = "acknowledged");
    Ok(Json(entries))
}
