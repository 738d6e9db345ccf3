//! The state machine of a request, as pure functions. The ledger locks a row, reads its clock,
//! calls one of them and writes the result, so the rule that a command never starts twice is
//! enforced here and nowhere else.
//!
//! Every transition is safe to repeat, because a commit that timed out may have succeeded.

use std::time::Duration;

use crate::{
    Attempt, AttemptId, AttemptState, Code, Epoch, Fence, Lease, LeaseId, Outcome, Problem,
    ProcessId, RequestState, Result, Timestamp, WorkerName,
};

/// How many attempts in a row may be lost before their command begins. Without a limit, a request
/// that crashes workers while they prepare would crash one after another for ever.
pub const MAX_FALSE_STARTS: u32 = 10;

/// The mutable part of a request: its state, its latest attempt and its lease.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lifecycle {
    /// The request's current state.
    pub state: RequestState,
    /// Why it is refused, cancelled, expired, failed or indeterminate.
    pub problem: Option<Problem>,
    /// The latest epoch. It rises with each lease and each retry.
    pub epoch: Epoch,
    /// When the request expires if it is still queued.
    pub queue_deadline: Timestamp,
    /// How many attempts were lost before they began, since the submission or the last retry.
    pub false_starts: u32,
    /// How many times a user has put the request back in the queue.
    pub retries: u32,
    /// The latest attempt. Earlier ones never change again.
    pub attempt: Option<Attempt>,
    /// The latest attempt's lease, while it is valid.
    pub lease: Option<Lease>,
}

/// Why a worker's write was rejected.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rejection {
    /// The lease is void, but the attempt's outcome is still wanted. The worker should ask for a
    /// new lease with [`Lifecycle::confirm`].
    Void,
    /// Nothing more is wanted from this attempt.
    Settled,
}

/// The instruction for a worker that holds a valid lease.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LeaseInstruction {
    /// Start the command, or let it continue.
    Proceed,
    /// Do not start the command, or kill it: usually because the request was cancelled.
    Stop,
}

/// The caller's inputs for a new lease.
#[derive(Clone, Debug)]
pub struct LeaseTerms {
    /// A new random id.
    pub id: LeaseId,
    /// The worker process that will hold the lease.
    pub holder: ProcessId,
    /// How long the lease lasts unless it is renewed.
    pub duration: Duration,
}

/// The result of [`Lifecycle::retry`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Retry {
    /// The request has changed since the user saw it, so nothing starts.
    Overtaken,
    /// The request is back in the queue.
    Requeued,
    /// The request has exported its one payload, or may have, so the work needs a new request.
    Exported,
}

impl Lifecycle {
    /// Returns the lifecycle of a newly admitted request.
    pub fn queued(queue_deadline: Timestamp) -> Self {
        Self {
            state: RequestState::Queued,
            problem: None,
            epoch: Epoch::default(),
            queue_deadline,
            false_starts: 0,
            retries: 0,
            attempt: None,
            lease: None,
        }
    }

    /// Expires the lease or the queued request if its deadline has passed.
    ///
    /// The ledger calls this before every other transition and stores the result, so an expired
    /// lease stays void even if the clock goes back.
    pub fn catch_up(&mut self, now: Timestamp) {
        if self.lease.as_ref().is_some_and(|lease| lease.has_expired(now)) {
            self.revoke_lease(Code::LeaseExpired, "stopped renewing its lease", now);
        }
        if self.state == RequestState::Queued && now >= self.queue_deadline {
            let hint = "see `toki workers`, or wait longer with --queue-timeout";
            self.end(
                RequestState::Expired,
                Problem::new(Code::QueueTimeout, "no worker began the request in time", hint),
            );
        }
    }

    /// Starts a new attempt under a new lease and a higher epoch, if the request is queued.
    pub fn dispatch(
        &mut self,
        id: AttemptId,
        worker: WorkerName,
        terms: LeaseTerms,
        now: Timestamp,
    ) -> Option<Fence> {
        if self.state != RequestState::Queued {
            return None;
        }
        let fence = self.issue(id, terms, now);
        self.state = RequestState::Running;
        self.attempt = Some(Attempt {
            id: fence.attempt.clone(),
            worker,
            lease: fence.lease.clone(),
            epoch: fence.epoch,
            state: AttemptState::Leased,
            dispatched_at: now,
            began_at: None,
            ended_at: None,
        });
        Some(fence)
    }

    /// Checks that `writer` holds the current lease. Every write for an attempt starts with this.
    pub fn check(&self, fence: &Fence, writer: &ProcessId) -> Result<LeaseInstruction, Rejection> {
        let attempt = self
            .attempt
            .as_ref()
            .filter(|attempt| attempt.id == fence.attempt)
            .ok_or(Rejection::Settled)?;
        match &self.lease {
            Some(lease) if lease.is_owned(fence, writer) => Ok(self.instruction()),
            Some(_) => Err(Rejection::Void),
            None if attempt.state == AttemptState::Lost => Err(Rejection::Void),
            None => Err(Rejection::Settled),
        }
    }

