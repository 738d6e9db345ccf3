//! Restores a backup into a database, and makes a restored ledger safe to serve.
//!
//! A restored ledger has forgotten what happened after its backup, so every unfinished request
//! becomes indeterminate.

use std::{
    collections::{HashMap, HashSet},
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use toki_blob::{ObjectName, StateLock, sync_folder};
use toki_model::{Code, Digest, IoContext, Lifecycle, Problem, RequestId, Result, Timestamp};
use toki_wire::AuditAction;

use crate::{
    BackupReader, Ledger, Location, SystemEnvironment,
    archive::{format::BackupEntry, tables},
    audit, lifecycle, packs, seeds,
    settings::{Setting, last_restore},
    sql::{Access, Transaction, migrate},
};

/// The objects of one ledger that the object store holds, by digest.
pub type ObjectInventory = HashMap<Digest, Vec<ObjectName>>;

/// What a restore changed, and what it found missing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RestoreReport {
    /// The number of unfinished requests that became indeterminate.
    pub indeterminate: u64,
    /// The number of blobs that the ledger lists and the object store lacks.
    pub missing_blobs: u64,
    /// Where the previous SQLite file was moved to, if there was one.
    pub set_aside: Option<PathBuf>,
}

impl Location {
    /// Returns whether there is no ledger at this location. It does not create one.
    pub fn is_empty(&self) -> Result<bool> {
        match self {
            Self::Sqlite(path) => Ok(!path.exists()),
            _ => Ok(migrate::version(&mut *self.connect()?.begin(Access::Write)?)? == 0),
        }
    }

    /// Restores a verified backup to this location, atomically. An existing SQLite file is moved
    /// aside; a PostgreSQL database must be empty.
    ///
    /// `list_objects` is called only once the location is known to be available.
    pub fn restore(
        &self,
        archive: BackupReader,
        list_objects: impl FnOnce() -> Result<ObjectInventory>,
    ) -> Result<RestoreReport> {
        migrate::refuse_newer(archive.header.schema)?;
        let Self::Sqlite(path) = self else {
            if !self.is_empty()? {
                return Err(self.not_empty());
            }
            return self.load(archive, &list_objects()?);
        };
        let _lock = StateLock::take(&path.with_added_extension("lock"), "coordinator")?;
        let folder = path.parent().filter(|folder| *folder != "").unwrap_or(Path::new("."));
        let scratch = tempfile::tempdir_in(folder).at("write in", folder)?;
        let draft = scratch.path().join("ledger");
        let restored = Self::Sqlite(draft.clone()).load(archive, &list_objects()?)?;
        let set_aside = set_aside(path)?;
        fs::rename(&draft, path).at("write", path)?;
        sync_folder(folder).map(|()| RestoreReport { set_aside, ..restored })
    }

    /// Creates the backup's schema, inserts its rows and migrates them, in one transaction.
    fn load(&self, archive: BackupReader, inventory: &ObjectInventory) -> Result<RestoreReport> {
        let (database, schema) = (self.connect()?, archive.header.schema);
        let mut tx = Transaction::begin(&*database, Access::Write, &SystemEnvironment)?;
        if migrate::apply(tx.dialect(), schema)? > 0 {
            return Err(self.not_empty());
        }
        let tables = tables::of_schema(schema)?;
        // Remove any rows that the migrations inserted.
        tables.iter().rev().try_for_each(|table| table.clear(&mut tx))?;

        let mismatch = archive.invalid("its tables are not those of its schema");
        let (mut expected, mut current) = (tables.iter(), None);
        archive.each_table_entry(|entry| match entry {
            BackupEntry::Table(heading) => {
                current = expected.next().filter(|table| table.heading == heading);
                current.map(drop).ok_or_else(|| mismatch.clone())
            }
            BackupEntry::Rows(rows) => {
                current.ok_or_else(|| mismatch.clone())?.insert(&mut tx, &rows)
            }
            BackupEntry::Blob(_) => Ok(()),
        })?;
        if expected.next().is_some() {
            return Err(mismatch);
        }
        if database.is_shared() {
            tables.iter().try_for_each(|table| table.advance_sequence(&mut tx))?;
        }
        migrate::apply(tx.dialect(), migrate::LATEST)?;
        let restored = recover(&mut tx, inventory)?;
        tx.commit().map(|()| restored)
    }

    fn not_empty(&self) -> Problem {
        Problem::new(
            Code::LedgerNotEmpty,
            format!("{self} already holds a ledger"),
            "create an empty database and give that to --database; nothing has been changed",
        )
    }
}

