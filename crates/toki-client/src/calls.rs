//! The calls for requests, the outbox, workers and credentials.

use reqwest::{Method, Upgraded, header};
use toki_model::{
    Attempt, Code, EntryId, FullSummary, GitSource, Problem, RequestId, RequestOptions, Result,
    Subject, Summary, WithOptions,
};
use toki_wire::{
    Acknowledgement, Caller, ErrorDocument, FullWorkerStatus, InviteOptions, IssuedInvite,
    IssuedToken, ListQuery, OutboxEntry, Page, Protocols, RetryOptions, Shutdown, Submission,
    TokenOptions, WorkerStatus, read_answer, read_list_answer,
};

use crate::{Client, Follower};

/// The coordinator's answer to a submission.
#[derive(Debug)]
pub enum Submitted {
    /// The request's summary, for a submission without `attach`.
    Detached(Box<Summary>),
    /// The request's stream of events, for a submission with `attach`.
    Attached(Box<Follower>),
    /// The coordinator lacks the source. Submit again with a pack, which may build on one of these.
    SourceMissing(Vec<GitSource>),
}

/// The workers that are connected to a fleet.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct WorkerList {
    /// The workers that this release can describe.
    pub workers: Vec<FullWorkerStatus>,
    /// How many more there are, of an operating system or architecture from a newer Toki.
    pub omitted: usize,
}

impl Client {
    /// Submits a request. Repeating a submission with the same key returns the same request.
    pub async fn submit(&self, submission: &Submission) -> Result<Submitted> {
        self.submit_with(submission, &RequestOptions::default()).await
    }

    /// Submits a request with options. A coordinator that is too old for them gives the error
    /// `version_unsupported`. If only the workers are, the request is refused with that code.
    pub async fn submit_with(
        &self,
        submission: &Submission,
        options: &RequestOptions,
    ) -> Result<Submitted> {
        let essential = options.essential();
        match self.post(submission, options).await {
            Err(Problem { code: Code::VersionUnsupported, .. }) if essential != *options => {
                self.post(submission, &essential).await
            }
            answer => answer,
        }
    }

    /// Posts a submission, in the protocol versions that can carry its options.
    async fn post(&self, submission: &Submission, options: &RequestOptions) -> Result<Submitted> {
        let min = options.protocol().unwrap_or(Protocols::OURS.min);
        let call =
            (self.call_in(Protocols { min, ..Protocols::OURS }, Method::POST, &["requests"])?)
                .json(&WithOptions { base: submission, options: options.clone() });
        match self.send(call).await {
            Ok(stream) if submission.attach => {
                Follower::from_response(self, stream, submission.cursor())
                    .await
                    .map(Box::new)
                    .map(Submitted::Attached)
            }
            Ok(summary) => read_answer(&self.with_timeout(summary.bytes()).await?)
                .map(Box::new)
                .map(Submitted::Detached),
            Err(ErrorDocument { error, bases }) if error.code == Code::SourceMissing => {
                Ok(Submitted::SourceMissing(bases))
            }
            Err(ErrorDocument { mut error, .. })
                if error.code == Code::VersionUnsupported && !options.is_empty() =>
            {
                error.message = format!(
                    "the coordinator does not know the request's options: {}",
                    error.message
                );
                Err(error)
            }
            Err(document) => Err(document.error),
        }
    }

    /// Returns the summaries of requests, newest first.
    pub async fn list(&self, query: &ListQuery) -> Result<Vec<Summary>> {
        Ok(self.list_full(query).await?.into_iter().map(|summary| summary.base).collect())
    }

    /// Returns what [`Client::list`] does, with the details of each run.
    pub async fn list_full(&self, query: &ListQuery) -> Result<Vec<FullSummary>> {
        self.json(self.call(Method::GET, &["requests"])?.query(query)).await
    }

    /// Returns the current summary of a request. `request` is its id or a unique prefix of that.
    pub async fn show(&self, request: &str) -> Result<Summary> {
        Ok(self.show_full(request).await?.base)
    }

