//! The writes that a worker makes during an attempt: renew, begin, confirm, append and conclude.
//!
//! Each checks the lease's holder and its deadline together, while the request's row is locked.

use toki_model::{
    AttemptId, Code, Digest, Fence, LeaseInstruction, Lifecycle, Outcome, Rejection, RequestId,
    RequestState, Result, Timestamp,
};

use crate::{
    Ledger, LogSegment, Session, dispatch, lifecycle, logs, packs, publication,
    requests::StoredRequest, sessions, sql::Transaction, sweep,
};

/// The result of a write that requires a valid fence.
///
/// The outer error is a failure of the ledger or of the session. The inner one rejects the fence;
/// the transaction still commits, because it may have expired the lease.
pub type Fenced<T> = Result<Result<T, Rejection>>;

impl Ledger {
    /// Extends the worker's session and, if `fence` is given, its lease.
    pub fn renew(&self, session: &Session, fence: Option<&Fence>) -> Fenced<LeaseInstruction> {
        self.write(|tx| {
            sessions::extend(tx, session, self.policy.lease)?;
            let Some(fence) = fence else { return Ok(Ok(LeaseInstruction::Proceed)) };
            update_lifecycle(tx, &fence.attempt, |lifecycle, now| {
                lifecycle.renew(fence, &session.holder, now + self.policy.lease)
            })
        })
    }

    /// Records that the attempt's command is about to start with this toolchain. Once this has
    /// committed with [`LeaseInstruction::Proceed`], the command may have run.
    pub fn begin(
        &self,
        session: &Session,
        fence: &Fence,
        toolchain: Digest,
    ) -> Fenced<LeaseInstruction> {
        self.write(|tx| {
            let Some(id) = request_of(tx, &fence.attempt)? else {
                return Ok(Err(Rejection::Settled));
            };
            let instruction = lifecycle::update(tx, &id, |lifecycle, now| {
                lifecycle.begin(fence, &session.holder, now)
            })?;
            if instruction == Ok(LeaseInstruction::Proceed) {
                // The dispatch could pin the toolchain only if the worker had already measured it.
                dispatch::pin_toolchain(tx, &id, toolchain)?;
            }
            Ok(instruction)
        })
    }

    /// Lets a reconnected worker resume the attempt that `grant` was issued for. Returns the fence
    /// to use from here on, whether to go on or stop, and the length of the stored log.
    pub fn confirm(
        &self,
        session: &Session,
        grant: &Fence,
    ) -> Fenced<(Fence, LeaseInstruction, u64)> {
        self.write(|tx| {
            sessions::extend(tx, session, self.policy.lease)?;
            let sql = "SELECT request FROM attempts WHERE id = $1 AND worker = $2";
            let Some(id) = tx.first::<RequestId>(sql, &[&grant.attempt, &session.worker])? else {
                return Ok(Err(Rejection::Settled));
            };
            let terms = self.terms(tx, session);
            if lifecycle::leased_to(tx, &session.worker)?.is_some_and(|other| other != id) {
                let is_confirmable = lifecycle::update(tx, &id, |lifecycle, now| {
                    lifecycle.clone().confirm(grant, terms.clone(), now).is_ok()
                })?;
                // A worker keeps an attempt until it is settled, so it cannot have begun the other
                // one, whose lease can be taken back.
                if is_confirmable {
                    lifecycle::void_lease_of(tx, &session.worker)?;
                }
            }
            let confirmed =
                lifecycle::update(tx, &id, |lifecycle, now| lifecycle.confirm(grant, terms, now))?;
            let log_length = logs::length(tx, &grant.attempt)?;
            Ok(confirmed.map(|(fence, instruction)| (fence, instruction, log_length)))
        })
    }

    /// Appends `segment` to the attempt's log, and returns the log's stored length.
    pub fn append_log(
        &self,
        session: &Session,
        fence: &Fence,
        segment: &LogSegment,
    ) -> Fenced<u64> {
        self.write(|tx| {
            match update_lifecycle(tx, &fence.attempt, |lifecycle, _| {
                lifecycle.check(fence, &session.holder)
            })? {
                Ok(_) => logs::append(tx, &fence.attempt, segment).map(Ok),
                Err(rejection) => Ok(Err(rejection)),
            }
        })
    }

    /// Ends the attempt with `outcome`. The last segment of its log, the receipt and the outbox
    /// entry commit together.
    pub fn conclude(
        &self,
        session: &Session,
        fence: &Fence,
        outcome: &Outcome,
        log: Option<&LogSegment>,
    ) -> Fenced<()> {
        self.write(|tx| {
            let Some(id) = request_of(tx, &fence.attempt)? else {
                return Ok(Err(Rejection::Settled));
            };
            let concluded = lifecycle::update(tx, &id, |lifecycle, now| {
                lifecycle
                    .conclude(fence, &session.holder, outcome, now)
                    .map(|()| (lifecycle.state, now))
            })?;
            let (state, now) = match concluded {
                Ok(concluded) => concluded,
                Err(rejection) => return Ok(Err(rejection)),
            };
            if let Some(segment) = log {
                logs::append(tx, &fence.attempt, segment)?;
            }
            match outcome {
                Outcome::Finished(execution) if state == RequestState::Completed => {
                    publication::export_execution(tx, &id, execution, now)?;
                }
                Outcome::Failed(problem) if problem.code == Code::SourceCorrupt => {
                    let project = StoredRequest::load(tx, &id)?.request.project;
                    packs::forget(tx, &project)?;
                }
                // The worker found that it cannot run the request, and gave it back.
                _ if state == RequestState::Queued => sweep::refuse_unplaceable(tx)?,
                _ => {}
            }
            Ok(Ok(()))
        })
    }
}

fn request_of(tx: &mut Transaction<'_>, attempt: &AttemptId) -> Result<Option<RequestId>> {
    tx.first("SELECT request FROM attempts WHERE id = $1", &[attempt])
}

/// Applies `rule` to the lifecycle of the attempt's request, with the row locked. An unknown
/// attempt counts as settled.
fn update_lifecycle<T>(
    tx: &mut Transaction<'_>,
    attempt: &AttemptId,
    rule: impl FnOnce(&mut Lifecycle, Timestamp) -> Result<T, Rejection>,
) -> Fenced<T> {
    match request_of(tx, attempt)? {
        Some(id) => lifecycle::update(tx, &id, rule),
        None => Ok(Err(Rejection::Settled)),
    }
}
