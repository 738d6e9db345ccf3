//! The audit trail.
//!
//! An entry is written in the transaction of the operation that it records, and only if that
//! operation changed something, so repeating an operation adds no entry.

use toki_model::{Lifecycle, RequestId, RequestState, Result, Subject};
use toki_wire::{AuditAction, AuditEntry, AuditQuery, Release};

use crate::{
    Ledger, lifecycle,
    sql::{Json, ToValue, Transaction},
};

const DEFAULT_LISTED: u32 = 100;
const MAX_LISTED: u32 = 10_000;

impl Ledger {
    /// Returns the audit entries that match the query, newest first.
    pub fn audit(
        &self,
        AuditQuery { limit, before, name }: &AuditQuery,
    ) -> Result<Vec<AuditEntry>> {
        let limit = limit.unwrap_or(DEFAULT_LISTED).min(MAX_LISTED);
        let rows = self.read(|tx| {
            tx.all(
                "SELECT seq, done_at, actor, action, target, detail FROM audit
                 WHERE seq < $1 AND (target = coalesce($2, target) OR actor = $2)
                 ORDER BY seq DESC LIMIT $3",
                &[&before.unwrap_or(u64::MAX), name, &limit],
            )
        })?;
        let entry = |(number, at, by, Json(action), target, detail)| AuditEntry {
            number,
            at,
            by,
            action,
            target,
            detail,
        };
        Ok(rows.into_iter().map(entry).collect())
    }

    /// Records that the store of the worker `by` was released. Recording the same release twice
    /// adds one entry.
    pub fn record_release(&self, by: &Subject, Release { at, removed }: &Release) -> Result<()> {
        let removed: Vec<_> = removed.iter().map(ToString::to_string).collect();
        let removed = if removed.is_empty() { "nothing".to_owned() } else { removed.join(", ") };
        let detail = format!("at {} on its own clock, removing {removed}", at.0);
        self.write(|tx| {
            // The lock serialises two deliveries of the same release.
            tx.run("SELECT 1 FROM credentials WHERE subject = $1 FOR UPDATE", &[by])?;
            match tx
                .first("SELECT 1 FROM audit WHERE target = $1 AND detail = $2", &[by, &detail])?
            {
                Some(()) => Ok(()),
                None => record(tx, Some(by), AuditAction::Release, by, &detail),
            }
        })
    }
}

/// Applies a rule that may cancel the request, and adds an audit entry if it did.
pub(crate) fn cancellation(
    tx: &mut Transaction<'_>,
    by: Option<&Subject>,
    id: &RequestId,
    rule: impl FnOnce(&mut Lifecycle),
) -> Result<()> {
    let cancelled = lifecycle::update(tx, id, |lifecycle, _| {
        let before = lifecycle.state;
        rule(lifecycle);
        let is_new = lifecycle.state == RequestState::Cancelled && lifecycle.state != before;
        lifecycle.problem.as_ref().filter(|_| is_new).map(|why| format!("while {before}: {why}"))
    })?;
    if let Some(detail) = cancelled {
        record(tx, by, AuditAction::Cancel, id, &detail)?;
    }
    Ok(())
}

/// Adds an audit entry. `by` is `None` if the coordinator or its local operator acted.
pub(crate) fn record(
    tx: &mut Transaction<'_>,
    by: Option<&Subject>,
    action: AuditAction,
    target: &dyn ToValue,
    detail: &str,
) -> Result<()> {
    let now = tx.now()?;
    tx.run(
        "INSERT INTO audit (done_at, actor, action, target, detail) VALUES ($1, $2, $3, $4, $5)",
        &[&now, &by, &Json(action), target, &detail.to_owned()],
    )
}
