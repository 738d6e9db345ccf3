//! Disk space that is set aside beside a SQLite ledger. Deleting from a ledger writes to its log, so
//! without this a full disk would stop the garbage collection that could free it.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use fs4::FileExt;
use parking_lot::Mutex;
use toki_ledger::Location;
use toki_model::Result;

/// The size of the reserve: the 16 MB by which the ledger and its log can grow until the log is
/// reused, and one large transaction.
const SIZE: u64 = 24 << 20;
/// The reserve takes no more than one part in this many of a disk.
const DISK_SHARE: u64 = 8;
/// The space that the reserve leaves free, for the small files of a coordinator that is starting.
const MARGIN: u64 = 1 << 20;

/// The file that holds the space; none for a ledger that is not on this machine. It has no content.
pub(crate) struct Reserve(Option<Mutex<PathBuf>>);

impl Reserve {
    pub(crate) fn beside(database: &Location) -> Self {
        match database {
            Location::Sqlite(file) => Self(Some(file.with_added_extension("reserve").into())),
            _ => Self(None),
        }
    }

    /// Frees the space while `work` runs, and then sets aside as much of it as there is.
    pub(crate) fn lend<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let Some(path) = self.0.as_ref().map(Mutex::lock) else { return work() };
        let had_reserve = fs::remove_file(&*path).is_ok();
        let result = work();
        // A database that was refused gets none.
        if (had_reserve || result.is_ok())
            && let Err(error) = allocate(&path)
        {
            tracing::debug!("cannot set space aside in {}: {error}", path.display());
        }
        result
    }
}

fn allocate(path: &Path) -> io::Result<()> {
    let (file, disk) = (File::create(path)?, fs4::statvfs(path)?);
    let spare = disk.available_space().saturating_sub(MARGIN);
    file.allocate(SIZE.min(disk.total_space() / DISK_SHARE).min(spare))
}
