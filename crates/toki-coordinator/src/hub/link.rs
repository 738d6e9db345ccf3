//! The coordinator's side of one worker connection.
//!
//! A log's *tail* is the part that has arrived but is still only in memory. A *follower* is a
//! client that streams the log.

use std::sync::Arc;

use parking_lot::MutexGuard;
use toki_ledger::{LogSegment, SegmentBytes, Session};
use toki_model::{
    Digest, Fence, FullProfile, LeaseInstruction, Outcome, Rejection, Result, Secret,
    WarmWorkspace, WorkerIndex, millis,
};
use toki_wire::{Hello, INLINE_LIMIT, ToCoordinator, ToWorker};
use tokio::sync::mpsc::UnboundedSender;

use super::{Hub, tail::Tail, topics::Topic};

/// The size at which a log's tail is stored at once. It bounds memory, and slows a worker to the
/// speed of storage.
const SEGMENT_BYTES: u64 = 4 << 20;

/// The coordinator's protocol state for one worker connection. It owns no socket.
///
/// After any error, close the connection: the worker reconnects and reports its state again.
pub struct Link {
    hub: Arc<Hub>,
    session: Session,
    sender: UnboundedSender<ToWorker>,
    /// The fence and tail of the log that this connection may write, once the ledger has accepted
    /// that fence.
    log: Option<(Fence, Topic<Tail>)>,
    /// Whether the ledger has accepted the outcome of the worker's attempt, and the worker has not
    /// been marked idle since. It then cannot have missed an assignment, so its next `Ready` needs
    /// no ledger query for one.
    just_settled: bool,
}

impl Link {
    /// Opens a session for the worker that sent `hello`, and welcomes it. Messages for the worker
    /// go to `sender`.
    pub fn open(
        hub: Arc<Hub>,
        token: &Secret,
        hello: Hello,
        sender: UnboundedSender<ToWorker>,
    ) -> Result<Self> {
        let protocol = hello.protocols.negotiate("worker")?;
        let joining = hub.joining.lock();
        let session = hub.ledger.open_session(token, &hello)?;
        let machine = session.worker.subject();
        let known = hub.ledger.workspaces(&machine)?;
        tracing::info!(worker = %session.worker, platform = %hello.profile.platform, "worker connected");
        _ = sender.send(ToWorker::Welcome {
            protocol,
            lease_ms: millis(hub.ledger.policy().lease),
            seeds: hub.ledger.seed_terms(),
        });
        let (mut senders, mut workers) = (hub.senders.lock(), hub.workers.lock());
        senders.insert(session.worker.clone(), sender.clone());
        workers.join(&session.worker, session.clone(), hello.profile);
        if workers.warm(&machine).is_empty() {
            workers.set_warm(&machine, known);
        }
        drop((senders, workers, joining));
        Ok(Self { hub, session, sender, log: None, just_settled: false })
    }

    /// Handles the message if that needs no blocking. Otherwise returns it, to be passed to
    /// [`Link::receive`].
    pub(crate) fn receive_in_memory(&mut self, message: ToCoordinator) -> Option<ToCoordinator> {
        match message {
            ToCoordinator::Log { fence, offset, bytes }
                if self.unstored_bytes() + (bytes.len() as u64) < SEGMENT_BYTES =>
            {
                self.buffer_log(&fence, offset, &bytes);
            }
            ToCoordinator::Ready { mut warm } if self.just_settled => {
                if self.workspaces_changed(&mut warm) {
                    return Some(ToCoordinator::Ready { warm });
                }
                self.become_idle(warm);
                self.hub.dispatch_soon();
            }
            message => return Some(message),
        }
        None
    }

    /// Returns the number of bytes that [`Link::flush`] would store.
    pub(crate) fn unstored_bytes(&self) -> u64 {
        self.log.as_ref().map_or(0, |(_, tail)| {
            let tail = tail.borrow();
            tail.end() - tail.start()
        })
    }

