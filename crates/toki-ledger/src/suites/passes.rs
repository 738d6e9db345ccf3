//! The observed passes of suites, which `--changed` compares with the present.

use toki_model::{
    Digest, FullReceipt, ObservedPasses, Project, ReceiptId, RequestId, Result, SuiteHistory,
};

use crate::{
    history,
    sql::{Json, Transaction},
};

/// The passes that are kept of one suite, so that each of several worktrees finds its own.
const KEPT: u32 = 8;

/// Stores the passes that a run observed, and forgets all of each suite that failed, since the
/// cause may be one that is not observed.
pub(crate) fn store(
    tx: &mut Transaction<'_>,
    receipt: &FullReceipt,
    observed: &ObservedPasses,
) -> Result<()> {
    let project = &receipt.asked.project;
    let suites = receipt.details.suites.iter().filter(|(_, details)| details.failed);
    let doubted = Vec::from_iter(suites.map(|(suite, _)| suite));
    if doubted.is_empty() && observed.is_empty() {
        return Ok(());
    }
    history::lock_project(tx, project)?;
    for suite in doubted {
        tx.run("DELETE FROM suite_passes WHERE project = $1 AND suite = $2", &[project, suite])?;
    }
    for (digest, read_set) in &observed.read_sets {
        tx.run(
            "INSERT INTO suite_read_sets (project, digest, body) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING",
            &[project, digest, &Json(read_set)],
        )?;
    }
    for (suite, pass) in &observed.suites {
        tx.run(
            "INSERT INTO suite_passes (project, suite, request, receipt, read_set, pass)
             VALUES ($1, $2, $3, $4, $5, $6)",
            &[project, suite, &receipt.asked.request, &receipt.receipt, &pass.reads, &Json(pass)],
        )?;
        tx.run(
            "DELETE FROM suite_passes WHERE project = $1 AND suite = $2 AND seq NOT IN
             (SELECT seq FROM suite_passes WHERE project = $1 AND suite = $2 ORDER BY seq DESC LIMIT $3)",
            &[project, suite, &KEPT],
        )?;
    }
    delete_unused_read_sets(tx, project)
}

/// Forgets the passes of a request that is being deleted, since its receipt could not be shown.
pub(crate) fn forget(tx: &mut Transaction<'_>, id: &RequestId) -> Result<()> {
    let sql = "SELECT project FROM suite_passes WHERE request = $1 LIMIT 1";
    let Some(project) = tx.first(sql, &[id])? else { return Ok(()) };
    history::lock_project(tx, &project)?;
    tx.run("DELETE FROM suite_passes WHERE request = $1", &[id])?;
    delete_unused_read_sets(tx, &project)
}

fn delete_unused_read_sets(tx: &mut Transaction<'_>, project: &Project) -> Result<()> {
    tx.run(
        "DELETE FROM suite_read_sets WHERE project = $1 AND NOT EXISTS
         (SELECT 1 FROM suite_passes WHERE project = $1 AND read_set = suite_read_sets.digest)",
        &[project],
    )
}

/// Adds the project's passes and their read sets to `history`.
pub(super) fn read(
    tx: &mut Transaction<'_>,
    project: &Project,
    history: &mut SuiteHistory,
) -> Result<()> {
    let sql = "SELECT suite, receipt, pass FROM suite_passes WHERE project = $1 ORDER BY seq DESC";
    for (suite, receipt, Json(pass)) in tx.all::<(String, ReceiptId, _)>(sql, &[project])? {
        history.suites.entry(suite).or_default().passes.push((receipt, pass));
    }
    let sql = "SELECT digest, body FROM suite_read_sets WHERE project = $1";
    for (digest, Json(read_set)) in tx.all::<(Digest, _)>(sql, &[project])? {
        history.read_sets.insert(digest, read_set);
    }
    Ok(())
}