    /// Returns what [`Client::show`] does, with the details of the run.
    pub async fn show_full(&self, request: &str) -> Result<FullSummary> {
        self.json(self.call(Method::GET, &["requests", request])?).await
    }

    /// Returns every attempt of a request, oldest first.
    pub async fn attempts(&self, id: &RequestId) -> Result<Vec<Attempt>> {
        self.json(self.call(Method::GET, &["requests", id.as_str(), "attempts"])?).await
    }

    /// Returns the exact bytes of a request's payload. [`toki_model::ExecutionPayload::read`] parses
    /// a receipt.
    pub async fn receipt(&self, id: &RequestId) -> Result<Vec<u8>> {
        let call = self.call(Method::GET, &["requests", id.as_str(), "receipt"])?;
        self.bytes(call).await.map_err(|document| document.error)
    }

    /// Tells the coordinator that an attached client is still there, so that its request is not
    /// cancelled. Call it as often as [`toki_wire::Progress::attend_every_ms`] says.
    pub async fn keep_alive(&self, id: &RequestId) -> Result<()> {
        self.json(self.call(Method::POST, &["requests", id.as_str(), "attend"])?).await
    }

    /// The released name of [`Self::keep_alive`].
    #[deprecated(note = "renamed to `keep_alive`")]
    pub async fn attend(&self, id: &RequestId) -> Result<()> {
        self.keep_alive(id).await
    }

    /// Cancels a request unless its state is final, and returns its summary.
    pub async fn cancel(&self, id: &RequestId) -> Result<Summary> {
        self.json(self.call(Method::POST, &["requests", id.as_str(), "cancel"])?).await
    }

    /// Runs a request again. Returns the summary of the request that will hold the result, which is a
    /// new one if this one has exported a payload.
    pub async fn retry(&self, id: &RequestId, options: &RetryOptions) -> Result<Summary> {
        self.json(self.call(Method::POST, &["requests", id.as_str(), "retry"])?.json(options)).await
    }

    /// Returns up to `limit` unacknowledged outbox entries, oldest first.
    ///
    /// An entry whose kind is from a newer Toki is left out, and stays pending for a newer consumer.
    pub async fn pending(&self, limit: Option<u32>) -> Result<Vec<OutboxEntry>> {
        first_known(limit, |limit| async move {
            let call = self.call(Method::GET, &["outbox"])?.query(&Page { limit });
            read_list_answer(&self.bytes(call).await.map_err(|document| document.error)?)
        })
        .await
    }

    /// Acknowledges outbox entries, so that they stop being pending.
    pub async fn acknowledge(&self, ids: Vec<EntryId>) -> Result<Acknowledgement> {
        self.json(self.call(Method::POST, &["outbox", "ack"])?.json(&Acknowledgement { ids })).await
    }

    /// Returns the connected workers, except those whose platform this release does not know.
    pub async fn workers(&self) -> Result<Vec<WorkerStatus>> {
        Ok(self.worker_list().await?.workers.into_iter().map(|worker| worker.base).collect())
    }

    /// Returns what [`Client::workers`] does, with each worker's details, and the number of workers
    /// that it leaves out.
    pub async fn worker_list(&self) -> Result<WorkerList> {
        let call = self.call(Method::GET, &["workers"])?;
        let body = self.bytes(call).await.map_err(|document| document.error)?;
        let (workers, omitted) = read_list_answer(&body)?;
        Ok(WorkerList { workers, omitted })
    }

    /// Stops giving requests to the workers of this subject, until they are resumed.
    pub async fn drain(&self, name: &Subject) -> Result<()> {
        self.json(self.call(Method::POST, &["workers", name.as_str(), "drain"])?).await
    }

    /// Lets the drained workers of this subject take requests again.
    pub async fn resume(&self, name: &Subject) -> Result<()> {
        self.json(self.call(Method::POST, &["workers", name.as_str(), "resume"])?).await
    }

