//! Expires sources, logs and artefacts.

use std::{collections::HashSet, time::Duration};

use toki_model::{AttemptId, Digest, Result, Timestamp};
use toki_wire::StorageUsage;

use super::{Collector, PAGE, budget::BudgetTracker};
use crate::{Budget, logs, sql::Json};

/// The age below which the size limit spares logs and artefacts: long enough to fetch those of a
/// run that has just ended.
const MIN_AGE: Duration = Duration::from_secs(10 * 60);

const END_OF_TIME: Timestamp = Timestamp(i64::MAX);

impl Collector<'_> {
    /// Expires sources. A pack counts once, for the most recently used source that is built on it.
    pub(super) fn expire_sources(&self, budget: Budget) -> Result<StorageUsage> {
        let mut tracker = BudgetTracker::new(budget, Duration::ZERO, self.now);
        let (mut kept, mut deleted) = (HashSet::new(), HashSet::new());
        self.delete_due::<(Timestamp, u64, Vec<Digest>)>(
            |tx, last| {
                let (at, seq) = last.map_or((END_OF_TIME, 0), |(at, seq, _)| (*at, *seq));
                let sql = "SELECT used_at, seq, chain FROM packs WHERE (used_at, seq) < ($1, $2)
                           ORDER BY used_at DESC, seq DESC LIMIT $3";
                let rows = tx.all(sql, &[&at, &seq, &PAGE])?.into_iter();
                Ok(rows.map(|(at, seq, Json(chain))| (at, seq, chain)).collect())
            },
            |tx, (at, _, chain)| {
                let (mut size, mut uncounted) = (0, 0);
                for pack in chain.iter().filter(|&pack| !kept.contains(pack)) {
                    let sql = "SELECT size FROM blobs WHERE digest = $1";
                    let bytes: u64 = tx.first(sql, &[pack])?.unwrap_or(0);
                    size += bytes;
                    uncounted += if deleted.contains(pack) { 0 } else { bytes };
                }
                let is_due = tracker.is_due(*at, size);
                if is_due {
                    tracker.usage.deleted.add(uncounted);
                    deleted.extend(chain.iter().copied());
                } else {
                    tracker.usage.kept.add(size);
                    kept.extend(chain.iter().copied());
                }
                Ok(is_due)
            },
            |tx, due| {
                let sql = "DELETE FROM packs WHERE seq = $1 AND used_at = $2";
                due.iter().try_for_each(|(at, seq, _)| tx.run(sql, &[seq, at]))
            },
        )?;
        Ok(tracker.usage)
    }

    /// Expires logs. A lost attempt's log may still grow, so it is kept as long as its request.
    pub(super) fn expire_logs(&self, budget: Budget) -> Result<StorageUsage> {
        let mut tracker = BudgetTracker::new(budget, MIN_AGE, self.now);
        self.delete_due::<(Timestamp, AttemptId, u64)>(
            |tx, last| {
                let (at, id) = page_start(last);
                tx.all(
                    "SELECT ended_at, id, log_length FROM attempts
                     WHERE ended_at IS NOT NULL AND log_expired_at IS NULL AND (ended_at, id) < ($1, $2)
                       AND state <> 'lost' AND log_length > 0
                     ORDER BY ended_at DESC, id DESC LIMIT $3",
                    &[&at, &id, &PAGE],
                )
            },
            |_, (at, _, size)| Ok(tracker.add(*at, *size)),
            |tx, due| due.iter().try_for_each(|(_, id, _)| logs::expire(tx, id, self.now)),
        )?;
        Ok(tracker.usage)
    }

    /// Expires artefacts and changed files. A file counts once, for the last receipt that named it.
    pub(super) fn expire_artifacts(&self, budget: Budget) -> Result<StorageUsage> {
        let mut tracker = BudgetTracker::new(budget, MIN_AGE, self.now);
        self.delete_due::<(Timestamp, Digest, u64)>(
            |tx, last| {
                let (at, digest) = page_start(last);
                tx.all(
                    "SELECT artifact_at, digest, size FROM blobs
                     WHERE artifact_at IS NOT NULL AND (artifact_at, digest) < ($1, $2)
                     ORDER BY artifact_at DESC, digest DESC LIMIT $3",
                    &[&at, &digest, &PAGE],
                )
            },
            |_, (at, _, size)| Ok(tracker.add(*at, *size)),
            |tx, mut due| {
                due.sort_by_key(|(_, digest, _)| *digest);
                for (at, digest, _) in &due {
                    let release = "UPDATE blobs SET artifact_at = NULL WHERE digest = $1 AND artifact_at = $2";
                    tx.run(release, &[digest, at])?;
                    tx.run(
                        "INSERT INTO expired_artifacts (digest, expired_at) VALUES ($1, $2)
                         ON CONFLICT (digest) DO UPDATE SET expired_at = $2",
                        &[digest, &self.now],
                    )?;
                }
                Ok(())
            },
        )?;
        Ok(tracker.usage)
    }
}

/// Returns the time and key after which the next page starts.
fn page_start(last: Option<&(Timestamp, impl ToString, u64)>) -> (Timestamp, String) {
    last.map_or((END_OF_TIME, String::new()), |(at, key, _)| (*at, key.to_string()))
}
