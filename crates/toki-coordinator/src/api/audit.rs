//! The routes for the audit trail.

use axum::Json;
use toki_wire::{AuditEntry, AuditQuery, Release};
use tokio::task::block_in_place;

use super::{
    Answer, State,
    extract::{Body, Caller, Query},
};

pub(super) async fn list(app: State, Query(query): Query<AuditQuery>) -> Answer<Vec<AuditEntry>> {
    Ok(Json(block_in_place(|| app.hub.ledger().audit(&query))?))
}

pub(super) async fn release(
    app: State,
    caller: Caller,
    Body(release): Body<Release>,
) -> Answer<()> {
    Ok(Json(block_in_place(|| app.hub.ledger().released(&caller.identity.subject, &release))?))
}
