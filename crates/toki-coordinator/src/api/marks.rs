//! The routes for triage, quarantine, and dismissing a test's marks.

use axum::Json;
use toki_model::{QuarantineEntry, TestId, Triaged};
use toki_wire::{Dismissal, SubmittedRequest, TestQuery};
use tokio::task::block_in_place;

use super::{
    app::{JsonResult, State},
    extract::{Body, Caller, Query, RequestPath},
};

/// Returns a request as it was submitted, without its secrets.
pub(super) async fn submitted(
    app: State,
    caller: Caller,
    RequestPath(id): RequestPath,
) -> JsonResult<SubmittedRequest> {
    Ok(Json(block_in_place(|| app.hub.ledger().submitted(&caller.identity, &id))?))
}

/// Returns the result of a request's latest triage.
pub(super) async fn triage(app: State, RequestPath(id): RequestPath) -> JsonResult<Vec<Triaged>> {
    Ok(Json(block_in_place(|| app.hub.ledger().triage(&id))?))
}

/// Stores the result of a request's triage.
pub(super) async fn set_triage(
    app: State,
    caller: Caller,
    RequestPath(id): RequestPath,
    Body(triage): Body<Vec<Triaged>>,
) -> JsonResult<()> {
    Ok(Json(block_in_place(|| app.hub.ledger().set_triage(&caller.identity, &id, &triage))?))
}

/// Returns the tests that were quarantined in the project's latest run.
pub(super) async fn quarantined(
    app: State,
    Query(query): Query<TestQuery>,
) -> JsonResult<Vec<QuarantineEntry>> {
    Ok(Json(block_in_place(|| app.hub.ledger().quarantined_tests(&query))?))
}

/// Dismisses tests' flaky and failing marks, and returns the tests that had one.
pub(super) async fn forget(
    app: State,
    Body(dismissal): Body<Dismissal>,
) -> JsonResult<Vec<TestId>> {
    Ok(Json(block_in_place(|| app.hub.ledger().forget_tests(&dismissal))?))
}
