//! The values of the `settings` table that several operations need.

use toki_model::{Result, Timestamp};

use crate::sql::{FromRow, ToValue, Transaction};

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

/// A setting that describes where the ledger is in use, and that a restore therefore removes.
#[derive(Clone, Copy)]
pub(crate) enum Setting {
    /// The name of the object by which coordinators recognise the ledger's blob store.
    BlobStoreMarker,
    /// Present while outbox entries expire with their requests.
    UnreadOutbox,
}

impl Setting {
    pub(crate) const ALL: [Self; 2] = [Self::BlobStoreMarker, Self::UnreadOutbox];

    /// Returns its stored name, which ends with the version of its value's format.
    fn name(self) -> String {
        match self {
            Self::BlobStoreMarker => "blob store marker/v1".to_owned(),
            Self::UnreadOutbox => "unread outbox/v1".to_owned(),
        }
    }

    pub(crate) fn read<T: FromRow>(self, tx: &mut Transaction<'_>) -> Result<Option<T>> {
        tx.first("SELECT value FROM settings WHERE name = $1", &[&self.name()])
    }

    pub(crate) fn is_set(self, tx: &mut Transaction<'_>) -> Result<bool> {
        Ok(self.read::<()>(tx)?.is_some())
    }

    /// Sets it, unless it is set already.
    pub(crate) fn offer(self, tx: &mut Transaction<'_>, value: &dyn ToValue) -> Result<()> {
        let sql = "INSERT INTO settings (name, value) VALUES ($1, $2) ON CONFLICT DO NOTHING";
        tx.run(sql, &[&self.name(), value])
    }

    pub(crate) fn remove(self, tx: &mut Transaction<'_>) -> Result<()> {
        tx.run("DELETE FROM settings WHERE name = $1", &[&self.name()])
    }
}
