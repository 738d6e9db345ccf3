//! Deletes test history that is older than the retention period, in small steps.
//!
//! In SQL, `history_setbacks` holds each run's failure records.

use toki_model::{Project, Result, RunNumber, Timestamp, millis};

use super::{import, timings};
use crate::Ledger;

/// The most rows that one transaction deletes.
const BATCH: u32 = 256;

impl Ledger {
    /// Deletes one batch of the oldest expired run, or of expired test names. Returns `true` if
    /// there may be more to delete.
    pub fn prune_history(&self) -> Result<bool> {
        let (horizon, run, name) = self.read(|tx| {
            let retention_ms = millis(self.policy.history_retention);
            let horizon = Timestamp(tx.now()?.0.saturating_sub_unsigned(retention_ms));
            let run = "SELECT run, project FROM history_runs WHERE at < $1 ORDER BY at LIMIT 1";
            let name = "SELECT 1 FROM history_tests WHERE seen_by < $1 LIMIT 1";
            Ok((horizon, tx.first(run, &[&horizon])?, tx.first::<()>(name, &[&horizon])?))
        })?;
        match (run, name) {
            (Some((run, project)), _) => self.drop_run(run, &project, horizon)?,
            (None, Some(())) => self.write(|tx| {
                tx.run(
                    "DELETE FROM history_tests WHERE seen_by < $1 AND (project, test) IN
                     (SELECT project, test FROM history_tests WHERE seen_by < $1 LIMIT $2)",
                    &[&horizon, &BATCH],
                )
            })?,
            (None, None) => return Ok(false),
        }
        Ok(true)
    }

    /// Hides the run from queries, and deletes one batch of its pages. The call that deletes the
    /// last page deletes the run too.
    fn drop_run(&self, run: RunNumber, project: &Project, horizon: Timestamp) -> Result<()> {
        self.write(|tx| {
            import::lock(tx, project)?;
            let hide = "UPDATE history_runs SET state = 'dropped', fingerprint = NULL
                        WHERE run = $1 AND at < $2 RETURNING 1";
            if tx.first::<()>(hide, &[&run, &horizon])?.is_none() {
                return Ok(());
            }
            let deleted: Vec<()> = tx.all(
                "DELETE FROM history_pages WHERE run = $1 AND last_test IN
                 (SELECT last_test FROM history_pages WHERE run = $1 LIMIT $2) RETURNING 1",
                &[&run, &BATCH],
            )?;
            if deleted.len() < BATCH as usize {
                tx.run("DELETE FROM history_setbacks WHERE run = $1", &[&run])?;
                tx.run("DELETE FROM history_runs WHERE run = $1", &[&run])?;
                tx.run(
                    "DELETE FROM history_dismissals WHERE project = $1 AND at < $2",
                    &[project, &horizon],
                )?;
                timings::expire(tx, project, horizon)?;
            }
            Ok(())
        })
    }
}
