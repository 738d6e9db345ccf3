//! The coordinator's side of one worker connection.

use std::sync::Arc;

use parking_lot::MutexGuard;
use toki_ledger::{Segment, SegmentBytes, Session};
use toki_model::{
    Digest, Fence, LeaseInstruction, Outcome, Rejection, Result, Secret, WarmWorkspace,
    WorkerIndex, WorkerProfile, millis,
};
use toki_wire::{Hello, INLINE_LIMIT, ToCoordinator, ToWorker};
use tokio::sync::mpsc::UnboundedSender;

use super::{Hub, Tail, Topic};

/// A tail this long is stored at once, which bounds memory and slows a worker to the disk's pace.
const SEGMENT_BYTES: u64 = 4 << 20;

/// After any error, close the connection: the worker reconnects and says again where it stands.
pub struct Link {
    hub: Arc<Hub>,
    session: Session,
    outlet: UnboundedSender<ToWorker>,
    /// The log that this connection may write, once the ledger has accepted its fence.
    log: Option<(Fence, Topic<Tail>)>,
    /// Whether its last attempt has just been settled, so that it cannot have missed another.
    is_clear: bool,
}

impl Link {
    pub fn open(
        hub: Arc<Hub>,
        token: &Secret,
        hello: Hello,
        outlet: UnboundedSender<ToWorker>,
    ) -> Result<Self> {
        let protocol = hello.protocols.negotiate("worker")?;
        let joining = hub.joining.lock();
        let session = hub.ledger.open_session(token, &hello)?;
        let machine = session.worker.subject();
        let known = hub.ledger.workspaces(&machine)?;
        tracing::info!(worker = %session.worker, platform = %hello.profile.platform, "worker connected");
        _ = outlet
            .send(ToWorker::Welcome { protocol, lease_ms: millis(hub.ledger.policy().lease) });
        let (mut outlets, mut roster) = (hub.outlets.lock(), hub.roster.lock());
        outlets.insert(session.worker.clone(), outlet.clone());
        roster.join(&session.worker, session.clone(), hello.profile);
        if roster.warm(&machine).is_empty() {
            roster.set_warm(&machine, known);
        }
        drop((outlets, roster, joining));
        Ok(Self { hub, session, outlet, log: None, is_clear: false })
    }

    /// Deals with the message if that cannot block, and otherwise gives it back for
    /// [`Link::receive`].
    pub(crate) fn receive_in_memory(&mut self, message: ToCoordinator) -> Option<ToCoordinator> {
        match message {
            ToCoordinator::Log { fence, offset, bytes }
                if self.unstored() + (bytes.len() as u64) < SEGMENT_BYTES =>
            {
                self.relay(&fence, offset, &bytes);
            }
            ToCoordinator::Ready { mut warm } if self.is_clear => {
                if self.is_news(&mut warm) {
                    return Some(ToCoordinator::Ready { warm });
                }
                self.stand_by(warm);
                self.hub.dispatch_soon();
            }
            message => return Some(message),
        }
        None
    }

    /// How many bytes [`Link::flush`] would store.
    pub(crate) fn unstored(&self) -> u64 {
        self.log.as_ref().map_or(0, |(_, tail)| {
            let tail = tail.borrow();
            tail.end() - tail.start()
        })
    }

    pub fn receive(&mut self, message: ToCoordinator) -> Result<()> {
        match message {
            ToCoordinator::Hello(_) => Ok(()),
            ToCoordinator::Describe(profile) => self.describe(profile),
            ToCoordinator::Ready { warm } => self.ready(warm),
            ToCoordinator::Renew { fence } => self.renew(fence),
            ToCoordinator::Begin { fence, serial, toolchain } => {
                self.begin(fence, serial, toolchain)
            }
            ToCoordinator::Confirm { grant } => self.confirm(grant),
            ToCoordinator::Log { fence, offset, bytes } => {
                self.relay(&fence, offset, &bytes);
                if self.unstored() >= SEGMENT_BYTES { self.flush() } else { Ok(()) }
            }
            ToCoordinator::Report { fence, outcome, log_length } => {
                self.conclude(fence, &outcome, log_length)
            }
            ToCoordinator::Goodbye => {
                self.set_ready(false);
                self.hub.ledger.close_session(&self.session)
            }
        }
    }

