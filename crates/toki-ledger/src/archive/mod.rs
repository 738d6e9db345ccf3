//! Writes a database's tables into a backup file. It needs no open ledger, so that a database can
//! be backed up before it is migrated.

pub(crate) mod format;
pub(crate) mod tables;

use std::{io::Write, path::Path};

use toki_model::{IoContext, Result};

use self::format::{BackupHeader, BackupWriter};
use crate::{
    SystemEnvironment, settings,
    sql::{Access, Database, Transaction, migrate},
};

/// Writes a backup of a ledger at version `schema` into `folder`, before it is migrated. The backup
/// leaves out the object store.
pub(crate) fn before_migration(database: &dyn Database, schema: u32, folder: &Path) -> Result<()> {
    let mut tx = Transaction::begin(database, Access::Read, &SystemEnvironment)?;
    let path = folder.join(format!("schema-{schema}-{}.backup", tx.now()?.0 / 1000));
    let ledger_id = settings::stored_ledger_id(&mut tx)?;
    toki_blob::replace_with(&path, |file| {
        let mut archive = BackupWriter::new(std::io::BufWriter::new(file), &path)?;
        dump(&mut tx, ledger_id, false, &mut archive)?;
        archive.finish(Ok(()))?.flush().at("write", &path)
    })
}

/// Writes the header and every table, as `tx` sees them.
pub(crate) fn dump(
    tx: &mut Transaction<'_>,
    ledger_id: Option<u64>,
    background: bool,
    archive: &mut BackupWriter<impl Write>,
) -> Result<()> {
    let schema = tx.one(migrate::VERSION, &[])?;
    archive.header(&BackupHeader { schema, taken_at: tx.now()?, ledger_id, background })?;
    for table in tables::of_schema(schema)? {
        archive.table(&table.heading)?;
        table.each_page(tx, |rows| archive.rows(rows))?;
    }
    Ok(())
}
