//! The button that cancels or retries a request, and its handlers.

use axum::response::Redirect;
use maud::{Markup, html};
use toki_model::{RequestId, RequestState, Summary};
use toki_wire::RetryOptions;

use crate::{
    extract::{Path, Query},
    result::PageResult,
    state::ApiClient,
    view::url,
};

/// Renders the form for the action that the request's state allows.
pub(super) fn button(summary: &Summary) -> Markup {
    let here = url::request(&summary.request);
    // The URL names the state and attempt that the page shows, so a second click starts nothing.
    let options = RetryOptions { state: summary.state, attempt: summary.attempt.clone() };
    let retry = url::with_query(&format!("{here}/retry"), &options);
    let (name, action, question) = match summary.state {
        RequestState::Queued | RequestState::Running => {
            ("Cancel", format!("{here}/cancel"), Some("Cancel this request?"))
        }
        RequestState::Indeterminate => {
            ("Retry", retry, Some("The command began, and may still be running. Run it again?"))
        }
        _ => ("Run again", retry, None),
    };
    html! {
        form method="post" action=(action) data-confirm=[question] { button.button { (name) } }
    }
}

pub(crate) async fn cancel(
    ApiClient(client): ApiClient,
    Path(id): Path<RequestId>,
) -> PageResult<Redirect> {
    Ok(Redirect::to(&url::request(&client.cancel(&id).await?.request)))
}

pub(crate) async fn retry(
    ApiClient(client): ApiClient,
    Path(id): Path<RequestId>,
    Query(options): Query<RetryOptions>,
) -> PageResult<Redirect> {
    Ok(Redirect::to(&url::request(&client.retry(&id, &options).await?.request)))
}
