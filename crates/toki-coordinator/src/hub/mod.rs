//! The coordinator's logic. Its methods block on the ledger, and speak to workers through channels.

mod link;
mod tail;
mod topics;

use std::{collections::BTreeMap, sync::Arc};

use parking_lot::Mutex;
use toki_blob::Objects;
use toki_ledger::{Admission, Dispatch, Idle, Ledger, SegmentBytes, Session};
use toki_model::{
    AttemptId, Code, Identity, Problem, Profile, RequestId, Result, Subject, Timestamp, Warm,
    WorkerName,
};
use toki_wire::{RetryOrder, Submission, ToWorker};
use tokio::sync::mpsc::UnboundedSender;

pub use self::link::Link;
use self::topics::Topics;
pub(crate) use self::{tail::Tail, topics::Topic};
use crate::store::Store;

pub struct Hub {
    ledger: Ledger,
    blobs: Store,
    /// Held across each dispatch, so that a request and a worker that arrive together always meet.
    roster: Mutex<Roster>,
    changes: Arc<Topics<RequestId, ()>>,
    tails: Topics<AttemptId, Tail>,
    last_sweep: Mutex<Option<Timestamp>>,
}

/// The workers that are connected to this coordinator. It dispatches to no others.
#[derive(Default)]
struct Roster(BTreeMap<WorkerName, Member>);

struct Member {
    session: Session,
    profile: Profile,
    outlet: UnboundedSender<ToWorker>,
    /// Its workspaces, while it wants work.
    ready: Option<Vec<Warm>>,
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
            changes,
            tails: Topics::default(),
            last_sweep: Mutex::default(),
        }
    }

    pub fn ledger(&self) -> &Ledger {
        &self.ledger
    }

    pub(crate) fn blobs(&self) -> &Store {
        &self.blobs
    }

    pub fn submit(&self, subject: &Subject, submission: &Submission) -> Result<Admission> {
        submission.request.admit()?;
        let mut roster = self.roster.lock();
        match self.ledger.admit(subject, submission, &roster.idle())? {
            Admission::Accepted(id, dispatch) => {
                tracing::debug!(step = "admitted", request = %id);
                dispatch.into_iter().for_each(|dispatch| roster.assign(*dispatch));
                Ok(Admission::Accepted(id, None))
            }
            missing @ Admission::SourceMissing(_) => Ok(missing),
        }
    }

    pub fn cancel(&self, by: &Identity, id: &RequestId) -> Result<()> {
        self.ledger.cancel(by, id)?;
        self.stop_cancelled()
    }

    pub fn retry(&self, by: &Identity, id: &RequestId, order: &RetryOrder) -> Result<RequestId> {
        let successor = self.ledger.retry(by, id, order)?;
        self.dispatch(&mut self.roster.lock())?;
        Ok(successor)
    }

    pub fn resume(&self, subject: &Subject) -> Result<()> {
        self.ledger.resume(subject)?;
        self.dispatch(&mut self.roster.lock())
    }

    pub fn revoke(&self, by: &Subject, subject: &Subject) -> Result<()> {
        let revoked = self.ledger.revoke(by, subject)?;
        let why = Problem::new(
            Code::CredentialRevoked,
            format!("the credential of {subject} was revoked"),
            "ask an administrator for a new invite",
        );
        let mut roster = self.roster.lock();
        for (_, member) in roster.0.extract_if(.., |name, _| revoked.contains(&name.subject())) {
            _ = member.outlet.send(ToWorker::Dismissed(why.clone()));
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
        self.dispatch(&mut self.roster.lock())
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
        let Some(segment) = self.ledger.log_segment(attempt, offset)? else {
            return Ok(Vec::new());
        };
        let mut bytes = match segment.bytes {
            SegmentBytes::Inline(bytes) => bytes,
            SegmentBytes::Blob(digest) => self.blobs.read(&digest)?,
        };
        bytes.drain(..(offset - segment.offsets.start) as usize);
        Ok(bytes)
    }

    fn stop_cancelled(&self) -> Result<()> {
        for (worker, attempt) in self.ledger.stopping()? {
            self.roster.lock().send(&worker, ToWorker::Stop { attempt });
        }
        Ok(())
    }

    fn dispatch(&self, roster: &mut Roster) -> Result<()> {
        while let Some(dispatch) = self.ledger.dispatch(&roster.idle())? {
            roster.assign(dispatch);
        }
        Ok(())
    }
}

impl Roster {
    fn idle(&self) -> Vec<Idle<'_>> {
        (self.0.values())
            .filter_map(|Member { session, profile, ready, .. }| {
                Some(Idle { session, profile, warm: ready.as_ref()? })
            })
            .collect()
    }

    fn assign(&mut self, Dispatch { session, assignment }: Dispatch) {
        tracing::debug!(step = "dispatched", request = %assignment.id, worker = %session.worker);
        self.set_ready(&session, None);
        self.send(&session.worker, ToWorker::Assign(Box::new(assignment)));
    }

    fn member(&mut self, session: &Session) -> Option<&mut Member> {
        self.0.get_mut(&session.worker).filter(|member| member.session == *session)
    }

    fn set_ready(&mut self, session: &Session, ready: Option<Vec<Warm>>) {
        if let Some(member) = self.member(session) {
            member.ready = ready;
        }
    }

    /// A message to a closed connection is lost, which the protocol allows.
    fn send(&self, worker: &WorkerName, message: ToWorker) {
        if let Some(member) = self.0.get(worker) {
            _ = member.outlet.send(message);
        }
    }
}