    /// Handles one message from the worker. It may block on the ledger.
    pub fn receive(&mut self, message: ToCoordinator) -> Result<()> {
        match message {
            ToCoordinator::Hello(_) => Ok(()),
            ToCoordinator::Describe(profile) => self.set_profile(*profile),
            ToCoordinator::Ready { warm } => self.handle_ready(warm),
            ToCoordinator::Renew { fence } => self.renew(fence),
            ToCoordinator::Begin { fence, serial, toolchain } => {
                self.begin(fence, serial, toolchain)
            }
            ToCoordinator::Confirm { grant } => self.confirm(grant),
            ToCoordinator::Log { fence, offset, bytes } => {
                self.buffer_log(&fence, offset, &bytes);
                if self.unstored_bytes() >= SEGMENT_BYTES { self.flush() } else { Ok(()) }
            }
            ToCoordinator::Report { fence, outcome, log_length } => {
                self.conclude(fence, &outcome, log_length)
            }
            ToCoordinator::Workspaces { call, answer } => {
                self.hub.ledger.answer_workspace_call(&self.session, call, &answer)
            }
            ToCoordinator::Goodbye => {
                self.set_idle(false);
                self.hub.ledger.close_session(&self.session)
            }
        }
    }

    /// Stores the log's tail, for followers on other coordinators and in case the worker dies.
    pub fn flush(&mut self) -> Result<()> {
        let Some((fence, tail)) = self.log.clone() else { return Ok(()) };
        let Some(segment) = self.tail_to_segment(&tail)? else { return Ok(()) };
        match self.hub.ledger.append_log(&self.session, &fence, &segment)? {
            Ok(length) => tail.send_modify(|tail| tail.stored_up_to(length)),
            Err(rejection) => self.reject(fence, rejection),
        }
        Ok(())
    }

    /// Stores the log's tail, and records that the connection has closed.
    pub fn close(mut self) -> Result<()> {
        tracing::info!(worker = %self.session.worker, "worker disconnected");
        let flushed = self.flush();
        flushed.and(self.hub.ledger.record_disconnect(&self.session))
    }

