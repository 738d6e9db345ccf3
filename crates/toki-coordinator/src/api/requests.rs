//! The routes for requests.

use axum::{
    Json,
    http::header::CONTENT_TYPE,
    response::{IntoResponse, Response},
};
use toki_ledger::Admission;
use toki_model::{Code, Problem, Summary};
use toki_wire::{Cursor, ErrorDocument, ListQuery, RetryOptions, Submission};
use tokio::task::block_in_place;

use super::{
    Answer, Failure, State,
    extract::{Body, Caller, Named, Query},
    follow,
};

pub(super) async fn submit(
    app: State,
    caller: Caller,
    Body(submission): Body<Submission>,
) -> Result<Response, Failure> {
    match block_in_place(|| app.hub.submit(&caller.identity.subject, &submission))? {
        Admission::Accepted(id) if submission.attach => {
            Ok(follow::stream(app.0, caller.0, id, submission.cursor()))
        }
        Admission::Accepted(id) => Ok(show(app, Named(id)).await.into_response()),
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

pub(super) async fn list(app: State, Query(listing): Query<ListQuery>) -> Answer<Vec<Summary>> {
    Ok(Json(block_in_place(|| app.hub.ledger().list(&listing))?))
}

pub(super) async fn show(app: State, Named(id): Named) -> Answer<Summary> {
    Ok(Json(block_in_place(|| app.summary(&id))?))
}

pub(super) async fn events(
    app: State,
    caller: Caller,
    Named(id): Named,
    Query(cursor): Query<Cursor>,
) -> Response {
    follow::stream(app.0, caller.0, id, cursor)
}

pub(super) async fn receipt(app: State, Named(id): Named) -> Result<Response, Failure> {
    let bytes = block_in_place(|| app.hub.ledger().payload(&id))?;
    Ok(([(CONTENT_TYPE, "application/json")], bytes).into_response())
}

pub(super) async fn attend(app: State, caller: Caller, Named(id): Named) -> Answer<()> {
    Ok(Json(block_in_place(|| app.hub.ledger().attend(&caller.identity, &id))?))
}

pub(super) async fn cancel(app: State, caller: Caller, Named(id): Named) -> Answer<Summary> {
    block_in_place(|| app.hub.cancel(&caller.identity, &id))?;
    tracing::debug!(step = "cancelled", request = %id);
    show(app, Named(id)).await
}

pub(super) async fn retry(
    app: State,
    caller: Caller,
    Named(id): Named,
    Body(order): Body<RetryOptions>,
) -> Answer<Summary> {
    let successor = block_in_place(|| app.hub.retry(&caller.identity, &id, &order))?;
    tracing::debug!(step = "retried", request = %id);
    show(app, Named(successor)).await
}
