//! The stat cache's record of each folder, and its comparison with the disk.

use std::{
    fs::{self, DirEntry, Metadata},
    os::unix::{ffi::OsStringExt, fs::MetadataExt},
    path::Path,
    thread,
};

use bstr::BString;
use serde::{Deserialize, Serialize};

use crate::{
    file_metadata::kind_of,
    git::join_thread,
    listing::{join, to_native},
};

/// The most edited files that a hit may have. Each is read on every run until the cache is rebuilt.
pub(super) const MAX_EDITS: usize = 32;

/// One folder of the working tree in the stat cache.
#[derive(Serialize, Deserialize)]
pub(super) struct CachedFolder {
    pub(super) path: Vec<u8>,
    /// Its entries, sorted by name.
    pub(super) entries: Vec<(Vec<u8>, StatCacheEntry)>,
}

/// What the stat cache knows of one name in a folder.
#[derive(Serialize, Deserialize)]
pub(super) enum StatCacheEntry {
    /// A regular file of the tree, whose edits can be patched in. It has no stamp if it may have
    /// changed since Git read it.
    Editable { mode: u32, stamp: Option<Stamp> },
    /// A link, a `.gitignore` or a `.gitattributes`, any change to which invalidates the cache.
    Fixed { is_sent: bool, stamp: Stamp },
    /// An ignored path, a folder of build output, or a folder that has its own record in the cache.
    Other { is_folder: bool },
}

/// The file metadata that reveals a change. Its `Debug` form is part of the digest of the rules.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Stamp {
    inode: u64,
    size: u64,
    modified: (i64, i64),
    changed: (i64, i64),
}

/// The files that a check of cached folders found: all their paths, the edited ones, and their
/// size.
#[derive(Default)]
pub(super) struct FolderScan {
    pub(super) paths: Vec<BString>,
    pub(super) edited: Vec<BString>,
    pub(super) bytes: u64,
}

impl CachedFolder {
    /// Compares the folder with the disk. Returns `None` if more than editable files' contents
    /// changed.
    pub(super) fn compare(&self, root: &Path) -> Option<FolderScan> {
        let found = list(root, &self.path).filter(|found| found.len() == self.entries.len())?;
        let mut scan = FolderScan::default();
        for ((name, entry), (known, cached)) in found.iter().zip(&self.entries) {
            let status = || entry.metadata().ok();
            let sent = match *cached {
                _ if name != known => return None,
                StatCacheEntry::Editable { mode, stamp } => {
                    let status = status().filter(|status| kind_of(status).mode() == mode)?;
                    if stamp != Some(Stamp::of(&status)) {
                        scan.edited.push(join(&self.path, name));
                    }
                    Some(status)
                }
                StatCacheEntry::Fixed { is_sent, stamp } => {
                    is_sent.then_some(status().filter(|status| Stamp::of(status) == stamp)?)
                }
                StatCacheEntry::Other { is_folder }
                    if entry.file_type().ok()?.is_dir() == is_folder =>
                {
                    None
                }
                StatCacheEntry::Other { .. } => return None,
            };
            if let Some(status) = sent {
                scan.paths.push(join(&self.path, name));
                scan.bytes += status.len();
            }
        }
        Some(scan)
    }
}

impl Stamp {
    pub(super) fn of(status: &Metadata) -> Self {
        Self {
            inode: status.ino(),
            size: status.len(),
            modified: (status.mtime(), status.mtime_nsec()),
            changed: (status.ctime(), status.ctime_nsec()),
        }
    }
}

/// Lists a folder's entries, sorted by name.
pub(super) fn list(root: &Path, folder: &[u8]) -> Option<Vec<(Vec<u8>, DirEntry)>> {
    let entries = fs::read_dir(root.join(to_native(folder))).ok()?;
    let named = |entry: DirEntry| (entry.file_name().into_vec(), entry);
    let mut entries = entries.map(|entry| entry.ok().map(named)).collect::<Option<Vec<_>>>()?;
    entries.sort_unstable_by(|a, b| a.0.cmp(&b.0));
    Some(entries)
}

/// Applies `work` to each item, on several threads if there are many. Returns the results in order,
/// or `None` if any is `None`.
pub(super) fn in_parallel<T: Sync, U: Send>(
    items: &[T],
    work: impl Fn(&T) -> Option<U> + Sync,
) -> Option<Vec<U>> {
    let run_chunk = |chunk: &[T]| chunk.iter().map(&work).collect::<Option<Vec<_>>>();
    if items.len() < 128 {
        return run_chunk(items);
    }
    let threads = thread::available_parallelism().map_or(1, usize::from).min(8);
    thread::scope(|scope| {
        let chunks = items.chunks(items.len().div_ceil(threads));
        let threads: Vec<_> = chunks.map(|items| scope.spawn(|| run_chunk(items))).collect();
        let chunks = threads.into_iter().map(join_thread).collect::<Option<Vec<_>>>()?;
        Some(chunks.into_iter().flatten().collect())
    })
}
