//! Spares a working tree Git's several walks when only the contents of a few files have changed.
//!
//! A census lists every name in every folder that Git would look into, and is taken after a whole
//! snapshot. While the names, the rules and the index stay as they were, the tree is that snapshot's
//! with the edited files grafted in. Any other change, and any failure here, means a whole snapshot.

mod graft;
mod rules;
mod taking;

use std::{
    fs::{self, DirEntry, Metadata},
    io::Write,
    os::unix::{ffi::OsStringExt, fs::MetadataExt},
    path::{Path, PathBuf},
    thread,
    time::SystemTime,
};

use bstr::BString;
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;
use toki_model::{Digest, ObjectId};

use super::{Scratch, kind_of};
use crate::{
    git::joined,
    listing::{join, to_native},
    repository::Repository,
};

/// About 100 files. With fewer, a census saves less than taking it costs.
const LEAST_INDEX_BYTES: u64 = 8 << 10;
/// Edited files are read on every run until the next census.
const MOST_EDITS: usize = 32;

/// Where a checkout's next census is taken, under the rules as they are now.
pub(super) struct Office<'a> {
    repository: &'a Repository,
    rules: Digest,
    opened: SystemTime,
}

/// The working tree, found without Git's walks.
pub(super) struct Recount {
    rules: Digest,
    pub(super) tree: ObjectId,
    pub(super) paths: Vec<BString>,
    pub(super) bytes: u64,
}

#[derive(Serialize, Deserialize)]
struct Census {
    rules: Digest,
    tree: ObjectId,
    folders: Vec<Folder>,
}

#[derive(Serialize, Deserialize)]
struct Folder {
    path: Vec<u8>,
    /// By name.
    residents: Vec<(Vec<u8>, Resident)>,
}

#[derive(Serialize, Deserialize)]
enum Resident {
    /// A plain file of the tree. It has no stamp if it may have changed since Git read it.
    Editable { mode: u32, stamp: Option<Stamp> },
    /// A link, or a file of Git's rules.
    Fixed { is_sent: bool, stamp: Stamp },
    /// Ignored, or a folder that is listed by itself.
    Other { is_folder: bool },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Stamp {
    inode: u64,
    size: u64,
    modified: (i64, i64),
    changed: (i64, i64),
}

#[derive(Default)]
struct Tally {
    paths: Vec<BString>,
    edited: Vec<BString>,
    bytes: u64,
}

/// The status of the repository's index, unless it is too small to gain by a census.
pub(super) fn index_worth_one(repository: &Repository) -> Option<Metadata> {
    let index = repository.git_dir.join("index").metadata().ok();
    index.filter(|index| index.len() >= LEAST_INDEX_BYTES)
}

/// It holds only if an [`Office`] accepts it.
pub(super) fn recount(scratch: &Scratch, repository: &Repository) -> Option<Recount> {
    let Census { rules, tree, folders } = load(&file(scratch, repository))?;
    let mut all = Tally::default();
    for tally in in_parallel(&folders, |folder| folder.recount(repository.folder()))? {
        all.paths.extend(tally.paths);
        all.edited.extend(tally.edited);
        all.bytes += tally.bytes;
    }
    let edited = Some(all.edited).filter(|edited| edited.len() <= MOST_EDITS)?;
    let tree = graft::onto(scratch, repository, tree, &edited)?;
    Some(Recount { rules, tree, paths: all.paths, bytes: all.bytes })
}

fn file(scratch: &Scratch, repository: &Repository) -> PathBuf {
    scratch.memo(repository.folder(), "census/v1").with_extension("census")
}

/// It is never synced, so it has a checksum.
fn load(file: &Path) -> Option<Census> {
    let bytes = fs::read(file).ok()?;
    let (checksum, body) = bytes.split_first_chunk()?;
    (Digest::of(body).as_bytes() == checksum).then(|| postcard::from_bytes(body).ok())?
}

impl<'a> Office<'a> {
    /// Open it before Git reads the working tree.
    pub(super) fn open(repository: &'a Repository, index: &Metadata) -> Option<Self> {
        let opened = SystemTime::now();
        Some(Self { repository, rules: rules::digest(repository, index)?, opened })
    }