    /// Extends the lease to `deadline`, if `writer` holds it.
    pub fn renew(
        &mut self,
        fence: &Fence,
        writer: &ProcessId,
        deadline: Timestamp,
    ) -> Result<LeaseInstruction, Rejection> {
        let instruction = self.check(fence, writer)?;
        if let Some(lease) = &mut self.lease {
            lease.deadline = deadline;
        }
        Ok(instruction)
    }

    /// Permits the command to start. Once this has committed, only a user's retry starts it again.
    pub fn begin(
        &mut self,
        fence: &Fence,
        writer: &ProcessId,
        now: Timestamp,
    ) -> Result<LeaseInstruction, Rejection> {
        let instruction = self.check(fence, writer)?;
        let attempt = self.attempt.as_mut().ok_or(Rejection::Settled)?;
        if instruction == LeaseInstruction::Proceed && attempt.state == AttemptState::Leased {
            attempt.state = AttemptState::Begun;
            attempt.began_at = Some(now);
        }
        // A lease that was issued to confirm an outcome never lets a command start.
        Ok(if attempt.state == AttemptState::Begun { instruction } else { LeaseInstruction::Stop })
    }

    /// Gives a worker a lease under which to report on the attempt that was dispatched with `grant`.
    ///
    /// That is the current lease if this process holds it, and otherwise a new one with a higher
    /// epoch. A void lease never becomes valid again.
    pub fn confirm(
        &mut self,
        grant: &Fence,
        terms: LeaseTerms,
        now: Timestamp,
    ) -> Result<(Fence, LeaseInstruction), Rejection> {
        if self.attempt.as_ref().is_none_or(|attempt| attempt.grant() != *grant) {
            return Err(Rejection::Settled);
        }
        let instruction = self.instruction();
        if let Some(lease) = self.lease.as_mut().filter(|lease| lease.holder == terms.holder) {
            lease.deadline = now + terms.duration;
            return Ok((
                Fence {
                    attempt: grant.attempt.clone(),
                    lease: lease.id.clone(),
                    epoch: lease.epoch,
                },
                instruction,
            ));
        }
        self.orphan(now);
        let lost = self.attempt.as_ref().is_some_and(|attempt| attempt.state == AttemptState::Lost);
        if !lost {
            return Err(Rejection::Settled);
        }
        Ok((self.issue(grant.attempt.clone(), terms, now), instruction))
    }

    /// Ends the attempt with the outcome that its worker reports. If the request is `completed`
    /// afterwards, and only then, the caller must publish a receipt in the same transaction.
    pub fn conclude(
        &mut self,
        fence: &Fence,
        writer: &ProcessId,
        outcome: &Outcome,
        now: Timestamp,
    ) -> Result<(), Rejection> {
        let instruction = self.check(fence, writer)?;
        let began = self.attempt.as_ref().is_some_and(|attempt| attempt.began_at.is_some());
        let (state, ending) = match outcome {
            Outcome::Refused(problem) => {
                (AttemptState::Failed, Some((RequestState::Refused, problem.clone())))
            }
            Outcome::Failed(problem) => {
                (AttemptState::Failed, Some((RequestState::Failed, problem.clone())))
            }
            Outcome::Finished(_) if !began => {
                let problem = Problem::internal(
                    "a worker reported the result of a command that was never permitted to begin",
                );
                (AttemptState::Failed, Some((RequestState::Failed, problem)))
            }
            Outcome::Finished(_) => (AttemptState::Finished, None),
            Outcome::Stopped | Outcome::Unknown if !began => {
                self.orphan(now);
                return Ok(());
            }
            Outcome::Stopped if instruction == LeaseInstruction::Stop => {
                (AttemptState::Stopped, None)
            }
            Outcome::Stopped | Outcome::Unknown => {
                let problem = self.indeterminate(Code::WorkerLost, "lost track of the command");
                (AttemptState::Unknown, Some((RequestState::Indeterminate, problem)))
            }
        };
        self.release(state, now);
        match ending {
            _ if instruction == LeaseInstruction::Stop => {}
            Some((state, problem)) => self.end(state, problem),
            None => (self.state, self.problem) = (RequestState::Completed, None),
        }
        Ok(())
    }

    /// Voids the current lease at once, because its holder has gone or was replaced.
    pub fn orphan(&mut self, now: Timestamp) {
        self.revoke_lease(Code::WorkerLost, "was restarted or removed", now);
    }

    /// Cancels the request unless its state is final. A current lease stays valid, so that the
    /// worker can send the end of the log and report when the processes are gone.
    pub fn cancel(&mut self, why: Problem) {
        if !self.state.is_final() {
            let code = if self.was_restored() { Code::LedgerRestored } else { why.code };
            self.end(RequestState::Cancelled, Problem { code, ..why });
            self.stop_awaiting();
        }
    }

