//! The coordinator's logic, with no sockets or timers.

mod dispatch;
pub(crate) mod link;
pub(crate) mod tail;
pub(crate) mod topics;
mod workspace_calls;

use std::{collections::BTreeMap, sync::Arc};

use parking_lot::Mutex;
use toki_blob::Objects;
use toki_ledger::{Admission, Ledger, PolledRequests, SegmentBytes, SharedWorkerIndex};
use toki_model::{
    AttemptId, Code, Identity, Problem, RequestId, RequestOptions, Result, Subject, Timestamp,
    WorkerName,
};
use toki_wire::{RetryOptions, Submission, ToWorker};
use tokio::{
    sync::{Notify, mpsc::UnboundedSender},
    task::block_in_place,
};

use self::{
    tail::Tail,
    topics::{Topic, Topics},
};
use crate::store::BlobStore;

/// The core of a coordinator: it admits requests, dispatches them to connected workers and relays
/// their logs.
///
/// Its methods block on the ledger, and it sends to workers through channels, so a simulation can
/// drive it.
pub struct Hub {
    ledger: Ledger,
    blobs: BlobStore,
    /// The workers that are connected to this coordinator. It dispatches only to them.
    workers: SharedWorkerIndex,
    /// The channel to each of those workers.
    senders: Mutex<BTreeMap<WorkerName, UnboundedSender<ToWorker>>>,
    /// Held while a connection joins. Of two connections with one name, `workers` and `senders`
    /// then keep the same one as the ledger.
    joining: Mutex<()>,
    /// Held during each dispatch. A caller that finds it taken notifies `dispatch_request`.
    dispatching: Mutex<()>,
    dispatch_request: Notify,
    /// Notifications that a request has changed, for its followers.
    changes: Arc<Topics<RequestId, ()>>,
    /// The unstored end of each running attempt's log.
    tails: Topics<AttemptId, Tail>,
    last_sweep: Mutex<Option<Timestamp>>,
}

impl Hub {
    /// Creates a hub over a ledger and the object store that holds its large blobs.
    pub fn new(ledger: Ledger, objects: impl Into<Arc<dyn Objects>>) -> Self {
        let blobs = BlobStore::new(&ledger, objects.into());
        let changes = Arc::new(Topics::default());
        let listener = Arc::clone(&changes);
        ledger.on_change(move |id| listener.notify(id));
        Self {
            ledger,
            blobs,
            workers: Mutex::default(),
            senders: Mutex::default(),
            joining: Mutex::default(),
            dispatching: Mutex::default(),
            dispatch_request: Notify::new(),
            changes,
            tails: Topics::default(),
            last_sweep: Mutex::default(),
        }
    }

    /// Returns the ledger, for operations that need nothing else from the hub.
    pub fn ledger(&self) -> &Ledger {
        &self.ledger
    }

    /// Runs one of the ledger's point reads from an async task. On SQLite it runs inline, which is
    /// cheaper than moving the thread's other tasks elsewhere.
    pub(crate) fn point_read<T>(&self, point_read: impl FnOnce(&Ledger) -> T) -> T {
        let ledger = &self.ledger;
        if ledger.is_shared() { block_in_place(|| point_read(ledger)) } else { point_read(ledger) }
    }

    pub(crate) fn blobs(&self) -> &BlobStore {
        &self.blobs
    }

    /// Admits a submission and dispatches, in the same commit if a worker may be idle.
    pub fn submit(
        &self,
        subject: &Subject,
        submission: &Submission,
        options: &RequestOptions,
    ) -> Result<Admission> {
        submission.request.admit_with(options)?;
        let has_idle = self.workers.lock().may_have_idle();
        let guard = has_idle.then(|| self.dispatching.try_lock()).flatten();
        let workers = guard.as_ref().map(|_| &self.workers);
        let (admission, dispatches) = self.ledger.admit(subject, submission, options, workers)?;
        if let Admission::Accepted(id) = &admission {
            tracing::debug!(step = "admitted", request = %id);
        }
        match guard {
            Some(_guard) => self.assign(dispatches),
            None => self.dispatch()?,
        }
        Ok(admission)
    }

