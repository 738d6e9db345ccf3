//! Turns a problem into an error page.

use axum::{
    http::StatusCode,
    response::{IntoResponse, Response},
};
use maud::html;
use toki_model::{Code, FaultKind, Problem};

use crate::view::{Page, Refresh, Tone, blocks};

/// A handler's error, which becomes a page that shows the problem and its hint.
pub(crate) struct Failure(Problem);

impl From<Problem> for Failure {
    fn from(problem: Problem) -> Self {
        Self(problem)
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let Self(problem) = self;
        let (status, title) = status_and_title(&problem.code);
        let body = html! {
            .narrow {
                h1 { (title) }
                (blocks::problem(Tone::Bad, &problem))
            }
        };
        (status, Page { title: title.to_owned(), section: None, refresh: Refresh::Never, body })
            .into_response()
    }
}

/// Returns the status and title of the error page for `code`. The pages are a gateway to the API, so
/// an unavailable coordinator is a 502.
fn status_and_title(code: &Code) -> (StatusCode, &'static str) {
    match (code.fault(), code.http_status()) {
        (FaultKind::Transient, _) => (StatusCode::BAD_GATEWAY, "No answer"),
        (FaultKind::Access, 401) => (StatusCode::UNAUTHORIZED, "Not signed in"),
        (_, 403) => (StatusCode::FORBIDDEN, "Not allowed"),
        (_, 404) => (StatusCode::NOT_FOUND, "Not found"),
        (FaultKind::Environment | FaultKind::Toki, 500..) => {
            (StatusCode::INTERNAL_SERVER_ERROR, "Something went wrong")
        }
        _ => (StatusCode::BAD_REQUEST, "That did not work"),
    }
}

/// Answers a path that no route matches.
pub(crate) async fn no_such_page() -> Failure {
    Problem::new(Code::NotFound, "there is no such page", "start from the list of requests").into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn released_page_statuses_stay() {
        for &(word, _) in Code::KNOWN {
            let expected = match word {
                "unauthenticated" | "credential_revoked" => 401,
                "forbidden" => 403,
                "not_found" | "no_receipt" => 404,
                "internal" | "io_error" | "disk_full" | "state_corrupt" => 500,
                "coordinator_unreachable"
                | "ledger_unavailable"
                | "blobs_unavailable"
                | "too_many_connections"
                | "too_many_uploads" => 502,
                _ => 400,
            };
            assert_eq!(status_and_title(&word.parse().unwrap()).0, expected, "{word}");
        }
    }
}
