//! Puts a backup into a database, and makes a ledger that has gone back in time safe to serve.

use std::{
    collections::{HashMap, HashSet},
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use toki_blob::{ObjectName, StateLock, sync_folder};
use toki_model::{Code, Digest, IoContext, Lifecycle, Problem, RequestId, Result, Timestamp};
use toki_wire::AuditAction;

use super::{ArchiveReader, archive::Record, tables};
use crate::{
    Ledger, Location, RealWorld, audit, packs, record,
    sql::{Access, Transaction, migrate},
};

/// The ledger's objects that are really there.
pub type Stock = HashMap<Digest, Vec<ObjectName>>;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Restored {
    /// The requests that were unfinished.
    pub indeterminate: u64,
    /// The blobs that the ledger lists and the store lacks.
    pub missing_blobs: u64,
    /// Where the SQLite ledger that was in the way now lies.
    pub set_aside: Option<PathBuf>,
}

impl Location {
    /// Whether there is no ledger here yet. Asking does not make one.
    pub fn is_empty(&self) -> Result<bool> {
        match self {
            Self::Sqlite(path) => Ok(!path.exists()),
            _ => Ok(migrate::version(&mut *self.connect()?.begin(Access::Write)?)? == 0),
        }
    }

    /// All or nothing, from a backup that has been verified. `stock` is asked for only once
    /// nothing stands in the way.
    pub fn restore(
        &self,
        archive: ArchiveReader,
        stock: impl FnOnce() -> Result<Stock>,
    ) -> Result<Restored> {
        migrate::refuse_newer(archive.about.schema)?;
        let Self::Sqlite(path) = self else {
            if !self.is_empty()? {
                return Err(self.occupied());
            }
            return self.load(archive, &stock()?);
        };
        let _lock = StateLock::take(&path.with_added_extension("lock"), "coordinator")?;
        let folder = path.parent().filter(|folder| *folder != "").unwrap_or(Path::new("."));
        let scratch = tempfile::tempdir_in(folder).at("write in", folder)?;
        let draft = scratch.path().join("ledger");
        let restored = Self::Sqlite(draft.clone()).load(archive, &stock()?)?;
        let set_aside = set_aside(path)?;
        fs::rename(&draft, path).at("write", path)?;
        sync_folder(folder).map(|()| Restored { set_aside, ..restored })
    }

    fn load(&self, archive: ArchiveReader, stock: &Stock) -> Result<Restored> {
        let (database, schema) = (self.connect()?, archive.about.schema);
        let mut tx = Transaction::begin(&*database, Access::Write, &RealWorld)?;
        if migrate::apply(tx.dialect(), schema)? > 0 {
            return Err(self.occupied());
        }
        let tables = tables::of_schema(schema)?;
        // A migration may have put rows in.
        tables.iter().rev().try_for_each(|table| table.clear(&mut tx))?;

        let foreign = archive.invalid("its tables are not those of its schema");
        let (mut expected, mut current) = (tables.iter(), None);
        archive.each_of_ledger(|record| match record {
            Record::Table(heading) => {
                current = expected.next().filter(|table| table.heading == heading);
                current.map(drop).ok_or_else(|| foreign.clone())
            }
            Record::Rows(rows) => current.ok_or_else(|| foreign.clone())?.insert(&mut tx, &rows),
            Record::Blob(_) => Ok(()),
        })?;
        if expected.next().is_some() {
            return Err(foreign);
        }
        if database.is_shared() {
            tables.iter().try_for_each(|table| table.advance_sequence(&mut tx))?;
        }
        migrate::apply(tx.dialect(), migrate::LATEST)?;
        let restored = settle(&mut tx, stock)?;
        tx.commit().map(|()| restored)
    }

    fn occupied(&self) -> Problem {
        Problem::new(
            Code::LedgerNotEmpty,
            format!("{self} holds a ledger already"),
            "create an empty database and give that to --database; nothing has been changed",
        )
    }
}

impl Ledger {
    /// For a database that was restored by other means, or that is a replica which lagged.
    pub fn restore_in_place(&self, stock: &Stock) -> Result<Restored> {
        let tables = if self.is_shared() { tables::of_schema(migrate::LATEST)? } else { vec![] };
        self.write(|tx| {
            tables.iter().try_for_each(|table| table.advance_sequence(tx))?;
            settle(tx, stock)
        })
    }

    pub fn was_restored_within(&self, period: Duration) -> Result<bool> {
        self.read(|tx| {
            let now = tx.now()?;
            Ok(last_restore(tx)?.is_some_and(|then| now < then + period))
        })
    }
}

pub(crate) fn last_restore(tx: &mut Transaction<'_>) -> Result<Option<Timestamp>> {
    tx.first("SELECT CAST(value AS BIGINT) FROM settings WHERE name = 'last restore'", &[])
}

/// The database goes before its log: without that log it would be an older ledger that looks whole.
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

fn settle(tx: &mut Transaction<'_>, stock: &Stock) -> Result<Restored> {
    // First, or a deadline would say "never started" of a request that may have run since.
    let unfinished: Vec<(RequestId, String)> = tx.all(
        "UPDATE requests SET queue_deadline = $1, attended_until = NULL,
             lease_deadline = CASE WHEN lease IS NOT NULL THEN CAST($1 AS BIGINT) END
         WHERE state IN ('queued', 'running', 'indeterminate') OR lease IS NOT NULL
         RETURNING id, state",
        &[&Timestamp(i64::MAX)],
    )?;
    for (id, _) in &unfinished {
        record::amend(tx, id, Lifecycle::restore)?;
    }
    let indeterminate = unfinished.iter().filter(|(_, state)| state != "cancelled").count() as u64;
    let detail = format!("unfinished requests made indeterminate: {indeterminate}");
    audit::record(tx, None, AuditAction::Restore, &"ledger".to_owned(), &detail)?;
    let now = tx.now()?;
    tx.run(
        "INSERT INTO settings (name, value) VALUES ('last restore', $1)
         ON CONFLICT (name) DO UPDATE SET value = $1",
        &[&now.0.to_string()],
    )?;
    Ok(Restored { indeterminate, missing_blobs: relink(tx, stock)?, set_aside: None })
}

/// Points each blob at an object that is there, and has sources that lack one sent again.
fn relink(tx: &mut Transaction<'_>, stock: &Stock) -> Result<u64> {
    let mut missing = HashSet::new();
    for name in tx.all::<ObjectName>("SELECT object FROM blobs WHERE object IS NOT NULL", &[])? {
        match stock.get(&name.digest).map(Vec::as_slice) {
            Some(found) if found.contains(&name) => {}
            Some([other, ..]) => {
                tx.run("UPDATE blobs SET object = $2 WHERE digest = $1", &[&name.digest, other])?;
            }
            _ => _ = missing.insert(name.digest),
        }
    }
    packs::each(tx, |tx, seq, chain| {
        if chain.iter().any(|pack| missing.contains(pack)) {
            tx.run("DELETE FROM packs WHERE seq = $1", &[&seq])?;
        }
        Ok(())
    })?;
    Ok(missing.len() as u64)
}
