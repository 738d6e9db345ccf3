//! Copies a ledger out at one moment, and back into either database.

mod archive;
mod restore;
mod tables;

use std::{io::Write, path::Path};

use toki_model::{Digest, IoContext, Result, Subject};
use toki_wire::AuditAction;

pub(crate) use self::restore::last_restore;
pub use self::{
    archive::{About, ArchiveReader, ArchiveWriter, BlobPart, Contents},
    restore::{Restored, Stock},
};
use crate::{
    Ledger, RealWorld, audit,
    sql::{Access, Database, Transaction, migrate},
};

impl Ledger {
    /// Records who is about to be sent a backup.
    pub fn note_backup(&self, by: &Subject) -> Result<()> {
        self.write(|tx| audit::record(tx, Some(by), AuditAction::Backup, by, "was sent a backup"))
    }

    /// Writes every table as it was at one moment, and names the blobs that then lay in objects.
    pub fn back_up(
        &self,
        background: bool,
        archive: &mut ArchiveWriter<impl Write>,
    ) -> Result<Vec<Digest>> {
        let owner = Some(self.object_owner()?);
        self.read(|tx| {
            dump(tx, owner, background, archive)?;
            tx.all("SELECT digest FROM blobs WHERE object IS NOT NULL", &[])
        })
    }
}

/// Keeps a copy of a ledger that is about to be migrated from `schema`, without its objects.
pub(crate) fn before_migration(database: &dyn Database, schema: u32, folder: &Path) -> Result<()> {
    let mut tx = Transaction::begin(database, Access::Read, &RealWorld)?;
    let path = folder.join(format!("schema-{schema}-{}.backup", tx.now()?.0 / 1000));
    let owner = crate::blobs::stored_owner(&mut tx)?;
    toki_blob::replace_with(&path, |file| {
        let mut archive = ArchiveWriter::new(std::io::BufWriter::new(file), &path)?;
        dump(&mut tx, owner, false, &mut archive)?;
        archive.finish(Ok(()))?.flush().at("write", &path)
    })
}

fn dump(
    tx: &mut Transaction<'_>,
    owner: Option<u64>,
    background: bool,
    archive: &mut ArchiveWriter<impl Write>,
) -> Result<()> {
    let schema = tx.one(migrate::VERSION, &[])?;
    archive.about(&About { schema, taken_at: tx.now()?, owner, background })?;
    for table in tables::of_schema(schema)? {
        archive.table(&table.heading)?;
        table.each_page(tx, |rows| archive.rows(rows))?;
    }
    Ok(())
}