    /// Locks the worker index, unless a newer connection has replaced this one in it.
    fn workers(&self) -> Option<MutexGuard<'_, WorkerIndex<Session>>> {
        let workers = self.hub.workers.lock();
        (workers.handle(&self.session.worker) == Some(&self.session)).then_some(workers)
    }

    fn set_idle(&self, is_idle: bool) {
        if let Some(mut workers) = self.workers() {
            workers.set_idle(&self.session.worker, is_idle);
        }
    }

    fn set_profile(&mut self, profile: FullProfile) -> Result<()> {
        self.hub.ledger.update_profile(&self.session, &profile)?;
        if let Some(mut workers) = self.workers() {
            workers.set_profile(&self.session.worker, profile);
        }
        self.hub.dispatch()
    }

    /// Sends the worker an assignment that it missed, or else marks it idle and dispatches.
    fn handle_ready(&mut self, mut warm: Vec<WarmWorkspace>) -> Result<()> {
        if !self.just_settled
            && let Some(assignment) = self.hub.ledger.pending_assignment(&self.session)?
        {
            self.send(ToWorker::Assign(Box::new(assignment)));
            return Ok(());
        }
        if self.workspaces_changed(&mut warm) {
            self.hub.ledger.set_workspaces(&self.session.worker.subject(), &warm)?;
        }
        self.become_idle(warm);
        self.hub.dispatch()
    }

    /// Returns whether the reported workspaces differ from those in the worker index. It also
    /// copies the index's commit and checkout into each one that the index already has.
    fn workspaces_changed(&self, warm: &mut [WarmWorkspace]) -> bool {
        let machine = self.session.worker.subject();
        self.workers()
            .is_some_and(|workers| WarmWorkspace::merge_known(warm, workers.warm(&machine)))
    }

    /// Marks the worker as idle, with these warm workspaces.
    fn become_idle(&mut self, warm: Vec<WarmWorkspace>) {
        self.just_settled = false;
        if let Some(mut workers) = self.workers() {
            workers.set_warm(&self.session.worker.subject(), warm);
            workers.set_idle(&self.session.worker, true);
        }
    }

    /// Renews the worker's lease, if it has one, and tells it if it must stop.
    fn renew(&mut self, fence: Option<Fence>) -> Result<()> {
        match (self.hub.ledger.renew(&self.session, fence.as_ref())?, fence) {
            (Ok(LeaseInstruction::Stop), Some(fence)) => {
                self.send(ToWorker::Stop { attempt: fence.attempt })
            }
            (Err(rejection), Some(fence)) => self.reject(fence, rejection),
            _ => self.send(ToWorker::Acknowledged),
        }
        Ok(())
    }

    /// Asks the ledger to let the command start, and sends the worker the answer.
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

    /// Resumes an attempt after a reconnection or a void lease: sends the worker a valid lease and
    /// the offset from which to send its log. `grant` is the fence of the original assignment.
    fn confirm(&mut self, grant: Fence) -> Result<()> {
        match self.hub.ledger.confirm(&self.session, &grant)? {
            Ok((fence, instruction, stored)) => {
                tracing::debug!(step = "confirmed", attempt = %fence.attempt);
                let tail = self.hub.tail(&fence.attempt);
                tail.send_modify(|tail| tail.stored_up_to(stored));
                let log_offset = tail.borrow().end();
                self.log = Some((fence.clone(), tail));
                if instruction == LeaseInstruction::Stop {
                    self.send(ToWorker::Stop { attempt: grant.attempt });
                }
                self.send(ToWorker::Leased { fence, log_offset });
            }
            Err(rejection) => self.reject(grant, rejection),
        }
        Ok(())
    }

    /// Adds log bytes to the in-memory tail, where followers read them. Bytes under any other fence
    /// are ignored.
    fn buffer_log(&self, fence: &Fence, offset: u64, bytes: &[u8]) {
        if let Some(tail) = self.tail_for(fence) {
            tail.send_modify(|tail| tail.extend(offset, bytes));
            tracing::trace!(step = "relayed");
        }
    }

    /// Publishes the worker's outcome or, if some of the log is missing, asks for that first.
    fn conclude(&mut self, fence: Fence, outcome: &Outcome, log_length: u64) -> Result<()> {
        let tail = self.tail_for(&fence);
        let received = tail.as_ref().map_or(0, |tail| tail.borrow().end());
        if received < log_length {
            self.send(match tail {
                Some(_) => ToWorker::Leased { fence, log_offset: received },
                None => ToWorker::Void { fence },
            });
            return Ok(());
        }
        let was_running = tail.is_some();
        if was_running {
            // A `Ready` message may have crossed the assignment in flight.
            self.set_idle(false);
        }
        let last = tail.map_or(Ok(None), |tail| self.tail_to_segment(&tail))?;
        tracing::debug!(step = "publishing", attempt = %fence.attempt);
        let concluded = self.hub.ledger.conclude(&self.session, &fence, outcome, last.as_ref())?;
        tracing::debug!(step = "published", attempt = %fence.attempt);
        self.just_settled = was_running && concluded.is_ok();
        self.reject(fence, concluded.err().unwrap_or(Rejection::Settled));
        Ok(())
    }

    /// Returns the log's tail, if `fence` is the one that this connection writes under.
    fn tail_for(&self, fence: &Fence) -> Option<Topic<Tail>> {
        self.log
            .as_ref()
            .filter(|(accepted, _)| accepted == fence)
            .map(|(_, tail)| Arc::clone(tail))
    }

    /// Turns the tail into a segment for the ledger, storing it as a blob if it is large. Returns
    /// `None` if the tail is empty.
    fn tail_to_segment(&self, tail: &Topic<Tail>) -> Result<Option<LogSegment>> {
        let (offsets, bytes) = {
            let tail = tail.borrow();
            (tail.start()..tail.end(), tail.bytes())
        };
        let bytes = match bytes.len() {
            0 => return Ok(None),
            1..=INLINE_LIMIT => SegmentBytes::Inline(bytes.to_vec()),
            _ => SegmentBytes::Blob(self.hub.blobs.put(&bytes)?),
        };
        Ok(Some(LogSegment { offsets, bytes }))
    }

    /// Tells the worker that this fence is no longer valid: either the lease is void and it must
    /// ask for another, or the attempt is settled. An accepted report is also answered this way.
    fn reject(&mut self, fence: Fence, rejection: Rejection) {
        self.log.take_if(|(accepted, _)| *accepted == fence);
        self.send(match rejection {
            Rejection::Void => ToWorker::Void { fence },
            Rejection::Settled => ToWorker::Settled { attempt: fence.attempt },
        });
    }

    fn send(&self, message: ToWorker) {
        _ = self.sender.send(message);
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        let mut senders = self.hub.senders.lock();
        if let Some(mut workers) = self.workers() {
            workers.leave(&self.session.worker);
            senders.remove(&self.session.worker);
        }
    }
}
