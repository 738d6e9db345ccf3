//! Reads the values of the `settings` table that several operations need.

use toki_model::{Result, Timestamp};

use crate::sql::Transaction;

/// The query for the ledger's id: a random number that is part of the name of each object that it
/// keeps in the blob store. The setting is named `owner`.
pub(crate) const LEDGER_ID: &str =
    "SELECT CAST(value AS BIGINT) FROM settings WHERE name = 'owner'";

/// Returns the ledger's id (see [`LEDGER_ID`]), or `None` if it has not been generated yet.
pub(crate) fn stored_ledger_id(tx: &mut Transaction<'_>) -> Result<Option<u64>> {
    tx.first(LEDGER_ID, &[])
}

/// Returns when the ledger was last restored, if ever.
pub(crate) fn last_restore(tx: &mut Transaction<'_>) -> Result<Option<Timestamp>> {
    tx.first("SELECT CAST(value AS BIGINT) FROM settings WHERE name = 'last restore'", &[])
}
