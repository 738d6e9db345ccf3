//! The periodic sweep, which applies the deadlines that no other write has applied. Any coordinator
//! may run it at any time.
//!
//! In SQL, `share` is the id of a request's fair queue.

use toki_model::{Code, Problem, RequestId, Result, Timestamp, WorkerName};

use crate::{
    Ledger, audit, groups, lifecycle, lost_workers, placement, queue, sql::Transaction, workspaces,
};

impl Ledger {
    /// Expires overdue leases and queued requests, cancels requests whose client has gone, and ages
    /// silent workers' sessions. Returns its time, to pass as `last` to the next sweep.
    ///
    /// After a start, a freeze or a database outage, workers and clients had nobody to talk to, so
    /// their deadlines are first extended. Leases are not extended: their holders confirm them
    /// instead.
    pub fn sweep(&self, last: Option<Timestamp>) -> Result<Timestamp> {
        let now = self.read(|tx| tx.now())?;
        if last.is_none_or(|last| now.since(last) > self.policy.grace() / 4) {
            self.extend_deadlines(now)?;
        }
        let (overdue, abandoned, silent): (Vec<RequestId>, Vec<RequestId>, Vec<WorkerName>) = self.read(|tx| {
            // With a plain UNION, SQLite would scan every request in id order.
            let overdue = "SELECT id FROM requests WHERE lease_worker IS NOT NULL AND lease_deadline <= $1
                           UNION ALL SELECT id FROM requests WHERE state = 'queued' AND queue_deadline <= $1";
            Ok((
                tx.all(overdue, &[&now])?,
                tx.all("SELECT id FROM requests WHERE attended_until <= $1", &[&now])?,
                tx.all("SELECT worker FROM sessions WHERE deadline <= $1 ORDER BY worker", &[&now])?,
            ))
        })?;
        for id in &overdue {
            self.write(|tx| lifecycle::update(tx, id, |_, _| ()))?;
        }
        for id in &abandoned {
            self.write(|tx| self.cancel_abandoned(tx, id, now))?;
        }
        for worker in &silent {
            self.write(|tx| self.age_session(tx, worker, now))?;
        }
        Ok(now)
    }

    /// Extends the deadlines of sessions and attached clients after a coordinator's absence.
    ///
    /// It never waits for one row while it holds another, so it cannot deadlock: one transaction
    /// extends the rows that are free, and each of the others gets a transaction of its own.
    fn extend_deadlines(&self, now: Timestamp) -> Result<()> {
        let (session, client) = (now + self.policy.grace(), now + self.policy.client_timeout);
        let (workers, requests): (Vec<WorkerName>, Vec<RequestId>) = self.write(|tx| {
            tx.run(
                "UPDATE sessions SET deadline = $1 WHERE worker IN (SELECT worker FROM sessions
                     WHERE deadline < $1 AND deadline > 0 FOR UPDATE SKIP LOCKED)",
                &[&session],
            )?;
            tx.run(
                "UPDATE requests SET attended_until = $1 WHERE id IN (SELECT id FROM requests
                     WHERE attended_until < $1 FOR UPDATE SKIP LOCKED)",
                &[&client],
            )?;
            let workers = "SELECT worker FROM sessions WHERE deadline < $1 AND deadline > 0";
            let requests = "SELECT id FROM requests WHERE attended_until < $1";
            Ok((tx.all(workers, &[&session])?, tx.all(requests, &[&client])?))
        })?;
        for worker in &workers {
            let sql = "UPDATE sessions SET deadline = $1 WHERE worker = $2 AND deadline < $1 AND deadline > 0";
            self.write(|tx| tx.run(sql, &[&session, worker]))?;
        }
        for id in &requests {
            let sql =
                "UPDATE requests SET attended_until = $1 WHERE id = $2 AND attended_until < $1";
            self.write(|tx| tx.run(sql, &[&client, id]))?;
        }
        Ok(())
    }

    /// Cancels a request whose client has stopped sending heartbeats.
    fn cancel_abandoned(
        &self,
        tx: &mut Transaction<'_>,
        id: &RequestId,
        now: Timestamp,
    ) -> Result<()> {
        groups::lock_members(tx, id)?;
        let sql = "UPDATE requests SET attended_until = NULL WHERE id = $1 AND attended_until <= $2 RETURNING 1";
        if tx.first::<()>(sql, &[id, &now])?.is_none() {
            return Ok(());
        }
        let why = Problem::new(
            Code::ClientGone,
            format!("the attached client stayed away for {:?}", self.policy.client_timeout),
            "pass --detach for a run that should outlive its client",
        );
        audit::cancellation(tx, None, id, |lifecycle| {
            if lifecycle.state.is_active() || lifecycle.lease.is_some() {
                lifecycle.cancel(why);
            }
        })
    }

    /// Moves a silent worker's session one step towards deletion, and refuses the requests that no
    /// worker can then run.
    fn age_session(
        &self,
        tx: &mut Transaction<'_>,
        worker: &WorkerName,
        now: Timestamp,
    ) -> Result<()> {
        tx.run("SELECT 1 FROM sessions WHERE worker = $1 FOR UPDATE", &[worker])?;
        lost_workers::record_if_silent(tx, worker, now)?;
        tx.run(
            "DELETE FROM sessions WHERE worker = $1 AND deadline <= $2 AND presence = 'gone'",
            &[worker, &now],
        )?;
        tx.run(
            "UPDATE sessions SET presence = 'gone', deadline = $3 WHERE worker = $1 AND deadline <= $2",
            &[worker, &now, &(now + self.policy.grace())],
        )?;
        workspaces::forget_if_gone(tx, &worker.subject())?;
        refuse_unplaceable(tx)
    }
}

/// Refuses the queued requests that no worker can run, counting workers that left after a request
/// was queued.
pub(crate) fn refuse_unplaceable(tx: &mut Transaction<'_>) -> Result<()> {
    for queue::StoredQueue {
        id: queue_id,
        queue: toki_model::FairQueue { requirements, .. },
        ..
    } in queue::fair_queues(tx)?
    {
        if placement::place(tx, &requirements, Timestamp(i64::MAX))?.is_ok() {
            continue;
        }
        let members = "SELECT id, queued_at FROM requests WHERE state = 'queued' AND share = $1
                       ORDER BY queued_at DESC, seq DESC";
        for (id, queued_at) in tx.all::<(RequestId, Timestamp)>(members, &[&queue_id])? {
            match placement::place(tx, &requirements, queued_at)? {
                Err(why) => lifecycle::refuse(tx, &id, why)?,
                // The older requests can count on that worker too.
                Ok(_) => break,
            }
        }
    }
    Ok(())
}
