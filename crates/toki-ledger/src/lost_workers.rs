//! Remembers for a while the workers that stopped answering. They are kept apart from sessions, so
//! that nothing can take one for a connected worker.

use std::time::Duration;

use toki_model::{Result, Subject, Timestamp, WorkerName, WorkerProfile, millis};
use toki_wire::LostWorker;

use crate::{
    Ledger,
    sql::{Json, Transaction},
};

/// How long after it was last heard from a lost worker is listed.
const LISTED_FOR: Duration = Duration::from_secs(60 * 60);

impl Ledger {
    /// Returns the workers that were lost recently and have not come back, sorted by name.
    pub fn lost_workers(&self) -> Result<Vec<LostWorker>> {
        let rows = self.read(|tx| {
            let oldest = oldest_listed(tx.now()?);
            let sql = "SELECT worker, profile, seen_at FROM lost_workers
                       WHERE seen_at > $1 ORDER BY worker";
            tx.all(sql, &[&oldest])
        })?;
        let lost = |(name, Json(WorkerProfile { platform, .. }), seen_at)| LostWorker {
            name,
            platform: Some(platform),
            seen_at,
        };
        Ok(rows.into_iter().map(lost).collect())
    }
}

/// Records the worker as lost, if its session has passed its deadline and it did not leave on
/// purpose. The caller holds the session's lock.
pub(crate) fn record_if_silent(
    tx: &mut Transaction<'_>,
    worker: &WorkerName,
    now: Timestamp,
) -> Result<()> {
    tx.run("DELETE FROM lost_workers WHERE seen_at <= $1", &[&oldest_listed(now)])?;
    tx.run(
        "INSERT INTO lost_workers (worker, subject, profile, seen_at)
         SELECT worker, subject, profile, seen_at FROM sessions
         WHERE worker = $1 AND deadline <= $2 AND presence <> 'gone'
         ON CONFLICT (worker) DO UPDATE SET profile = excluded.profile, seen_at = excluded.seen_at",
        &[worker, &now],
    )
}

/// Forgets that the worker was lost, because it is back.
pub(crate) fn remove(tx: &mut Transaction<'_>, worker: &WorkerName) -> Result<()> {
    tx.run("DELETE FROM lost_workers WHERE worker = $1", &[worker])
}

/// Forgets the lost workers of a subject, because it has been revoked.
pub(crate) fn remove_all_of(tx: &mut Transaction<'_>, subject: &Subject) -> Result<()> {
    tx.run("DELETE FROM lost_workers WHERE subject = $1", &[subject])
}

fn oldest_listed(now: Timestamp) -> Timestamp {
    Timestamp(now.0 - millis(LISTED_FOR).cast_signed())
}
