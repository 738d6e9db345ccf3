//! Deletes old requests, with their attempts, logs and payloads. A group's members go with it.

use toki_model::{RequestId, Result, Timestamp};
use toki_wire::StorageUsage;

use super::{Collector, PAGE, budget::BudgetTracker};
use crate::{
    Budget, groups, logs,
    policy::DAY,
    requests,
    settings::Setting,
    sql::{FromRow, Row, Transaction},
    suites::passes,
};

/// The age, size and use of a request, which decide whether it expires.
#[derive(Clone, PartialEq)]
struct RequestUsage {
    seq: u64,
    id: RequestId,
    last_active: Timestamp,
    size: u64,
    /// Whether the request is queued, leased, or waiting to be indexed into test history.
    in_use: bool,
    /// Whether its outbox entry is kept for a consumer to acknowledge.
    pending: bool,
}

impl Collector<'_> {
    /// Deletes expired requests. Also returns how many are kept only because their outbox entries
    /// are unacknowledged.
    ///
    /// Deleting a request frees its idempotency key, so the size limit spares requests younger than
    /// a day.
    pub(super) fn delete_old_requests(&self, budget: Budget) -> Result<(StorageUsage, u64)> {
        let (mut tracker, mut held) = (BudgetTracker::new(budget, DAY, self.now), 0);
        self.delete_due::<RequestUsage>(
            |tx, last| request_usages(tx, last.map_or(u64::MAX, |last| last.seq), PAGE),
            |_, &RequestUsage { last_active, size, in_use, pending, .. }| {
                if !in_use && !pending {
                    return Ok(tracker.add(last_active, size));
                }
                held += u64::from(pending && tracker.is_due(last_active, size));
                tracker.usage.kept.add(size);
                Ok(false)
            },
            |tx, due| due.iter().try_for_each(|request| delete(tx, request, self.now)),
        )?;
        if !self.dry_run {
            let sql = "DELETE FROM expired_artifacts WHERE expired_at < $1";
            self.ledger.write(|tx| tx.run(sql, &[&self.ago(budget.age.max(DAY))]))?;
        }
        Ok((tracker.usage, held))
    }
}

/// Returns up to `limit` requests with a sequence number below `before`, newest first.
fn request_usages(tx: &mut Transaction<'_>, before: u64, limit: u32) -> Result<Vec<RequestUsage>> {
    let has_no_consumer = Setting::UnreadOutbox.is_set(tx)?;
    let usages: Vec<RequestUsage> = tx.all(
        "SELECT seq, id, queued_at,
                (SELECT max(ended_at) FROM attempts WHERE request = requests.id),
                octet_length(body) + coalesce(octet_length(result), 0)
                    + coalesce((SELECT octet_length(bytes) FROM payloads WHERE request = requests.id), 0)
                    + (SELECT CAST(coalesce(sum(octet_length(bytes)), 0) AS BIGINT)
                       FROM requests AS members JOIN payloads ON request = members.id
                       WHERE members.parent = requests.id),
                (SELECT count(*) FROM history_backlog WHERE request = requests.id AND problem IS NULL)
                    + (SELECT count(*) FROM requests AS members
                       WHERE members.parent = requests.id AND members.lease_worker IS NOT NULL)
                    + CASE WHEN state IN ('queued', 'running') OR lease_worker IS NOT NULL THEN 1 ELSE 0 END,
                (SELECT count(*) FROM outbox WHERE request = requests.id AND acknowledged_at IS NULL)
         FROM requests WHERE seq < $1 AND parent IS NULL ORDER BY seq DESC LIMIT $2",
        &[&before, &limit],
    )?;
    let held = |it: RequestUsage| RequestUsage { pending: it.pending && !has_no_consumer, ..it };
    Ok(usages.into_iter().map(held).collect())
}

/// Deletes the request, unless it has been retried or confirmed since it was `seen`.
fn delete(tx: &mut Transaction<'_>, seen: &RequestUsage, now: Timestamp) -> Result<()> {
    groups::lock_members(tx, &seen.id)?;
    tx.run("SELECT 1 FROM requests WHERE id = $1 FOR UPDATE", &[&seen.id])?;
    if request_usages(tx, seen.seq + 1, 1)?.first() != Some(seen) {
        return Ok(());
    }
    for (_, member) in requests::members(tx, &seen.id)? {
        delete_rows(tx, &member, now)?;
    }
    delete_rows(tx, &seen.id, now)
}

fn delete_rows(tx: &mut Transaction<'_>, id: &RequestId, now: Timestamp) -> Result<()> {
    for attempt in requests::attempts(tx, id)? {
        logs::expire(tx, &attempt.id, now)?;
    }
    passes::forget(tx, id)?;
    [
        "DELETE FROM history_backlog WHERE request = $1",
        "DELETE FROM outbox WHERE request = $1",
        "DELETE FROM payloads WHERE request = $1",
        "DELETE FROM attempts WHERE request = $1",
        "DELETE FROM requests WHERE id = $1",
    ]
    .into_iter()
    .try_for_each(|sql| tx.run(sql, &[id]))
}

impl FromRow for RequestUsage {
    fn from_row(row: &mut Row) -> Result<Self> {
        let (seq, id, queued_at, ended_at) = FromRow::from_row(row)?;
        let (size, uses, pending): (u64, u64, u64) = FromRow::from_row(row)?;
        let last_active = Option::unwrap_or(ended_at, queued_at);
        let last_active = Timestamp::max(last_active, queued_at);
        Ok(Self { seq, id, last_active, size, in_use: uses > 0, pending: pending > 0 })
    }
}
