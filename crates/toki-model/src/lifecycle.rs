//! The life of a request, as pure rules. The ledger locks a row, reads its clock, calls one of
//! these and writes the result, so "never twice" is decided here and nowhere else.
//!
//! Every rule is safe to repeat, because a commit that timed out may have happened.

use std::time::Duration;

use crate::{
    Attempt, AttemptId, AttemptState, Code, Epoch, Fence, Lease, LeaseId, Outcome, Problem,
    ProcessId, Result, Timestamp, WorkerName, text::words,
};

/// How many attempts in a row may be lost before they begin. It stops a request that crashes
/// workers while they prepare from touring the fleet for ever.
pub const MAX_FALSE_STARTS: u32 = 10;

words! {
    RequestState {
        Queued = "queued",
        Running = "running",
        /// There is a receipt.
        Completed = "completed",
        Refused = "refused",
        Cancelled = "cancelled",
        /// It never started in time.
        Expired = "expired",
        /// Toki's fault or the machine's, never the code's.
        Failed = "failed",
        /// It began, and its outcome is unknown.
        Indeterminate = "indeterminate",
    }
}

impl RequestState {
    pub fn is_active(self) -> bool {
        matches!(self, Self::Queued | Self::Running)
    }

    /// Whether only `retry` can still change it.
    pub fn is_final(self) -> bool {
        !self.is_active() && self != Self::Indeterminate
    }
}

/// All that changes about a request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lifecycle {
    pub state: RequestState,
    /// Why it is refused, cancelled, expired, failed or indeterminate.
    pub problem: Option<Problem>,
    pub epoch: Epoch,
    pub queue_deadline: Timestamp,
    pub false_starts: u32,
    pub retries: u32,
    /// The latest attempt. Earlier ones never change again.
    pub attempt: Option<Attempt>,
    /// The latest attempt's live lease.
    pub lease: Option<Lease>,
}

/// Why a worker's write was rejected.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rejection {
    /// The lease is void, but the attempt's outcome is still wanted: confirm it.
    Void,
    /// Nothing more is wanted from this attempt.
    Settled,
}

/// What a worker that holds a live lease should do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LeaseInstruction {
    Proceed,
    /// The request was cancelled.
    Stop,
}

/// The parts of a new lease that the rules cannot make up.
#[derive(Clone, Debug)]
pub struct LeaseTerms {
    pub id: LeaseId,
    pub holder: ProcessId,
    pub duration: Duration,
}

/// What a retry comes to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Retry {
    /// The request has moved on since the user looked, so nothing starts.
    Overtaken,
    Requeued,
    /// The request has exported its one payload, or may have, so the work needs a new request.
    Exported,
}

impl Lifecycle {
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

    /// Applies the deadlines that have passed. The ledger calls it before every other rule, and
    /// stores the result, so a lease once seen void stays void even if the clock goes back.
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

    /// Checks that `writer` holds the live lease. Every write for an attempt starts here.
    pub fn check(&self, fence: &Fence, writer: &ProcessId) -> Result<LeaseInstruction, Rejection> {
        let attempt = self
            .attempt
            .as_ref()
            .filter(|attempt| attempt.id == fence.attempt)
            .ok_or(Rejection::Settled)?;
        match &self.lease {
            Some(lease) if lease.is_owned(fence, writer) => Ok(self.order()),
            Some(_) => Err(Rejection::Void),
            None if attempt.state == AttemptState::Lost => Err(Rejection::Void),
            None => Err(Rejection::Settled),
        }
    }

    pub fn renew(
        &mut self,
        fence: &Fence,
        writer: &ProcessId,
        deadline: Timestamp,
    ) -> Result<LeaseInstruction, Rejection> {
        let order = self.check(fence, writer)?;
        if let Some(lease) = &mut self.lease {
            lease.deadline = deadline;
        }
        Ok(order)
    }

    /// Lets the command start. Once this has committed, Toki never starts it again by itself.
    pub fn begin(
        &mut self,
        fence: &Fence,
        writer: &ProcessId,
        now: Timestamp,
    ) -> Result<LeaseInstruction, Rejection> {
        let order = self.check(fence, writer)?;
        let attempt = self.attempt.as_mut().ok_or(Rejection::Settled)?;
        if order == LeaseInstruction::Proceed && attempt.state == AttemptState::Leased {
            attempt.state = AttemptState::Begun;
            attempt.began_at = Some(now);
        }
        // A lease that was issued to confirm an outcome never lets a command start.
        Ok(if attempt.state == AttemptState::Begun { order } else { LeaseInstruction::Stop })
    }