impl Ledger {
    /// Makes the ledger safe to serve after its database was restored by other means, or after a
    /// failover to a replica that lagged.
    pub fn restore_in_place(&self, inventory: &ObjectInventory) -> Result<RestoreReport> {
        let tables = if self.is_shared() { tables::of_schema(migrate::LATEST)? } else { vec![] };
        self.write(|tx| {
            tables.iter().try_for_each(|table| table.advance_sequence(tx))?;
            recover(tx, inventory)
        })
    }

    /// Returns whether the ledger was restored less than `period` ago.
    pub fn was_restored_within(&self, period: Duration) -> Result<bool> {
        self.read(|tx| {
            let now = tx.now()?;
            Ok(last_restore(tx)?.is_some_and(|then| now < then + period))
        })
    }
}

/// Renames an existing SQLite database and its companion files, and returns the new path.
///
/// The database is moved first: left without its write-ahead log, it would pass for a complete but
/// older ledger.
fn set_aside(path: &Path) -> Result<Option<PathBuf>> {
    let now = Timestamp::from(std::time::SystemTime::now());
    let (aside, was_there) =
        (path.with_added_extension(format!("replaced-{}", now.0)), path.exists());
    for suffix in ["", "-wal", "-shm"] {
        let [mut from, mut to] = [path, &aside].map(|path| path.as_os_str().to_owned());
        from.push(suffix);
        to.push(suffix);
        if Path::new(&from).exists() {
            fs::rename(&from, to).at("move", from)?;
        }
    }
    Ok(was_there.then_some(aside))
}

/// Makes unfinished requests indeterminate, records the restore, and repairs references to blobs.
fn recover(tx: &mut Transaction<'_>, inventory: &ObjectInventory) -> Result<RestoreReport> {
    // Lift the deadlines first. Otherwise one would report "never started" for a request that may
    // have run after the backup.
    let unfinished: Vec<(RequestId, String, Option<RequestId>)> = tx.all(
        "UPDATE requests SET queue_deadline = $1, attended_until = NULL,
             lease_deadline = CASE WHEN lease IS NOT NULL THEN CAST($1 AS BIGINT) END
         WHERE state IN ('queued', 'running', 'indeterminate') OR lease IS NOT NULL
         RETURNING id, state, parent",
        &[&Timestamp(i64::MAX)],
    )?;
    for (id, ..) in &unfinished {
        lifecycle::update(tx, id, Lifecycle::restore)?;
    }
    Ledger::settle_groups(tx)?;
    let runs =
        unfinished.iter().filter(|(_, state, group)| state != "cancelled" && group.is_none());
    let indeterminate = runs.count() as u64;
    let detail = format!("unfinished requests made indeterminate: {indeterminate}");
    audit::record(tx, None, AuditAction::Restore, &"ledger".to_owned(), &detail)?;
    let now = tx.now()?;
    tx.run(
        "INSERT INTO settings (name, value) VALUES ('last restore', $1)
         ON CONFLICT (name) DO UPDATE SET value = $1",
        &[&now.0.to_string()],
    )?;
    // The blob store may be another now, and the outbox may have been read since the backup.
    Setting::ALL.iter().try_for_each(|setting| setting.remove(tx))?;
    seeds::forget_missing(tx, |name| {
        inventory.get(&name.digest).is_some_and(|found| found.contains(name))
    })?;
    // Nobody waits for these any more, and a drop must not happen twice.
    tx.run("DELETE FROM workspace_calls", &[])?;
    Ok(RestoreReport {
        indeterminate,
        missing_blobs: repair_blobs(tx, inventory)?,
        set_aside: None,
    })
}

/// Points each blob at an object that exists, and forgets the sources that lack a pack so that
/// clients send them again. Returns the number of missing blobs.
fn repair_blobs(tx: &mut Transaction<'_>, inventory: &ObjectInventory) -> Result<u64> {
    let mut missing = HashSet::new();
    for name in tx.all::<ObjectName>("SELECT object FROM blobs WHERE object IS NOT NULL", &[])? {
        match inventory.get(&name.digest).map(Vec::as_slice) {
            Some(found) if found.contains(&name) => {}
            Some([other, ..]) => {
                tx.run("UPDATE blobs SET object = $2 WHERE digest = $1", &[&name.digest, other])?;
            }
            _ => _ = missing.insert(name.digest),
        }
    }
    packs::each_chain(tx, |tx, seq, chain| {
        if chain.iter().any(|pack| missing.contains(pack)) {
            tx.run("DELETE FROM packs WHERE seq = $1", &[&seq])?;
        }
        Ok(())
    })?;
    Ok(missing.len() as u64)
}
