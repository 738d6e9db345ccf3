//! The pages, and where each is.

mod request;
mod requests;
mod tests;
mod workers;

use std::sync::Arc;

use axum::{
    Router,
    routing::{get, post},
};

use self::request::{actions, artifacts, attempts, output, receipt, results};
use crate::App;

pub(crate) fn routes() -> Router<Arc<App>> {
    Router::new()
        .route("/", get(requests::page))
        .route("/requests/{request}", get(output::page))
        .route("/requests/{request}/tests", get(results::page))
        .route("/requests/{request}/attempts", get(attempts::page))
        .route("/requests/{request}/artifacts", get(artifacts::page))
        .route("/requests/{request}/artifacts/{index}", get(artifacts::download))
        .route("/requests/{request}/receipt", get(receipt::page))
        .route("/requests/{request}/receipt.json", get(receipt::download))
        .route("/requests/{request}/cancel", post(actions::cancel))
        .route("/requests/{request}/retry", post(actions::retry))
        .route("/tests", get(tests::lists::all))
        .route("/tests/failing", get(tests::lists::failing))
        .route("/tests/flaky", get(tests::lists::flaky))
        .route("/tests/slow", get(tests::lists::slow))
        .route("/test", get(tests::one::page))
        .route("/workers", get(workers::page))
}
