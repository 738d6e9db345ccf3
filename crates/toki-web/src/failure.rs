//! Turns a problem into a page.

use axum::{
    http::StatusCode,
    response::{IntoResponse, Response},
};
use maud::html;
use toki_client::is_transient;
use toki_model::{Code, Problem};

use crate::view::{Page, Tone, blocks};

pub(crate) struct Failure(Problem);

impl From<Problem> for Failure {
    fn from(problem: Problem) -> Self {
        Self(problem)
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let Self(problem) = self;
        let (status, title) = match problem.code {
            Code::Unauthenticated | Code::CredentialRevoked => {
                (StatusCode::UNAUTHORIZED, "Not signed in")
            }
            Code::Forbidden => (StatusCode::FORBIDDEN, "Not allowed"),
            Code::NotFound | Code::NoReceipt => (StatusCode::NOT_FOUND, "Not found"),
            Code::Internal | Code::Io | Code::DiskFull | Code::StateCorrupt => {
                (StatusCode::INTERNAL_SERVER_ERROR, "Something went wrong")
            }
            _ if is_transient(&problem) => (StatusCode::BAD_GATEWAY, "No answer"),
            _ => (StatusCode::BAD_REQUEST, "That did not work"),
        };
        let body = html! {
            .narrow {
                h1 { (title) }
                (blocks::problem(Tone::Bad, &problem))
            }
        };
        (status, Page { title: title.to_owned(), section: None, is_live: false, body })
            .into_response()
    }
}

pub(crate) async fn no_such_page() -> Failure {
    Problem::new(Code::NotFound, "there is no such page", "start from the list of requests").into()
}