    /// Stores the log's tail, for followers on other coordinators and in case the worker dies.
    pub fn flush(&mut self) -> Result<()> {
        let Some((fence, tail)) = self.log.clone() else { return Ok(()) };
        let Some(segment) = self.segment(&tail)? else { return Ok(()) };
        match self.hub.ledger.observe(&self.session, &fence, &segment)? {
            Ok(length) => tail.send_modify(|tail| tail.stored_up_to(length)),
            Err(rejection) => self.reject(fence, rejection),
        }
        Ok(())
    }

    /// Notes that the connection has closed.
    pub fn close(mut self) -> Result<()> {
        tracing::info!(worker = %self.session.worker, "worker disconnected");
        let flushed = self.flush();
        flushed.and(self.hub.ledger.detach(&self.session))
    }

    /// The roster, unless another connection has taken this one's place in it.
    fn roster(&self) -> Option<MutexGuard<'_, WorkerIndex<Session>>> {
        let roster = self.hub.roster.lock();
        (roster.handle(&self.session.worker) == Some(&self.session)).then_some(roster)
    }

    fn set_ready(&self, is_ready: bool) {
        if let Some(mut roster) = self.roster() {
            roster.set_ready(&self.session.worker, is_ready);
        }
    }

    fn describe(&mut self, profile: WorkerProfile) -> Result<()> {
        self.hub.ledger.describe(&self.session, &profile)?;
        if let Some(mut roster) = self.roster() {
            roster.describe(&self.session.worker, profile);
        }
        self.hub.dispatch()
    }

    fn ready(&mut self, mut warm: Vec<WarmWorkspace>) -> Result<()> {
        if !self.is_clear
            && let Some(assignment) = self.hub.ledger.unbegun(&self.session)?
        {
            self.send(ToWorker::Assign(Box::new(assignment)));
            return Ok(());
        }
        if self.is_news(&mut warm) {
            self.hub.ledger.note_workspaces(&self.session.worker.subject(), &warm)?;
        }
        self.stand_by(warm);
        self.hub.dispatch()
    }

    /// Fills in what is known of these workspaces, and says whether the ledger has others.
    fn is_news(&self, warm: &mut [WarmWorkspace]) -> bool {
        let machine = self.session.worker.subject();
        self.roster().is_some_and(|roster| WarmWorkspace::recall(warm, roster.warm(&machine)))
    }

    fn stand_by(&mut self, warm: Vec<WarmWorkspace>) {
        self.is_clear = false;
        if let Some(mut roster) = self.roster() {
            roster.set_warm(&self.session.worker.subject(), warm);
            roster.set_ready(&self.session.worker, true);
        }
    }

    fn renew(&mut self, fence: Option<Fence>) -> Result<()> {
        match (self.hub.ledger.renew(&self.session, fence.as_ref())?, fence) {
            (Ok(LeaseInstruction::Stop), Some(fence)) => {
                self.send(ToWorker::Stop { attempt: fence.attempt })
            }
            (Err(rejection), Some(fence)) => self.reject(fence, rejection),
            _ => self.send(ToWorker::Heard),
        }
        Ok(())
    }

    fn begin(&mut self, fence: Fence, serial: u64, toolchain: Digest) -> Result<()> {
        tracing::debug!(step = "beginning", attempt = %fence.attempt);
        match self.hub.ledger.begin(&self.session, &fence, toolchain)? {
            Ok(LeaseInstruction::Proceed) => {
                tracing::debug!(step = "begun", attempt = %fence.attempt);
                self.log = Some((fence.clone(), self.hub.tail(&fence.attempt)));
                self.send(ToWorker::Begun { serial });
            }
            Ok(LeaseInstruction::Stop) => self.send(ToWorker::Stop { attempt: fence.attempt }),
            Err(rejection) => self.reject(fence, rejection),
        }
        Ok(())
    }

    fn confirm(&mut self, grant: Fence) -> Result<()> {
        match self.hub.ledger.confirm(&self.session, &grant)? {
            Ok((fence, order, stored)) => {
                tracing::debug!(step = "confirmed", attempt = %fence.attempt);
                let tail = self.hub.tail(&fence.attempt);
                tail.send_modify(|tail| tail.stored_up_to(stored));
                let log_offset = tail.borrow().end();
                self.log = Some((fence.clone(), tail));
                if order == LeaseInstruction::Stop {
                    self.send(ToWorker::Stop { attempt: grant.attempt });
                }
                self.send(ToWorker::Holds { fence, log_offset });
            }
            Err(rejection) => self.reject(grant, rejection),
        }
        Ok(())
    }

    fn relay(&self, fence: &Fence, offset: u64, bytes: &[u8]) {
        if let Some(tail) = self.tail_under(fence) {
            tail.send_modify(|tail| tail.extend(offset, bytes));
            tracing::trace!(step = "relayed");
        }
    }

    fn conclude(&mut self, fence: Fence, outcome: &Outcome, log_length: u64) -> Result<()> {
        let tail = self.tail_under(&fence);
        let received = tail.as_ref().map_or(0, |tail| tail.borrow().end());
        if received < log_length {
            self.send(match tail {
                Some(_) => ToWorker::Holds { fence, log_offset: received },
                None => ToWorker::Void { fence },
            });
            return Ok(());
        }
        let was_running = tail.is_some();
        if was_running {
            // A word of readiness may have crossed the assignment.
            self.set_ready(false);
        }
        let last = tail.map_or(Ok(None), |tail| self.segment(&tail))?;
        tracing::debug!(step = "publishing", attempt = %fence.attempt);
        let concluded = self.hub.ledger.conclude(&self.session, &fence, outcome, last.as_ref())?;
        tracing::debug!(step = "published", attempt = %fence.attempt);
        self.is_clear = was_running && concluded.is_ok();
        self.reject(fence, concluded.err().unwrap_or(Rejection::Settled));
        Ok(())
    }

    fn tail_under(&self, fence: &Fence) -> Option<Topic<Tail>> {
        self.log
            .as_ref()
            .filter(|(accepted, _)| accepted == fence)
            .map(|(_, tail)| Arc::clone(tail))
    }

    /// The tail, ready for the ledger.
    fn segment(&self, tail: &Topic<Tail>) -> Result<Option<Segment>> {
        let (offsets, bytes) = {
            let tail = tail.borrow();
            (tail.start()..tail.end(), tail.bytes())
        };
        let bytes = match bytes.len() {
            0 => return Ok(None),
            1..=INLINE_LIMIT => SegmentBytes::Inline(bytes.to_vec()),
            _ => SegmentBytes::Blob(self.hub.blobs.put(&bytes)?),
        };
        Ok(Some(Segment { offsets, bytes }))
    }

    /// Tells the worker that this fence is good for nothing more.
    fn reject(&mut self, fence: Fence, rejection: Rejection) {
        self.log.take_if(|(accepted, _)| *accepted == fence);
        self.send(match rejection {
            Rejection::Void => ToWorker::Void { fence },
            Rejection::Settled => ToWorker::Settled { attempt: fence.attempt },
        });
    }

    fn send(&self, message: ToWorker) {
        _ = self.outlet.send(message);
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        let mut outlets = self.hub.outlets.lock();
        if let Some(mut roster) = self.roster() {
            roster.leave(&self.session.worker);
            outlets.remove(&self.session.worker);
        }
    }
}
