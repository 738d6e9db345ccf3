//! The pages and their routes.

mod history;
mod request;
mod requests;
mod workers;

use std::sync::Arc;

use axum::{
    Router,
    routing::{get, post},
};

use self::request::{actions, artifacts, attempts, output, receipt, results};
use crate::state::AppState;

pub(crate) fn routes() -> Router<Arc<AppState>> {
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
        .route("/tests", get(history::lists::all))
        .route("/tests/failing", get(history::lists::failing))
        .route("/tests/flaky", get(history::lists::flaky))
        .route("/tests/slow", get(history::lists::slow))
        .route("/tests/quarantined", get(history::lists::quarantined))
        .route("/test", get(history::detail::page))
        .route("/workers", get(workers::page))
}
