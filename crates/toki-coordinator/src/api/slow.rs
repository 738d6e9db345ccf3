//! Answers a call whose work may take longer than a client waits in silence.

use axum::{
    Json,
    body::Body,
    http::header::CONTENT_TYPE,
    response::{IntoResponse, Response},
};
use futures_util::stream;
use serde::Serialize;
use toki_model::{Problem, Result};
use toki_wire::{ErrorDocument, HEARTBEAT_INTERVAL};
use tokio::{
    task::{JoinError, JoinHandle},
    time::timeout,
};

use super::failure::Failure;

/// Answers with the task's result as JSON. During a long task the response sends spaces, which JSON
/// allows, to keep the connection alive; its body may then be an error document.
pub(super) async fn json<T: Serialize + Send + 'static>(
    mut task: JoinHandle<Result<T>>,
) -> Result<Response, Failure> {
    if let Ok(joined) = timeout(HEARTBEAT_INTERVAL, &mut task).await {
        return Ok(Json(flatten(joined)?).into_response());
    }
    let body = stream::unfold(Some(task), |task| async {
        let mut task = task?;
        Some(match timeout(HEARTBEAT_INTERVAL, &mut task).await.map(flatten) {
            Err(_) => (Ok(b" ".to_vec()), Some(task)),
            Ok(Ok(answer)) => (serde_json::to_vec(&answer), None),
            Ok(Err(problem)) => (serde_json::to_vec(&ErrorDocument::from(problem)), None),
        })
    });
    Ok(([(CONTENT_TYPE, "application/json")], Body::from_stream(body)).into_response())
}

/// Returns a task's result, with a panic as an internal error.
pub(super) fn flatten<T>(joined: Result<Result<T>, JoinError>) -> Result<T> {
    joined.map_err(Problem::internal)?
}
