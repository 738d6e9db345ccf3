//! A handle on an accepted request.

use std::{future, time::Duration};

use toki_client::Follower;
use toki_model::{ExecutionPayload, FullReceipt, FullSummary, RequestId, Result, Summary};
use toki_source::Checkout;
use toki_wire::Cursor;
use tokio_util::sync::CancellationToken;

use crate::{
    artifacts::{self, ArtifactFolder, FetchedArtifact},
    changes::{self, AppliedChanges, ChangesPreview, LocalState},
    client::ReconnectingClient,
    event::RunEvent,
    follow::follow,
    left_files::FetchPlan,
};

/// How long a caller should wait, after cancelling a request, for its processes to be gone.
pub const CANCEL_GRACE: Duration = Duration::from_secs(5);

/// How much of a request's log [`RunHandle::follow`] delivers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogMode {
    /// None of it. Following lasts until the request ends.
    Omit,
    /// All of it. Following lasts until the request ends.
    Live,
    /// What has been written so far. Following then stops, even if the request is still active.
    SoFar,
}

/// A handle that follows or cancels one request, and fetches its files.
///
/// Dropping it does nothing at once, but the coordinator cancels an attached request that nobody
/// has followed for its client timeout.
pub struct RunHandle<'a> {
    client: &'a ReconnectingClient,
    follower: Follower,
    /// Present if this handle submitted the request attached. Cancelling it cancels the request.
    attachment: Option<CancellationToken>,
}

impl<'a> RunHandle<'a> {
    /// Returns a handle that observes an existing request, without its log. It makes no call.
    pub fn new(client: &'a ReconnectingClient, id: RequestId) -> Self {
        Self::with_log(client, id, LogMode::Omit)
    }

    /// Returns a handle that observes an existing request, with its log from the start.
    pub fn with_log(client: &'a ReconnectingClient, id: RequestId, log: LogMode) -> Self {
        let (silent, snapshot) = (log == LogMode::Omit, log == LogMode::SoFar);
        let follower = Follower::new(id, Cursor { silent, snapshot, ..Cursor::default() });
        Self { client, follower, attachment: None }
    }

    /// Returns the handle of an attached submission, whose answer is the stream in `follower`.
    pub(crate) fn attached(
        client: &'a ReconnectingClient,
        follower: Follower,
        cancel: CancellationToken,
    ) -> Self {
        Self { client, follower, attachment: Some(cancel) }
    }

    /// Returns the request's id.
    pub fn id(&self) -> &RequestId {
        self.follower.id()
    }

    /// Follows the request, reconnecting as needed, and returns its summary. No byte of the log is
    /// lost or repeated. The last event is [`RunEvent::LogEnd`], after an error too.
    ///
    /// An attached handle also sends the heartbeat that keeps the request alive. When the token
    /// that it was submitted with is cancelled, it cancels the request and follows it to its end.
    pub async fn follow(self, mut on_event: impl AsyncFnMut(RunEvent)) -> Result<FullSummary> {
        let Self { client, follower, attachment } = self;
        let id = follower.id().clone();
        let cancel_on_demand = async {
            if let Some(cancel) = &attachment {
                cancel.cancelled().await;
                client.retry(async |api| api.cancel(&id).await).await?;
            }
            future::pending().await
        };
        let summary = tokio::select! {
            summary = follow(client, follower, attachment.is_some(), &mut on_event) => summary,
            failure = cancel_on_demand => failure,
        };
        on_event(RunEvent::LogEnd).await;
        summary
    }

    /// Cancels the request unless it has ended, and returns its summary. Its processes may live a
    /// little longer; [`follow`](Self::follow) returns when they are gone.
    pub async fn cancel(&self) -> Result<Summary> {
        self.client.call(async |api| api.cancel(self.id()).await).await
    }

    /// Returns the request's receipt, or `no_receipt` if it has none.
    pub async fn receipt(&self) -> Result<FullReceipt> {
        FullReceipt::read(&self.client.call(async |api| api.receipt(self.id()).await).await?)
    }

    /// Returns the released fields of [`Self::receipt`].
    pub async fn payload(&self) -> Result<ExecutionPayload> {
        Ok(self.receipt().await?.base)
    }

    /// Downloads the artefacts that the run kept into `folder`.
    pub async fn fetch_artifacts(
        &self,
        folder: &ArtifactFolder,
        on_event: impl AsyncFnMut(RunEvent),
    ) -> Result<Vec<FetchedArtifact>> {
        artifacts::fetch(self.client, &self.payload().await?, folder, on_event).await
    }

    /// Downloads files that the run left in its workspace. It fails if a later run has used that.
    pub async fn fetch_left_files(
        &self,
        plan: &FetchPlan<'_>,
        on_event: impl AsyncFnMut(RunEvent),
    ) -> Result<Vec<FetchedArtifact>> {
        plan.fetch(self.client, self.id(), on_event).await
    }

    /// Whether [`Self::apply_changes`] would change a file of `checkout`.
    pub async fn has_pending_changes(&self, checkout: &Checkout) -> Result<bool> {
        let is_pending = |file| LocalState::of(checkout, file) == Ok(LocalState::Pending);
        Ok(self.payload().await?.changed_files.iter().any(is_pending))
    }

    /// Returns what [`Self::apply_changes`] would do, and changes nothing.
    pub async fn preview_changes(
        &self,
        payload: &ExecutionPayload,
        checkout: &Checkout,
    ) -> Result<ChangesPreview> {
        changes::preview(self.client, checkout, &payload.changed_files).await
    }

    /// Copies the source files that the run changed into `checkout`, except over a local edit.
    /// `payload` is the request's, which the caller should check is of this checkout's project.
    pub async fn apply_changes(
        &self,
        payload: &ExecutionPayload,
        checkout: &Checkout,
    ) -> Result<AppliedChanges> {
        changes::apply(self.client, checkout, &payload.changed_files).await
    }
}