    /// Refuses a queued request that no worker could ever take.
    pub fn refuse(&mut self, why: Problem) {
        if self.state == RequestState::Queued {
            self.end(RequestState::Refused, why);
        }
    }

    /// Runs the request again at a user's command. `seen` and `replaces` are the state and the latest
    /// attempt that the user saw, and `exported` is whether the request has a payload.
    pub fn retry(
        &mut self,
        (seen, replaces): (RequestState, Option<&AttemptId>),
        exported: bool,
        queue_timeout: Duration,
        now: Timestamp,
    ) -> Result<Retry> {
        if seen.is_active() && self.retries == 0 {
            let hint = "wait for it with `toki wait`, or cancel it first";
            return Err(Problem::new(
                Code::StillActive,
                format!("the request is still {seen}"),
                hint,
            ));
        }
        if seen.is_active()
            || seen != self.state
            || replaces != self.attempt.as_ref().map(|attempt| &attempt.id)
        {
            return Ok(Retry::Overtaken);
        }
        if exported || self.was_restored() {
            return Ok(Retry::Exported);
        }
        self.orphan(now);
        self.stop_awaiting();
        *self = Self {
            epoch: self.epoch.next(),
            retries: self.retries + 1,
            attempt: self.attempt.take(),
            ..Self::queued(now + queue_timeout)
        };
        Ok(Retry::Requeued)
    }

    /// Returns whether a follower has nothing more to wait for. After an attempt is lost, that
    /// includes waiting `patience` for its worker to reconnect and report.
    pub fn is_settled(&self, patience: Duration, now: Timestamp) -> bool {
        let awaited = |attempt: &Attempt| {
            self.state == RequestState::Indeterminate
                && attempt.state == AttemptState::Lost
                && attempt.ended_at.is_some_and(|lost| now < lost + patience)
        };
        !self.state.is_active()
            && self.lease.is_none()
            && !self.attempt.as_ref().is_some_and(awaited)
    }

    fn instruction(&self) -> LeaseInstruction {
        if self.state == RequestState::Cancelled {
            LeaseInstruction::Stop
        } else {
            LeaseInstruction::Proceed
        }
    }

    /// Issues a lease with the next epoch.
    fn issue(&mut self, attempt: AttemptId, terms: LeaseTerms, now: Timestamp) -> Fence {
        self.epoch = self.epoch.next();
        let LeaseTerms { id, holder, duration } = terms;
        self.lease =
            Some(Lease { id: id.clone(), epoch: self.epoch, holder, deadline: now + duration });
        Fence { attempt, lease: id, epoch: self.epoch }
    }

    /// Drops the lease, and ends the attempt in `state`.
    fn release(&mut self, state: AttemptState, now: Timestamp) {
        self.lease = None;
        if let Some(attempt) = &mut self.attempt {
            (attempt.state, attempt.ended_at) = (state, Some(now));
        }
    }

    /// Voids the lease. The request is queued again if its command never began, and is indeterminate
    /// otherwise. Nothing else requeues a request automatically.
    fn revoke_lease(&mut self, code: Code, what_the_worker_did: &str, now: Timestamp) {
        let (Some(attempt), Some(_)) = (&self.attempt, &self.lease) else { return };
        let began = attempt.began_at.is_some();
        self.release(if began { AttemptState::Lost } else { AttemptState::Abandoned }, now);
        if self.state == RequestState::Cancelled {
            self.stop_awaiting();
        }
        if self.state != RequestState::Running {
            return;
        }
        if began {
            return self
                .end(RequestState::Indeterminate, self.indeterminate(code, what_the_worker_did));
        }
        self.false_starts += 1;
        self.state = RequestState::Queued;
        if self.false_starts >= MAX_FALSE_STARTS {
            let message = format!("{MAX_FALSE_STARTS} attempts were lost before they began");
            let hint = "look at the workers' logs, then `toki retry`";
            self.end(RequestState::Failed, Problem::new(Code::AttemptsExhausted, message, hint));
        }
    }

    /// Marks a lost attempt that holds no lease as unknown, so that its worker cannot report on it.
    fn stop_awaiting(&mut self) {
        if let (Some(attempt), None) = (&mut self.attempt, &self.lease)
            && attempt.state == AttemptState::Lost
        {
            attempt.state = AttemptState::Unknown;
        }
    }

    /// Returns the problem that explains an indeterminate request.
    fn indeterminate(&self, code: Code, what_the_worker_did: &str) -> Problem {
        let worker = self.attempt.as_ref().map_or("", |attempt| attempt.worker.as_str());
        Problem::new(
            code,
            format!(
                "the command began and its outcome is unknown: worker {worker} {what_the_worker_did}"
            ),
            "`toki retry` runs it again; Toki never does so by itself",
        )
    }

    fn end(&mut self, state: RequestState, why: Problem) {
        (self.state, self.problem) = (state, Some(why));
    }
}

mod group;
mod restore;
#[cfg(test)]
mod tests;
