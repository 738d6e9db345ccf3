//! The button that cancels or retries a request, and its handlers.

use axum::response::Redirect;
use maud::{Markup, html};
use toki_model::{RequestId, RequestState, Summary};
use toki_wire::RetryOptions;

use super::extractor::RequestView;
use crate::{
    extract::{Path, Query},
    result::PageResult,
    state::ApiClient,
    view::url,
};

/// Renders the form for the action that the request's state and the viewer's role allow, if any.
pub(super) fn button(request: &RequestView) -> Markup {
    let summary = &request.summary;
    // Retrying a request again only returns its first retry, so it is the latest that is retried.
    let latest = request.latest_retry.as_ref().unwrap_or(summary);
    html! {
        @if request.viewer.require_owner(&summary.subject).is_ok() {
            @if summary.state.is_active() {
                (form("Cancel", &request.url_of("/cancel"), Some("Cancel this request?")))
            } @else if !latest.state.is_active() && summary.details.group.is_none() {
                (retry_form(latest))
            }
        }
    }
}

fn retry_form(summary: &Summary) -> Markup {
    // The URL names the state and attempt that the page shows, so sending it again starts nothing.
    let options = RetryOptions { state: summary.state, attempt: summary.attempt.clone() };
    let action = url::with_query(&format!("{}/retry", url::request(&summary.request)), &options);
    if summary.state == RequestState::Indeterminate {
        form("Retry", &action, Some("The command began, and may still be running. Run it again?"))
    } else {
        form("Run again", &action, None)
    }
}

fn form(name: &str, action: &str, question: Option<&str>) -> Markup {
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
