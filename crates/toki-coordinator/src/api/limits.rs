//! Keeps each subject within its share of connections and of uploads.

use std::sync::Arc;

use axum::{body::HttpBody, extract::Request, middleware::Next, response::Response};
use toki_model::{Code, Problem, Subject};

use super::{App, Failure, State, extract::Caller};
use crate::line::Line;

/// The routes that no limit refuses: a subject at its limit must still keep its runs, and end them.
pub(super) const SPARED: [&str; 2] =
    ["/v1/requests/{request}/attend", "/v1/requests/{request}/cancel"];

pub(super) async fn enforce(
    app: State,
    caller: Caller,
    line: axum::Extension<Arc<Line>>,
    request: Request,
    next: Next,
) -> Result<Response, Failure> {
    let subject = &caller.identity.subject;
    app.seat(&line, subject)?;
    // A body that does not state its length may be as long as any.
    let length = request.body().size_hint().upper().unwrap_or(u64::MAX).min(app.settings.max_blob);
    let is_upload = length > app.settings.max_body as u64;
    let _upload = is_upload
        .then(|| app.uploads.take(subject, length).ok_or_else(|| app.too_many_uploads(subject)))
        .transpose()?;
    Ok(next.run(request).await)
}

impl App {
    fn seat(&self, line: &Line, subject: &Subject) -> Result<(), Problem> {
        let mut seat = line.seat.lock();
        if seat.as_ref().is_none_or(|seat| seat.subject != *subject) {
            *seat = self.connections.take(subject, 1);
        }
        seat.as_ref().map(drop).ok_or_else(|| {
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
            format!("{subject} would pass this coordinator's limit of {limit} bytes in flight"),
            "wait for other uploads to end, or raise `toki coordinator --max-uploading`",
        )
    }
}
