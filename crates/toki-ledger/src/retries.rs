//! Links a request to the new request that its retry created. The link is the new request's
//! idempotency key, which is also what makes a repeated retry create nothing more.

use toki_model::{IdempotencyKey, Problem, RequestId, Result, Subject};

use crate::sql::Transaction;

const KEY_PREFIX: &str = "retry of ";

/// Returns the idempotency key of the request that a retry of `id` creates.
pub(crate) fn key(id: &RequestId) -> Result<IdempotencyKey> {
    format!("{KEY_PREFIX}{id}").parse().map_err(Problem::internal)
}

/// Returns the request whose retry created this one, if any.
pub(crate) fn previous(tx: &mut Transaction<'_>, id: &RequestId) -> Result<Option<RequestId>> {
    let key: String = tx.one("SELECT idempotency FROM requests WHERE id = $1", &[id])?;
    Ok(key.strip_prefix(KEY_PREFIX).and_then(|previous| previous.parse().ok()))
}

/// Returns the last of the requests that were created by retrying this one, and then each in turn.
pub(crate) fn latest(
    tx: &mut Transaction<'_>,
    owner: &Subject,
    id: &RequestId,
) -> Result<Option<RequestId>> {
    let sql = "SELECT id FROM requests WHERE subject = $1 AND idempotency = $2";
    let mut latest = None;
    while let Some(next) = tx.first(sql, &[owner, &key(latest.as_ref().unwrap_or(id))?])? {
        latest = Some(next);
    }
    Ok(latest)
}
