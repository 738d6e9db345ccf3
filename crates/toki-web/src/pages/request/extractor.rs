//! Reads from the coordinator what every tab of a request shows.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    ops::Deref,
    sync::Arc,
};

use axum::{
    extract::FromRequestParts,
    http::{StatusCode, header::IF_NONE_MATCH, request::Parts},
    response::{IntoResponse, Response},
};
use toki_client::{Client, Follower};
use toki_model::{
    Attempt, FullReceipt, FullSummary, Identity, RequestId, RequestState, Result, Triaged,
};
use toki_wire::{Cursor, Event, ListedRequest, RequestOverview};

use crate::{
    extract::Path,
    result::PageResult,
    state::{ApiClient, AppState},
    view::{Refresh, format, url},
};

/// An extractor of the current state of the request that the URL names by its id or a unique prefix.
/// It answers a poll with `304 Not Modified` if the request has ended and nothing has changed.
pub(crate) struct RequestView {
    pub(super) client: Client,
    /// Whose credential `toki ui` uses.
    pub(super) viewer: Identity,
    listed: ListedRequest,
    /// The request whose retry created this one.
    pub(super) retry_of: Option<RequestId>,
    /// The last of the requests that retries of this one led to.
    pub(super) latest_retry: Option<FullSummary>,
    /// Its place in the queue, while it is queued.
    pub(super) position: Option<u64>,
    pub(super) attempts: Vec<Attempt>,
    /// The result of its latest triage.
    pub(super) triage: Vec<Triaged>,
}

impl FromRequestParts<Arc<AppState>> for RequestView {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<AppState>) -> Result<Self, Response> {
        let view = Self::read(parts, app).await.map_err(IntoResponse::into_response)?;
        match (view.refresh(), parts.headers.get(IF_NONE_MATCH)) {
            (Refresh::IfChanged(tag), Some(shown)) if *shown == tag => {
                Err(StatusCode::NOT_MODIFIED.into_response())
            }
            _ => Ok(view),
        }
    }
}

impl Deref for RequestView {
    type Target = ListedRequest;

    fn deref(&self) -> &ListedRequest {
        &self.listed
    }
}

impl RequestView {
    async fn read(parts: &mut Parts, app: &Arc<AppState>) -> PageResult<Self> {
        let Path::<String>(prefix) = Path::from_request_parts(parts, app).await?;
        let ApiClient(client) = ApiClient::from_request_parts(parts, app).await?;
        let RequestOverview { request: listed, retry_of, latest_retry } =
            client.request_overview(&prefix).await?;
        let id = &listed.summary.request;
        let (attempts, caller) = tokio::try_join!(client.attempts(id), client.caller())?;
        let has_failures = !listed.summary.result.findings.failures.is_empty();
        let triage = if has_failures { client.triage(id).await? } else { Vec::new() };
        let mut position = None;
        if listed.summary.state == RequestState::Queued {
            let cursor = Cursor { silent: true, snapshot: true, ..Cursor::default() };
            if let Event::Progress(seen) = Follower::new(id.clone(), cursor).next(&client).await? {
                position = seen.position;
            }
        }
        Ok(Self {
            client,
            viewer: caller.identity,
            listed,
            retry_of,
            latest_retry,
            position,
            attempts,
            triage,
        })
    }

    pub(super) fn is_queued(&self) -> bool {
        self.summary.state == RequestState::Queued
    }

    /// Returns how the page is refreshed. An ended request can still be retried, but its page is
    /// made from a receipt that may be large, so it is rendered only on a change and once a minute.
    pub(super) fn refresh(&self) -> Refresh {
        if !self.summary.state.is_final() {
            return Refresh::Always;
        }
        let (mut hasher, minute) = (DefaultHasher::new(), format::now().0 / 60_000);
        format!("{:?}", (&self.listed, &self.latest_retry, &self.attempts, &self.triage, minute))
            .hash(&mut hasher);
        Refresh::IfChanged(format!("\"{:x}\"", hasher.finish()))
    }

    /// Fetches the receipt, or returns `None` if the request has not completed.
    pub(super) async fn receipt(&self) -> Result<Option<FullReceipt>> {
        if self.summary.result.receipt.is_none() {
            return Ok(None);
        }
        FullReceipt::read(&self.client.receipt(&self.summary.request).await?).map(Some)
    }

    /// Returns the request's URL with `rest` appended.
    pub(super) fn url_of(&self, rest: &str) -> String {
        format!("{}{rest}", url::request(&self.summary.request))
    }
}
