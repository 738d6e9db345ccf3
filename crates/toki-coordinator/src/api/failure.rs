//! Turns a problem into an HTTP response.

use axum::{
    Json,
    http::{HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
};
use toki_model::{Code, Problem};
use toki_wire::ErrorDocument;

/// How long a caller is asked to wait after a 429.
const RETRY_AFTER_SECONDS: u32 = 1;

/// A handler's error, which becomes an error document with the status of its code.
pub(super) struct Failure(pub(super) ErrorDocument);

impl From<Problem> for Failure {
    fn from(problem: Problem) -> Self {
        Self(problem.into())
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.0.error.code.http_status())
            .expect("the table of codes holds valid statuses");
        if status.is_server_error() {
            tracing::warn!("{}", self.0.error);
        }
        let should_close = self.0.error.code == Code::TooManyConnections;
        let mut response = (status, Json(self.0)).into_response();
        if status == StatusCode::TOO_MANY_REQUESTS {
            response.headers_mut().insert(header::RETRY_AFTER, RETRY_AFTER_SECONDS.into());
        }
        if should_close {
            response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
        }
        response
    }
}
