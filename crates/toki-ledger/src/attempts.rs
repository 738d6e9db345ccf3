//! A worker's writes. Each tests ownership and the ledger's time together, under the row's lock.

use toki_model::{
    AttemptId, Code, Digest, Fence, LeaseInstruction, Lifecycle, Outcome, Rejection, RequestId,
    RequestState, Result, Timestamp,
};

use crate::{
    Ledger, Segment, Session, admission::Filed, dispatch, logs, packs, publication, record,
    sessions, sql::Transaction, sweep,
};

/// The answer to a write under a fence. A rejection commits too: it may have voided a lease.
pub type Fenced<T> = Result<Result<T, Rejection>>;

impl Ledger {
    /// Keeps the session alive, and the lease that the worker says it works under.
    pub fn renew(&self, session: &Session, fence: Option<&Fence>) -> Fenced<LeaseInstruction> {
        self.write(|tx| {
            sessions::extend(tx, session, self.policy.lease)?;
            let Some(fence) = fence else { return Ok(Ok(LeaseInstruction::Proceed)) };
            under_lock(tx, &fence.attempt, |standing, now| {
                standing.renew(fence, &session.holder, now + self.policy.lease)
            })
        })
    }

    /// Once this has committed with [`LeaseInstruction::Proceed`], the command may have run.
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
            let order = record::amend(tx, &id, |standing, now| {
                standing.begin(fence, &session.holder, now)
            })?;
            if order == Ok(LeaseInstruction::Proceed) {
                // The dispatch could fix only a toolchain that the worker had measured before.
                dispatch::fix_toolchain(tx, &id, toolchain)?;
            }
            Ok(order)
        })
    }

    /// Gives a worker that can show an attempt's grant a lease to report under, and says how much
    /// of the log is stored.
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
            if record::leased_to(tx, &session.worker)?.is_some_and(|other| other != id) {
                let wanted = record::amend(tx, &id, |standing, now| {
                    standing.clone().confirm(grant, terms.clone(), now).is_ok()
                })?;
                // A worker stays with an attempt until it is settled, so it has not begun the other.
                if wanted {
                    record::orphan_lease_of(tx, &session.worker)?;
                }
            }
            let confirmed =
                record::amend(tx, &id, |standing, now| standing.confirm(grant, terms, now))?;
            let log_length = logs::length(tx, &grant.attempt)?;
            Ok(confirmed.map(|(fence, order)| (fence, order, log_length)))
        })
    }

    /// Stores more of the log, and says how long it now is.
    pub fn observe(&self, session: &Session, fence: &Fence, segment: &Segment) -> Fenced<u64> {
        self.write(|tx| {
            match under_lock(tx, &fence.attempt, |standing, _| {
                standing.check(fence, &session.holder)
            })? {
                Ok(_) => logs::append(tx, &fence.attempt, segment).map(Ok),
                Err(rejection) => Ok(Err(rejection)),
            }
        })
    }

    /// Ends the attempt. The end of its log, the receipt, its payload and its outbox entry commit
    /// together.
    pub fn conclude(
        &self,
        session: &Session,
        fence: &Fence,
        outcome: &Outcome,
        log: Option<&Segment>,
    ) -> Fenced<()> {
        self.write(|tx| {
            let Some(id) = request_of(tx, &fence.attempt)? else {
                return Ok(Err(Rejection::Settled));
            };
            let concluded = record::amend(tx, &id, |standing, now| {
                standing
                    .conclude(fence, &session.holder, outcome, now)
                    .map(|()| (standing.state, now))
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
                    let project = Filed::load(tx, &id)?.request.project;
                    packs::forget(tx, &project)?;
                }
                // The worker gave it back, having found that it does not fit after all.
                _ if state == RequestState::Queued => sweep::refuse_hopeless(tx)?,
                _ => {}
            }
            Ok(Ok(()))
        })
    }
}

fn request_of(tx: &mut Transaction<'_>, attempt: &AttemptId) -> Result<Option<RequestId>> {
    tx.first("SELECT request FROM attempts WHERE id = $1", &[attempt])
}

fn under_lock<T>(
    tx: &mut Transaction<'_>,
    attempt: &AttemptId,
    rule: impl FnOnce(&mut Lifecycle, Timestamp) -> Result<T, Rejection>,
) -> Fenced<T> {
    match request_of(tx, attempt)? {
        Some(id) => record::amend(tx, &id, rule),
        None => Ok(Err(Rejection::Settled)),
    }
}
