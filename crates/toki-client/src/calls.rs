//! One method for each route that answers with a document.

use reqwest::{Method, Upgraded, header};
use toki_model::{Attempt, Code, EntryId, GitSource, RequestId, Result, Subject, Summary};
use toki_wire::{
    Acknowledgement, Caller, ErrorDocument, InviteOptions, IssuedInvite, IssuedToken, ListQuery,
    OutboxEntry, Page, RetryOptions, Shutdown, Submission, TokenOptions, WorkerStatus,
};

use crate::{Client, Follower, transport::read};

#[derive(Debug)]
pub enum Submitted {
    Detached(Box<Summary>),
    Attached(Box<Follower>),
    /// Submit again with a pack, which may build on one of these sources.
    SourceMissing(Vec<GitSource>),
}

impl Client {
    pub async fn submit(&self, submission: &Submission) -> Result<Submitted> {
        let call = self.call(Method::POST, &["requests"])?.json(submission);
        match self.send(call).await {
            Ok(stream) if submission.attach => Follower::begin(self, stream, submission.cursor())
                .await
                .map(Box::new)
                .map(Submitted::Attached),
            Ok(summary) => read(&self.patiently(summary.bytes()).await?).map(Submitted::Detached),
            Err(ErrorDocument { error, bases }) if error.code == Code::SourceMissing => {
                Ok(Submitted::SourceMissing(bases))
            }
            Err(document) => Err(document.error),
        }
    }

    pub async fn list(&self, listing: &ListQuery) -> Result<Vec<Summary>> {
        self.json(self.call(Method::GET, &["requests"])?.query(listing)).await
    }

    /// `request` is an id or a unique prefix.
    pub async fn show(&self, request: &str) -> Result<Summary> {
        self.json(self.call(Method::GET, &["requests", request])?).await
    }

    /// Every dispatch of the request, oldest first.
    pub async fn attempts(&self, id: &RequestId) -> Result<Vec<Attempt>> {
        self.json(self.call(Method::GET, &["requests", id.as_str(), "attempts"])?).await
    }

    /// The payload's exact bytes.
    pub async fn receipt(&self, id: &RequestId) -> Result<Vec<u8>> {
        let call = self.call(Method::GET, &["requests", id.as_str(), "receipt"])?;
        self.bytes(call).await.map_err(|document| document.error)
    }

    /// Says that the attached client is still there.
    pub async fn attend(&self, id: &RequestId) -> Result<()> {
        self.json(self.call(Method::POST, &["requests", id.as_str(), "attend"])?).await
    }

    pub async fn cancel(&self, id: &RequestId) -> Result<Summary> {
        self.json(self.call(Method::POST, &["requests", id.as_str(), "cancel"])?).await
    }

    /// Gives the request that will carry the result, which is a new one if this has a payload.
    pub async fn retry(&self, id: &RequestId, order: &RetryOptions) -> Result<Summary> {
        self.json(self.call(Method::POST, &["requests", id.as_str(), "retry"])?.json(order)).await
    }

    pub async fn pending(&self, limit: Option<u32>) -> Result<Vec<OutboxEntry>> {
        self.json(self.call(Method::GET, &["outbox"])?.query(&Page { limit })).await
    }

    pub async fn acknowledge(&self, ids: Vec<EntryId>) -> Result<Acknowledgement> {
        self.json(self.call(Method::POST, &["outbox", "ack"])?.json(&Acknowledgement { ids })).await
    }

    pub async fn workers(&self) -> Result<Vec<WorkerStatus>> {
        self.json(self.call(Method::GET, &["workers"])?).await
    }

    /// Has the workers of this name take no more work, until they are resumed.
    pub async fn drain(&self, name: &Subject) -> Result<()> {
        self.json(self.call(Method::POST, &["workers", name.as_str(), "drain"])?).await
    }

    pub async fn resume(&self, name: &Subject) -> Result<()> {
        self.json(self.call(Method::POST, &["workers", name.as_str(), "resume"])?).await
    }

    pub async fn caller(&self) -> Result<Caller> {
        self.json(self.call(Method::GET, &["credential"])?).await
    }

    /// Ends this client's own credential.
    pub async fn surrender(&self) -> Result<()> {
        self.json(self.call(Method::DELETE, &["credential"])?).await
    }

    pub async fn invite(&self, order: &InviteOptions) -> Result<IssuedInvite> {
        self.json(self.call(Method::POST, &["invites"])?.json(order)).await
    }

    pub async fn token(&self, order: &TokenOptions) -> Result<IssuedToken> {
        self.json(self.call(Method::POST, &["tokens"])?.json(order)).await
    }

    pub async fn revoke(&self, name: &Subject) -> Result<()> {
        self.json(self.call(Method::DELETE, &["subjects", name.as_str()])?).await
    }

    pub async fn shut_down(&self, order: Shutdown) -> Result<()> {
        self.json(self.call(Method::POST, &["shutdown"])?.json(&order)).await
    }

    /// Opens a worker's connection: a WebSocket, past its handshake.
    pub async fn open_session(&self, websocket_key: &str) -> Result<Upgraded> {
        let call = (self.call(Method::GET, &["session"])?)
            .header(header::CONNECTION, "upgrade")
            .header(header::UPGRADE, "websocket")
            .header(header::SEC_WEBSOCKET_VERSION, "13")
            .header(header::SEC_WEBSOCKET_KEY, websocket_key);
        let response = self.send(call).await.map_err(|document| document.error)?;
        self.patiently(response.upgrade()).await
    }
}
