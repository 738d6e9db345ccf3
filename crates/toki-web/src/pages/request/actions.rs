//! Cancelling and retrying.

use axum::response::Redirect;
use maud::{Markup, html};
use toki_model::{RequestId, RequestState, Summary};
use toki_wire::RetryOptions;

use crate::{
    Answer,
    coordinator::Api,
    extract::{Path, Query},
    view::address,
};

pub(super) fn button(summary: &Summary) -> Markup {
    let here = address::request(&summary.request);
    // The order names what the page shows, so a second click starts nothing.
    let order = RetryOptions { state: summary.state, attempt: summary.attempt.clone() };
    let retry = address::with_query(&format!("{here}/retry"), &order);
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

pub(crate) async fn cancel(Api(client): Api, Path(id): Path<RequestId>) -> Answer<Redirect> {
    Ok(Redirect::to(&address::request(&client.cancel(&id).await?.request)))
}

pub(crate) async fn retry(
    Api(client): Api,
    Path(id): Path<RequestId>,
    Query(order): Query<RetryOptions>,
) -> Answer<Redirect> {
    Ok(Redirect::to(&address::request(&client.retry(&id, &order).await?.request)))
}
