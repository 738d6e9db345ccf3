//! Backs up a running ledger, and restores it into either database.

pub(crate) mod restore;

use std::io::Write;

use toki_model::{Digest, Result, Subject};
use toki_wire::AuditAction;

use crate::{BackupWriter, Ledger, archive::dump, audit};

impl Ledger {
    /// Adds an audit entry saying that `by` is about to receive a backup.
    pub fn record_backup(&self, by: &Subject) -> Result<()> {
        self.write(|tx| audit::record(tx, Some(by), AuditAction::Backup, by, "was sent a backup"))
    }

    /// Writes a consistent snapshot of every table. Returns the digests of the blobs that were then
    /// in the object store, which the caller copies.
    pub fn back_up(
        &self,
        background: bool,
        archive: &mut BackupWriter<impl Write>,
    ) -> Result<Vec<Digest>> {
        let ledger_id = Some(self.ledger_id()?);
        self.read(|tx| {
            dump(tx, ledger_id, background, archive)?;
            tx.all("SELECT digest FROM blobs WHERE object IS NOT NULL", &[])
        })
    }
}
