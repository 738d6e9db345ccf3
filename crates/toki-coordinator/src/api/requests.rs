//! The routes for requests.

use axum::{
    Json,
    http::header::CONTENT_TYPE,
    response::{IntoResponse, Response},
};
use toki_ledger::Admission;
use toki_model::{Code, FullSummary, Problem, SuiteHistory, WithOptions};
use toki_wire::{Cursor, ErrorDocument, ListQuery, RetryOptions, Submission};
use tokio::task::block_in_place;

use super::{
    app::{JsonResult, State},
    extract::{Body, Caller, Query, RequestPath},
    failure::Failure,
    follow,
};

/// Submits a request. Returns its summary or, if the client attaches, its event stream.
pub(super) async fn submit(
    app: State,
    caller: Caller,
    Body(WithOptions { base: submission, options }): Body<WithOptions<Submission>>,
) -> Result<Response, Failure> {
    match block_in_place(|| app.hub.submit(&caller.identity.subject, &submission, &options))? {
        Admission::Accepted(id) if submission.attach => {
            Ok(follow::stream(app.0, caller.0, id, submission.cursor()))
        }
        Admission::Accepted(id) => Ok(show(app, RequestPath(id)).await.into_response()),
        Admission::SourceMissing(bases) => {
            let hint = "submit again with a `pack`, built on one of `bases` or on nothing";
            let error = Problem::new(
                Code::SourceMissing,
                "the coordinator lacks the source's objects",
                hint,
            );
            Err(Failure(ErrorDocument { error, bases }))
        }
    }
}

/// Returns the summaries of the requests that match the query.
pub(super) async fn list(
    app: State,
    Query(query): Query<ListQuery>,
) -> JsonResult<Vec<FullSummary>> {
    Ok(Json(block_in_place(|| app.hub.ledger().list(&query))?))
}

/// Returns a request's current summary.
pub(super) async fn show(app: State, RequestPath(id): RequestPath) -> JsonResult<FullSummary> {
    Ok(Json(block_in_place(|| app.summary(&id))?))
}

/// Returns what earlier runs say of a request's suites, as far as its options need that.
pub(super) async fn suites(app: State, RequestPath(id): RequestPath) -> JsonResult<SuiteHistory> {
    Ok(Json(block_in_place(|| app.hub.ledger().suite_history(&id))?))
}

/// Streams a request's events from the cursor on.
pub(super) async fn events(
    app: State,
    caller: Caller,
    RequestPath(id): RequestPath,
    Query(cursor): Query<Cursor>,
) -> Response {
    follow::stream(app.0, caller.0, id, cursor)
}

/// Returns the exact bytes of a request's payload.
pub(super) async fn receipt(app: State, RequestPath(id): RequestPath) -> Result<Response, Failure> {
    let bytes = block_in_place(|| app.hub.ledger().payload(&id))?;
    Ok(([(CONTENT_TYPE, "application/json")], bytes).into_response())
}

/// Records a heartbeat from the request's attached client.
pub(super) async fn heartbeat(
    app: State,
    caller: Caller,
    RequestPath(id): RequestPath,
) -> JsonResult<()> {
    Ok(Json(block_in_place(|| app.hub.ledger().heartbeat(&caller.identity, &id))?))
}

/// Cancels a request, and returns its summary.
pub(super) async fn cancel(
    app: State,
    caller: Caller,
    RequestPath(id): RequestPath,
) -> JsonResult<FullSummary> {
    block_in_place(|| app.hub.cancel(&caller.identity, &id))?;
    tracing::debug!(step = "cancelled", request = %id);
    show(app, RequestPath(id)).await
}

/// Retries a request, and returns the summary of the request that will carry the result.
pub(super) async fn retry(
    app: State,
    caller: Caller,
    RequestPath(id): RequestPath,
    Body(options): Body<RetryOptions>,
) -> JsonResult<FullSummary> {
    let successor = block_in_place(|| app.hub.retry(&caller.identity, &id, &options))?;
    tracing::debug!(step = "retried", request = %id);
    show(app, RequestPath(successor)).await
}
