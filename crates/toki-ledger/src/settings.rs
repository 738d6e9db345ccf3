//! Reads the values of the `settings` table that several operations need.

use toki_model::{Result, Timestamp};

use crate::sql::Transaction;

/// The query for the id in the names of this ledger's objects.
pub(crate) const LEDGER_ID: &str =
    "SELECT CAST(value AS BIGINT) FROM settings WHERE name = 'owner'";

/// Returns the id that the names of this ledger's objects carry, if one has been chosen.
pub(crate) fn stored_ledger_id(tx: &mut Transaction<'_>) -> Result<Option<u64>> {
    tx.first(LEDGER_ID, &[])
}

/// Returns when the ledger was last restored, if ever.
pub(crate) fn last_restore(tx: &mut Transaction<'_>) -> Result<Option<Timestamp>> {
    tx.first("SELECT CAST(value AS BIGINT) FROM settings WHERE name = 'last restore'", &[])
}
