//! Enforces each subject's limits on connections and uploads.

use std::sync::Arc;

use axum::{body::HttpBody, extract::Request, middleware::Next, response::Response};
use toki_model::{Code, Problem, Subject};

use super::{
    app::{App, State},
    extract::Caller,
    failure::Failure,
};
use crate::connection::PeerState;

/// The routes that are exempt from limits: a subject at its limit must still be able to keep its
/// runs alive and cancel them.
pub(super) const EXEMPT: [&str; 2] =
    ["/v1/requests/{request}/attend", "/v1/requests/{request}/cancel"];

/// Middleware that counts the connection and any large body against the caller's quotas.
pub(super) async fn enforce(
    app: State,
    caller: Caller,
    peer: axum::Extension<Arc<PeerState>>,
    request: Request,
    next: Next,
) -> Result<Response, Failure> {
    let subject = &caller.identity.subject;
    app.count_connection(&peer, subject)?;
    // A body of undeclared length counts as the largest allowed.
    let length = request.body().size_hint().upper().unwrap_or(u64::MAX).min(app.settings.max_blob);
    let is_upload = length > app.settings.max_body as u64;
    let _upload = is_upload
        .then(|| app.uploads.take(subject, length).ok_or_else(|| app.too_many_uploads(subject)))
        .transpose()?;
    Ok(next.run(request).await)
}

impl App {
    /// Counts the connection against the subject's quota, unless it is counted already.
    fn count_connection(&self, peer: &PeerState, subject: &Subject) -> Result<(), Problem> {
        let mut reservation = peer.reservation.lock();
        if reservation.as_ref().is_none_or(|reservation| reservation.subject != *subject) {
            *reservation = self.connections.take(subject, 1);
        }
        reservation.as_ref().map(drop).ok_or_else(|| {
            let limit = self.connections.limit;
            Problem::new(
                Code::TooManyConnections,
                format!("{subject} is at this coordinator's limit of {limit} connections"),
                "wait for other commands to end, or raise `toki coordinator --max-connections`",
            )
        })
    }

    fn too_many_uploads(&self, subject: &Subject) -> Problem {
        let limit = self.uploads.limit;
        Problem::new(
            Code::TooManyUploads,
            format!("{subject} would exceed this coordinator's limit of {limit} bytes in flight"),
            "wait for other uploads to end, or raise `toki coordinator --max-uploading`",
        )
    }
}
