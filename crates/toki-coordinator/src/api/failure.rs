//! Turns a problem into an HTTP response.

use axum::{
    Json,
    http::{HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
};
use toki_model::{Code, Problem};
use toki_wire::ErrorDocument;

const RETRY_AFTER_SECONDS: u32 = 1;

pub(super) struct Failure(pub(super) ErrorDocument);

impl From<Problem> for Failure {
    fn from(problem: Problem) -> Self {
        Self(problem.into())
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let status = status_of(&self.0.error.code);
        if status.is_server_error() {
            tracing::warn!("{}", self.0.error);
        }
        let is_surplus = self.0.error.code == Code::TooManyConnections;
        let mut response = (status, Json(self.0)).into_response();
        if status == StatusCode::TOO_MANY_REQUESTS {
            response.headers_mut().insert(header::RETRY_AFTER, RETRY_AFTER_SECONDS.into());
        }
        if is_surplus {
            response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
        }
        response
    }
}

fn status_of(code: &Code) -> StatusCode {
    match code {
        Code::Unauthenticated
        | Code::CredentialRevoked
        | Code::InvalidInvite
        | Code::InviteUsed
        | Code::InviteExpired => StatusCode::UNAUTHORIZED,
        Code::Forbidden => StatusCode::FORBIDDEN,
        Code::NotFound | Code::NoReceipt => StatusCode::NOT_FOUND,
        Code::IdempotencyConflict
        | Code::SourceMissing
        | Code::StillActive
        | Code::NameTaken
        | Code::AmbiguousTest
        | Code::AmbiguousRequest => StatusCode::CONFLICT,
        Code::ReportTooLarge | Code::RequestTooLarge | Code::SourceTooLarge => {
            StatusCode::PAYLOAD_TOO_LARGE
        }
        Code::QueueFull | Code::TooManyConnections | Code::TooManyUploads => {
            StatusCode::TOO_MANY_REQUESTS
        }
        Code::ArtifactExpired | Code::LogExpired | Code::SourceExpired => StatusCode::GONE,
        Code::BlobsUnavailable | Code::LedgerUnavailable => StatusCode::SERVICE_UNAVAILABLE,
        Code::DiskFull => StatusCode::INSUFFICIENT_STORAGE,
        Code::Internal | Code::Io | Code::StateCorrupt | Code::InvalidConfiguration => {
            StatusCode::INTERNAL_SERVER_ERROR
        }
        _ => StatusCode::BAD_REQUEST,
    }
}