    /// Cancels a request, and tells its worker to stop if that is connected here.
    pub fn cancel(&self, by: &Identity, id: &RequestId) -> Result<()> {
        self.ledger.cancel(by, id)?;
        self.stop_cancelled()
    }

    /// Retries a request and dispatches. Returns the request that will carry the result.
    pub fn retry(
        &self,
        by: &Identity,
        id: &RequestId,
        options: &RetryOptions,
    ) -> Result<RequestId> {
        let successor = self.ledger.retry(by, id, options)?;
        self.dispatch()?;
        Ok(successor)
    }

    /// Ends the drain of a subject's workers, and dispatches.
    pub fn resume(&self, subject: &Subject) -> Result<()> {
        self.ledger.resume(subject)?;
        self.dispatch()
    }

    /// Revokes a subject or pool, and dismisses its workers that are connected here.
    pub fn revoke(&self, by: &Subject, subject: &Subject) -> Result<()> {
        let revoked = self.ledger.revoke(by, subject)?;
        let why = Problem::new(
            Code::CredentialRevoked,
            format!("the credential of {subject} was revoked"),
            "ask an administrator for a new invite",
        );
        let mut senders = self.senders.lock();
        for (name, sender) in senders.extract_if(.., |name, _| revoked.contains(&name.subject())) {
            self.workers.lock().leave(&name);
            _ = sender.send(ToWorker::Dismissed(why.clone()));
        }
        Ok(())
    }

    /// Applies deadlines, then stops and dispatches whatever they or other coordinators have made
    /// due. Call it periodically.
    pub fn sweep(&self) -> Result<()> {
        let mut last = self.last_sweep.lock();
        *last = Some(self.ledger.sweep(*last)?);
        self.changes.prune();
        self.tails.prune();
        self.stop_cancelled()?;
        if self.ledger.is_shared() {
            self.send_workspace_calls()?;
        }
        self.dispatch()
    }

    /// Wakes the followers of the requests that have changed since the `last` poll.
    pub(crate) fn poll_changes(&self, last: &mut PolledRequests) -> Result<()> {
        for id in self.ledger.poll_requests(&self.changes.keys(), last)? {
            self.changes.notify(&id);
        }
        Ok(())
    }

    /// Returns a topic that signals each change to the request: at once if this coordinator makes
    /// it, and otherwise at the next [poll](Self::poll_changes).
    pub(crate) fn changes(&self, id: &RequestId) -> Topic<()> {
        self.changes.get(id)
    }

    /// Returns the part of the attempt's log that has arrived here and is not stored yet.
    pub(crate) fn tail(&self, attempt: &AttemptId) -> Topic<Tail> {
        self.tails.get(attempt)
    }

    /// Returns the stored log from `offset` to the end of that segment. It is empty at the end of
    /// the log.
    pub fn stored_log(&self, attempt: &AttemptId, offset: u64) -> Result<Vec<u8>> {
        self.read_log(attempt, offset, &mut Vec::new()).map(<[u8]>::to_vec)
    }

    /// Like [`Hub::stored_log`], but reads into a buffer that the caller can reuse.
    pub(crate) fn read_log<'a>(
        &self,
        attempt: &AttemptId,
        offset: u64,
        buffer: &'a mut Vec<u8>,
    ) -> Result<&'a [u8]> {
        let Some(segment) = self.ledger.log_segment(attempt, offset)? else { return Ok(&[]) };
        match segment.bytes {
            SegmentBytes::Inline(bytes) => *buffer = bytes,
            SegmentBytes::Blob(digest) => self.blobs.read(&digest, buffer)?,
        }
        Ok(&buffer[(offset - segment.offsets.start) as usize..])
    }

    /// Sends `Stop` to each connected worker that is running a cancelled attempt.
    fn stop_cancelled(&self) -> Result<()> {
        for (worker, attempt) in self.ledger.stopping()? {
            if let Some(sender) = self.senders.lock().get(&worker) {
                _ = sender.send(ToWorker::Stop { attempt });
            }
        }
        Ok(())
    }
}