    /// Returns this client's identity, and the coordinator's release.
    pub async fn caller(&self) -> Result<Caller> {
        self.json(self.call(Method::GET, &["credential"])?).await
    }

    /// Revokes this client's own credential.
    pub async fn log_out(&self) -> Result<()> {
        self.json(self.call(Method::DELETE, &["credential"])?).await
    }

    /// The released name of [`Self::log_out`].
    #[deprecated(note = "renamed to `log_out`")]
    pub async fn surrender(&self) -> Result<()> {
        self.log_out().await
    }

    /// Issues an invite. Each call issues another.
    pub async fn invite(&self, options: &InviteOptions) -> Result<IssuedInvite> {
        self.json(self.call(Method::POST, &["invites"])?.json(options)).await
    }

    /// Issues a token for `TOKI_TOKEN`. It is not safe to repeat.
    pub async fn token(&self, options: &TokenOptions) -> Result<IssuedToken> {
        self.json(self.call(Method::POST, &["tokens"])?.json(options)).await
    }

    /// Revokes a subject's access.
    pub async fn revoke(&self, name: &Subject) -> Result<()> {
        self.json(self.call(Method::DELETE, &["subjects", name.as_str()])?).await
    }

    /// Asks a background coordinator to stop.
    pub async fn shut_down(&self, options: Shutdown) -> Result<()> {
        self.json(self.call(Method::POST, &["shutdown"])?.json(&options)).await
    }

    /// Opens a worker's WebSocket, and returns the connection after its handshake.
    pub async fn open_session(&self, websocket_key: &str) -> Result<Upgraded> {
        let call = (self.call(Method::GET, &["session"])?)
            .header(header::CONNECTION, "upgrade")
            .header(header::UPGRADE, "websocket")
            .header(header::SEC_WEBSOCKET_VERSION, "13")
            .header(header::SEC_WEBSOCKET_KEY, websocket_key);
        let response = self.send(call).await.map_err(|document| document.error)?;
        self.with_timeout(response.upgrade()).await
    }
}

/// Returns up to `limit` known entries of the outbox. `fetch` returns the known entries among the
/// first so many, and the number of unknown ones.
///
/// Unknown entries are never acknowledged, so they gather at the front. A page that holds nothing
/// else is fetched again at twice the length, or they would hide every later entry.
async fn first_known<T, F: Future<Output = Result<(Vec<T>, usize)>>>(
    limit: Option<u32>,
    fetch: impl Fn(Option<u32>) -> F,
) -> Result<Vec<T>> {
    let mut asked = limit;
    loop {
        let (mut known, unknown) = fetch(asked).await?;
        let is_last_page = unknown == 0 || asked.is_some_and(|asked| unknown < asked as usize);
        if !known.is_empty() || is_last_page {
            known.truncate(limit.map_or(usize::MAX, |limit| limit as usize));
            return Ok(known);
        }
        asked = Some(u32::try_from(unknown * 2).unwrap_or(u32::MAX));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Reads an outbox of `unknown` entries followed by `known` ones, whose default page is 4 long.
    async fn pending(unknown: usize, known: usize, limit: Option<u32>) -> Vec<usize> {
        let fetch = |asked: Option<u32>| async move {
            let length = (unknown + known).min(asked.unwrap_or(4) as usize);
            Ok(((0..length.saturating_sub(unknown)).collect(), length.min(unknown)))
        };
        first_known(limit, fetch).await.unwrap()
    }

    #[tokio::test]
    async fn unknown_outbox_entries_never_hide_known_ones() {
        assert_eq!(pending(0, 9, None).await, [0, 1, 2, 3]);
        assert_eq!(pending(9, 2, None).await, [0, 1]);
        assert_eq!(pending(9, 9, Some(1)).await, [0]);
        assert!(pending(8, 0, Some(1)).await.is_empty());
        assert!(pending(1, 0, None).await.is_empty());
        assert!(pending(1, 1, Some(0)).await.is_empty());
    }
}
