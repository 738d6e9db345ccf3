//! The routes for the audit trail.

use axum::Json;
use toki_wire::{AuditEntry, AuditQuery, Release};
use tokio::task::block_in_place;

use super::{
    app::{JsonResult, State},
    extract::{Body, Caller, Query},
};

/// Returns the audit entries that match the query.
pub(super) async fn list(
    app: State,
    Query(query): Query<AuditQuery>,
) -> JsonResult<Vec<AuditEntry>> {
    Ok(Json(block_in_place(|| app.hub.ledger().audit(&query))?))
}

/// Records that the calling worker's store was released.
pub(super) async fn release(
    app: State,
    caller: Caller,
    Body(release): Body<Release>,
) -> JsonResult<()> {
    Ok(Json(block_in_place(|| {
        app.hub.ledger().record_release(&caller.identity.subject, &release)
    })?))
}