    /// Gives a worker that can show an attempt's grant a lease to report under: the live one if
    /// it is this process's own, else a new one under a new epoch. A void lease is never revived.
    pub fn confirm(
        &mut self,
        grant: &Fence,
        terms: LeaseTerms,
        now: Timestamp,
    ) -> Result<(Fence, LeaseInstruction), Rejection> {
        if self.attempt.as_ref().is_none_or(|attempt| attempt.grant() != *grant) {
            return Err(Rejection::Settled);
        }
        let order = self.order();
        if let Some(lease) = self.lease.as_mut().filter(|lease| lease.holder == terms.holder) {
            lease.deadline = now + terms.duration;
            return Ok((
                Fence {
                    attempt: grant.attempt.clone(),
                    lease: lease.id.clone(),
                    epoch: lease.epoch,
                },
                order,
            ));
        }
        self.orphan(now);
        let lost = self.attempt.as_ref().is_some_and(|attempt| attempt.state == AttemptState::Lost);
        if !lost {
            return Err(Rejection::Settled);
        }
        Ok((self.issue(grant.attempt.clone(), terms, now), order))
    }

    /// Ends the attempt with what its worker reports. The request is `completed` afterwards
    /// exactly when a receipt must be published in the same transaction.
    pub fn conclude(
        &mut self,
        fence: &Fence,
        writer: &ProcessId,
        outcome: &Outcome,
        now: Timestamp,
    ) -> Result<(), Rejection> {
        let order = self.check(fence, writer)?;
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
                    "a worker reported the result of a command that was never let begin",
                );
                (AttemptState::Failed, Some((RequestState::Failed, problem)))
            }
            Outcome::Finished(_) => (AttemptState::Finished, None),
            Outcome::Stopped | Outcome::Unknown if !began => {
                self.orphan(now);
                return Ok(());
            }
            Outcome::Stopped if order == LeaseInstruction::Stop => (AttemptState::Stopped, None),
            Outcome::Stopped | Outcome::Unknown => {
                let problem = self.indeterminate(Code::WorkerLost, "lost track of the command");
                (AttemptState::Unknown, Some((RequestState::Indeterminate, problem)))
            }
        };
        self.release(state, now);
        match ending {
            _ if order == LeaseInstruction::Stop => {}
            Some((state, problem)) => self.end(state, problem),
            None => (self.state, self.problem) = (RequestState::Completed, None),
        }
        Ok(())
    }

    /// Voids the live lease at once, because its holder has gone or was replaced.
    pub fn orphan(&mut self, now: Timestamp) {
        self.revoke_lease(Code::WorkerLost, "was restarted or removed", now);
    }

    /// Cancels the request unless it has a final state already. A live lease stays, so that the
    /// worker can send the end of the log and say when the processes are gone.
    pub fn cancel(&mut self, why: Problem) {
        if !self.state.is_final() {
            let code = if self.was_restored() { Code::LedgerRestored } else { why.code };
            self.end(RequestState::Cancelled, Problem { code, ..why });
            self.stop_awaiting();
        }
    }

    /// Ends a queued request that no worker could ever take.
    pub fn refuse(&mut self, why: Problem) {
        if self.state == RequestState::Queued {
            self.end(RequestState::Refused, why);
        }
    }

    /// The user's choice to run again what they saw as `seen`, whose latest attempt was `replaces`.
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

    /// Whether a follower has seen all that there is to see. A lost attempt's worker gets
    /// `patience` to come back and confirm.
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

    fn order(&self) -> LeaseInstruction {
        if self.state == RequestState::Cancelled {
            LeaseInstruction::Stop
        } else {
            LeaseInstruction::Proceed
        }
    }

    fn issue(&mut self, attempt: AttemptId, terms: LeaseTerms, now: Timestamp) -> Fence {
        self.epoch = self.epoch.next();
        let LeaseTerms { id, holder, duration } = terms;
        self.lease =
            Some(Lease { id: id.clone(), epoch: self.epoch, holder, deadline: now + duration });
        Fence { attempt, lease: id, epoch: self.epoch }
    }

    fn release(&mut self, state: AttemptState, now: Timestamp) {
        self.lease = None;
        if let Some(attempt) = &mut self.attempt {
            (attempt.state, attempt.ended_at) = (state, Some(now));
        }
    }

    /// The only automatic way back into the queue, open only to an attempt that never began.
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

    /// Takes from a lost attempt that holds no lease the right to confirm its outcome.
    fn stop_awaiting(&mut self) {
        if let (Some(attempt), None) = (&mut self.attempt, &self.lease)
            && attempt.state == AttemptState::Lost
        {
            attempt.state = AttemptState::Unknown;
        }
    }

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

mod restore;
#[cfg(test)]
mod tests;
