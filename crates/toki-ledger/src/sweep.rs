//! Applies the deadlines that no write has come to apply. Any coordinator may, at any time.

use toki_model::{Code, Problem, RequestId, Result, Timestamp, WorkerName};

use crate::{Ledger, audit, fleet, queue, record, sql::Transaction, workspaces};

impl Ledger {
    /// Gives the time of this sweep, to be passed as `last` to the next.
    ///
    /// Workers and clients cannot be blamed for time in which they had nobody to talk to, so after
    /// a start, a freeze or an outage of the database they first get their full time again. Leases
    /// get no such grace: their holders confirm.
    pub fn sweep(&self, last: Option<Timestamp>) -> Result<Timestamp> {
        let now = self.read(|tx| tx.now())?;
        if last.is_none_or(|last| now.since(last) > self.policy.grace() / 4) {
            self.write(|tx| self.grant_grace(tx, now))?;
        }
        let (overdue, unattended, silent): (Vec<RequestId>, Vec<RequestId>, Vec<WorkerName>) = self.read(|tx| {
            // For a plain UNION, SQLite would read every request in the order of their ids.
            let overdue = "SELECT id FROM requests WHERE lease_worker IS NOT NULL AND lease_deadline <= $1
                           UNION ALL SELECT id FROM requests WHERE state = 'queued' AND queue_deadline <= $1";
            Ok((
                tx.all(overdue, &[&now])?,
                tx.all("SELECT id FROM requests WHERE attended_until <= $1", &[&now])?,
                tx.all("SELECT worker FROM sessions WHERE deadline <= $1 ORDER BY worker", &[&now])?,
            ))
        })?;
        for id in &overdue {
            self.write(|tx| record::amend(tx, id, |_, _| ()))?;
        }
        for id in &unattended {
            self.write(|tx| self.cancel_unattended(tx, id, now))?;
        }
        for worker in &silent {
            self.write(|tx| self.age_session(tx, worker, now))?;
        }
        Ok(now)
    }

    fn grant_grace(&self, tx: &mut Transaction<'_>, now: Timestamp) -> Result<()> {
        let sessions = "UPDATE sessions SET deadline = $1 WHERE deadline < $1 AND deadline > 0";
        tx.run(sessions, &[&(now + self.policy.grace())])?;
        let clients = "UPDATE requests SET attended_until = $1 WHERE attended_until < $1";
        tx.run(clients, &[&(now + self.policy.client_patience)])
    }

    fn cancel_unattended(
        &self,
        tx: &mut Transaction<'_>,
        id: &RequestId,
        now: Timestamp,
    ) -> Result<()> {
        let sql = "UPDATE requests SET attended_until = NULL WHERE id = $1 AND attended_until <= $2 RETURNING 1";
        if tx.first::<()>(sql, &[id, &now])?.is_none() {
            return Ok(());
        }
        let why = Problem::new(
            Code::ClientGone,
            format!("the attached client stayed away for {:?}", self.policy.client_patience),
            "pass --detach for a run that should outlive its client",
        );
        audit::cancellation(tx, None, id, |standing| {
            if standing.state.is_active() || standing.lease.is_some() {
                standing.cancel(why);
            }
        })
    }

    /// Takes a silent worker's session one step towards deletion, and refuses what is then hopeless.
    fn age_session(
        &self,
        tx: &mut Transaction<'_>,
        worker: &WorkerName,
        now: Timestamp,
    ) -> Result<()> {
        tx.run(
            "DELETE FROM sessions WHERE worker = $1 AND deadline <= $2 AND presence = 'gone'",
            &[worker, &now],
        )?;
        tx.run(
            "UPDATE sessions SET presence = 'gone', deadline = $3 WHERE worker = $1 AND deadline <= $2",
            &[worker, &now, &(now + self.policy.grace())],
        )?;
        workspaces::forget_if_gone(tx, &worker.subject())?;
        refuse_hopeless(tx)
    }
}

/// Refuses the queued requests that no worker which they may count on could take.
pub(crate) fn refuse_hopeless(tx: &mut Transaction<'_>) -> Result<()> {
    for queue::Stored { id: share, share: toki_model::FairQueue { needs, .. }, .. } in
        queue::shares(tx)?
    {
        if fleet::place(tx, &needs, Timestamp(i64::MAX))?.is_ok() {
            continue;
        }
        let members = "SELECT id, queued_at FROM requests WHERE state = 'queued' AND share = $1
                       ORDER BY queued_at DESC, seq DESC";
        for (id, queued_at) in tx.all::<(RequestId, Timestamp)>(members, &[&share])? {
            match fleet::place(tx, &needs, queued_at)? {
                Err(why) => record::refuse(tx, &id, why)?,
                // The older ones may count on that worker too.
                Ok(_) => break,
            }
        }
    }
    Ok(())
}
