//! The coordinator's logic. Its methods block on the ledger, and speak to workers through channels.

mod dispatch;
mod link;
mod tail;
mod topics;

use std::{collections::BTreeMap, sync::Arc};

use parking_lot::Mutex;
use toki_blob::Objects;
use toki_ledger::{Admission, Ledger, Roster, SegmentBytes};
use toki_model::{
    AttemptId, Code, Identity, Problem, RequestId, Result, Subject, Timestamp, WorkerName,
};
use toki_wire::{RetryOptions, Submission, ToWorker};
use tokio::{
    sync::{Notify, mpsc::UnboundedSender},
    task::block_in_place,
};

pub use self::link::Link;
use self::topics::Topics;
pub(crate) use self::{tail::Tail, topics::Topic};
use crate::store::Store;

pub struct Hub {
    ledger: Ledger,
    blobs: Store,
    /// The workers that are connected to this coordinator. It dispatches to no others.
    roster: Roster,
    outlets: Mutex<BTreeMap<WorkerName, UnboundedSender<ToWorker>>>,
    /// Held while a connection joins, so that of two with one name the roster and the outlets keep
    /// the one that the ledger does.
    joining: Mutex<()>,
    /// Held across each dispatch. Whoever finds it taken leaves a note in `wanted`.
    dispatching: Mutex<()>,
    wanted: Notify,
    changes: Arc<Topics<RequestId, ()>>,
    tails: Topics<AttemptId, Tail>,
    last_sweep: Mutex<Option<Timestamp>>,
}

impl Hub {
    pub fn new(ledger: Ledger, objects: impl Into<Arc<dyn Objects>>) -> Self {
        let blobs = Store::new(&ledger, objects.into());
        let changes = Arc::new(Topics::default());
        let listener = Arc::clone(&changes);
        ledger.on_change(move |id| listener.announce(id));
        Self {
            ledger,
            blobs,
            roster: Mutex::default(),
            outlets: Mutex::default(),
            joining: Mutex::default(),
            dispatching: Mutex::default(),
            wanted: Notify::new(),
            changes,
            tails: Topics::default(),
            last_sweep: Mutex::default(),
        }
    }

    pub fn ledger(&self) -> &Ledger {
        &self.ledger
    }

    /// Takes one of the ledger's glances from a task. On SQLite that costs less than handing the
    /// thread's other tasks to another would.
    pub(crate) fn glance<T>(&self, glance: impl FnOnce(&Ledger) -> T) -> T {
        let ledger = &self.ledger;
        if ledger.is_shared() { block_in_place(|| glance(ledger)) } else { glance(ledger) }
    }

    pub(crate) fn blobs(&self) -> &Store {
        &self.blobs
    }

    pub fn submit(&self, subject: &Subject, submission: &Submission) -> Result<Admission> {
        submission.request.admit()?;
        let has_idle = self.roster.lock().may_have_idle();
        let turn = has_idle.then(|| self.dispatching.try_lock()).flatten();
        let roster = turn.as_ref().map(|_| &self.roster);
        let (admission, dispatches) = self.ledger.admit(subject, submission, roster)?;
        if let Admission::Accepted(id) = &admission {
            tracing::debug!(step = "admitted", request = %id);
        }
        match turn {
            Some(_turn) => self.assign(dispatches),
            None => self.dispatch()?,
        }
        Ok(admission)
    }

    pub fn cancel(&self, by: &Identity, id: &RequestId) -> Result<()> {
        self.ledger.cancel(by, id)?;
        self.stop_cancelled()
    }

    pub fn retry(&self, by: &Identity, id: &RequestId, order: &RetryOptions) -> Result<RequestId> {
        let successor = self.ledger.retry(by, id, order)?;
        self.dispatch()?;
        Ok(successor)
    }

    pub fn resume(&self, subject: &Subject) -> Result<()> {
        self.ledger.resume(subject)?;
        self.dispatch()
    }

    pub fn revoke(&self, by: &Subject, subject: &Subject) -> Result<()> {
        let revoked = self.ledger.revoke(by, subject)?;
        let why = Problem::new(
            Code::CredentialRevoked,
            format!("the credential of {subject} was revoked"),
            "ask an administrator for a new invite",
        );
        let mut outlets = self.outlets.lock();
        for (name, outlet) in outlets.extract_if(.., |name, _| revoked.contains(&name.subject())) {
            self.roster.lock().leave(&name);
            _ = outlet.send(ToWorker::Dismissed(why.clone()));
        }
        Ok(())
    }

    /// Applies deadlines, and acts on what they or another coordinator have changed.
    pub fn sweep(&self) -> Result<()> {
        let mut last = self.last_sweep.lock();
        *last = Some(self.ledger.sweep(*last)?);
        self.changes.prune();
        self.tails.prune();
        self.stop_cancelled()?;
        self.dispatch()
    }

    /// Signals each change that this coordinator makes to the request.
    pub(crate) fn changes(&self, id: &RequestId) -> Topic<()> {
        self.changes.get(id)
    }

    /// The part of the attempt's log that has arrived here and is not stored yet.
    pub(crate) fn tail(&self, attempt: &AttemptId) -> Topic<Tail> {
        self.tails.get(attempt)
    }

    /// Some of the stored log from `offset` on; empty at its end.
    pub fn stored_log(&self, attempt: &AttemptId, offset: u64) -> Result<Vec<u8>> {
        self.read_log(attempt, offset, &mut Vec::new()).map(<[u8]>::to_vec)
    }

    /// As [`Hub::stored_log`], in a buffer that the caller can use again.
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

    fn stop_cancelled(&self) -> Result<()> {
        for (worker, attempt) in self.ledger.stopping()? {
            if let Some(outlet) = self.outlets.lock().get(&worker) {
                _ = outlet.send(ToWorker::Stop { attempt });
            }
        }
        Ok(())
    }
}