    pub(super) fn accepts(&self, recount: &Recount) -> bool {
        recount.rules == self.rules
    }

    /// Takes the census for a `tree` that Git has just recorded, without the `absent` files of its index.
    pub(super) fn take(
        &self,
        scratch: &Scratch,
        tree: &ObjectId,
        absent: &[BString],
    ) -> Option<()> {
        let folders = taking::folders(scratch, self.repository, tree, absent, self.opened)?;
        let census = Census { rules: self.rules, tree: tree.clone(), folders };
        let bytes = postcard::to_stdvec(&census).ok()?;
        let file = file(scratch, self.repository);
        let mut draft = NamedTempFile::new_in(file.parent()?).ok()?;
        draft
            .write_all(Digest::of(&bytes).as_bytes())
            .and_then(|()| draft.write_all(&bytes))
            .ok()?;
        draft.persist(file).ok().map(drop)
    }
}

impl Folder {
    /// None if more than the contents of editable files has changed.
    fn recount(&self, root: &Path) -> Option<Tally> {
        let found = list(root, &self.path).filter(|found| found.len() == self.residents.len())?;
        let mut tally = Tally::default();
        for ((name, entry), (known, resident)) in found.iter().zip(&self.residents) {
            let status = || entry.metadata().ok();
            let sent = match *resident {
                _ if name != known => return None,
                Resident::Editable { mode, stamp } => {
                    let status = status().filter(|status| kind_of(status).mode() == mode)?;
                    if stamp != Some(Stamp::of(&status)) {
                        tally.edited.push(join(&self.path, name));
                    }
                    Some(status)
                }
                Resident::Fixed { is_sent, stamp } => {
                    is_sent.then_some(status().filter(|status| Stamp::of(status) == stamp)?)
                }
                Resident::Other { is_folder } if entry.file_type().ok()?.is_dir() == is_folder => {
                    None
                }
                Resident::Other { .. } => return None,
            };
            if let Some(status) = sent {
                tally.paths.push(join(&self.path, name));
                tally.bytes += status.len();
            }
        }
        Some(tally)
    }
}

impl Stamp {
    fn of(status: &Metadata) -> Self {
        Self {
            inode: status.ino(),
            size: status.len(),
            modified: (status.mtime(), status.mtime_nsec()),
            changed: (status.ctime(), status.ctime_nsec()),
        }
    }
}

/// By name.
fn list(root: &Path, folder: &[u8]) -> Option<Vec<(Vec<u8>, DirEntry)>> {
    let entries = fs::read_dir(root.join(to_native(folder))).ok()?;
    let named = |entry: DirEntry| (entry.file_name().into_vec(), entry);
    let mut entries = entries.map(|entry| entry.ok().map(named)).collect::<Option<Vec<_>>>()?;
    entries.sort_unstable_by(|a, b| a.0.cmp(&b.0));
    Some(entries)
}

/// Every item's result, in order, unless one has none.
fn in_parallel<T: Sync, U: Send>(
    items: &[T],
    work: impl Fn(&T) -> Option<U> + Sync,
) -> Option<Vec<U>> {
    let share = |share: &[T]| share.iter().map(&work).collect::<Option<Vec<_>>>();
    if items.len() < 128 {
        return share(items);
    }
    let threads = thread::available_parallelism().map_or(1, usize::from).min(8);
    thread::scope(|scope| {
        let shares = items.chunks(items.len().div_ceil(threads));
        let threads: Vec<_> = shares.map(|items| scope.spawn(|| share(items))).collect();
        let shares = threads.into_iter().map(joined).collect::<Option<Vec<_>>>()?;
        Some(shares.into_iter().flatten().collect())
    })
}
