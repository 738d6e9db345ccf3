//! The audit trail. An entry is written in the transaction that it records, and only if that
//! changed something, so that repeating an operation adds none.

use toki_model::{Lifecycle, RequestId, RequestState, Result, Subject};
use toki_wire::{AuditAction, AuditEntry, AuditQuery, Release};

use crate::{
    Ledger, record,
    sql::{Json, ToValue, Transaction},
};

const DEFAULT_LISTED: u32 = 100;
const MAX_LISTED: u32 = 10_000;

impl Ledger {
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

    /// Records that the store of the worker `by` was released.
    pub fn released(&self, by: &Subject, Release { at, removed }: &Release) -> Result<()> {
        let removed: Vec<_> = removed.iter().map(ToString::to_string).collect();
        let removed = if removed.is_empty() { "nothing".to_owned() } else { removed.join(", ") };
        let detail = format!("at {} on its own clock, removing {removed}", at.0);
        self.write(|tx| {
            // Keeps two deliveries of one release apart.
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

/// Applies a rule that may cancel the request, and records it if it did.
pub(crate) fn cancellation(
    tx: &mut Transaction<'_>,
    by: Option<&Subject>,
    id: &RequestId,
    rule: impl FnOnce(&mut Lifecycle),
) -> Result<()> {
    let cancelled = record::amend(tx, id, |standing, _| {
        let before = standing.state;
        rule(standing);
        let is_new = standing.state == RequestState::Cancelled && standing.state != before;
        standing.problem.as_ref().filter(|_| is_new).map(|why| format!("while {before}: {why}"))
    })?;
    cancelled.map_or(Ok(()), |detail| record(tx, by, AuditAction::Cancel, id, &detail))
}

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
