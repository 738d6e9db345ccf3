//! How long each suite took when it last ran, and whether it failed.

use toki_model::{FullReceipt, Project, Result, SuiteHistory, Timestamp};

use super::import;
use crate::sql::Transaction;

/// Stores how the receipt's suites ran, unless a later run is stored already.
pub(super) fn store(tx: &mut Transaction<'_>, receipt: &FullReceipt) -> Result<()> {
    let project = &receipt.asked.project;
    if !receipt.details.suites.is_empty() {
        import::lock(tx, project)?;
    }
    receipt.details.suites.iter().try_for_each(|(suite, details)| {
        let duration_ms = details.duration_ms.filter(|_| !details.filtered);
        tx.run(
            "INSERT INTO suite_timings (project, suite, duration_ms, failed, at) VALUES ($1, $2, $3, $4, $5)
             ON CONFLICT (project, suite) DO UPDATE
             SET duration_ms = coalesce(excluded.duration_ms, suite_timings.duration_ms),
                 failed = excluded.failed, at = excluded.at
             WHERE suite_timings.at <= excluded.at",
            &[project, suite, &duration_ms, &u32::from(details.failed), &receipt.published_at],
        )
    })
}

/// Adds the project's timings to `history`.
pub(crate) fn read(
    tx: &mut Transaction<'_>,
    project: &Project,
    history: &mut SuiteHistory,
) -> Result<()> {
    let sql = "SELECT suite, duration_ms, failed FROM suite_timings WHERE project = $1";
    for (suite, duration_ms, failed) in tx.all::<(String, _, u32)>(sql, &[project])? {
        let suite = history.suites.entry(suite).or_default();
        (suite.duration_ms, suite.has_failed) = (duration_ms, failed > 0);
    }
    Ok(())
}

/// Deletes the timings of the project's suites that have not run since `horizon`.
pub(super) fn expire(
    tx: &mut Transaction<'_>,
    project: &Project,
    horizon: Timestamp,
) -> Result<()> {
    tx.run("DELETE FROM suite_timings WHERE project = $1 AND at < $2", &[project, &horizon])
}
