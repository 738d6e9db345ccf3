//! The stat cache, which saves Git's walks of a working tree when only a few files' contents
//! changed.
//!
//! The cache is built after a full snapshot, and lists every name in every folder that Git would
//! look into. While the names, Git's rules and the index are unchanged, the working tree is that
//! snapshot's tree with the edited files patched in. Any other change, and any failure here, falls
//! back to a full snapshot.

mod folders;
mod graft;
mod rules;
mod taking;

use std::{
    fs::{self, Metadata},
    io::Write,
    path::{Path, PathBuf},
    time::SystemTime,
};

use bstr::BString;
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;
use toki_model::{Digest, ObjectId};

use self::folders::{Folder, MOST_EDITS, Tally, in_parallel};
use crate::{object_cache::Scratch, repository::Repository};

/// The smallest index, about 100 files, for which the cache saves more time than building it costs.
const LEAST_INDEX_BYTES: u64 = 8 << 10;

/// The builder of a checkout's next stat cache. It also validates a hit against the current rules.
pub(super) struct Office<'a> {
    repository: &'a Repository,
    /// The digest of Git's current rules.
    rules: Digest,
    /// A time before Git read the working tree.
    opened: SystemTime,
}

/// The working tree as found from the stat cache.
pub(super) struct Recount {
    /// The digest of the rules under which the cache was built.
    rules: Digest,
    pub(super) tree: ObjectId,
    /// The path of every file and link in the tree.
    pub(super) paths: Vec<BString>,
    /// Their total size.
    pub(super) bytes: u64,
}

/// The stored cache: a snapshot's tree, and the state of the working tree that gave it.
#[derive(Serialize, Deserialize)]
struct Census {
    rules: Digest,
    tree: ObjectId,
    folders: Vec<Folder>,
}

/// Returns the metadata of the repository's index, unless it is too small for the cache to help.
pub(super) fn index_worth_one(repository: &Repository) -> Option<Metadata> {
    let index = repository.git_dir.join("index").metadata().ok();
    index.filter(|index| index.len() >= LEAST_INDEX_BYTES)
}

/// Finds the working tree from the cache. The hit is valid only if [`Office::accepts`] it.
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

/// Returns the path of a checkout's cache file.
fn file(scratch: &Scratch, repository: &Repository) -> PathBuf {
    scratch.memo(repository.folder(), "census/v1").with_extension("census")
}

/// Reads a cache file. It has a checksum, because it is never synced.
fn load(file: &Path) -> Option<Census> {
    let bytes = fs::read(file).ok()?;
    let (checksum, body) = bytes.split_first_chunk()?;
    (Digest::of(body).as_bytes() == checksum).then(|| postcard::from_bytes(body).ok())?
}

impl<'a> Office<'a> {
    /// Digests the current rules. Call it before Git reads the working tree.
    pub(super) fn open(repository: &'a Repository, index: &Metadata) -> Option<Self> {
        let opened = SystemTime::now();
        Some(Self { repository, rules: rules::digest(repository, index)?, opened })
    }

    /// Whether the hit's cache was built under the current rules.
    pub(super) fn accepts(&self, recount: &Recount) -> bool {
        recount.rules == self.rules
    }

    /// Builds and saves the cache for a `tree` that Git has just recorded. `absent` lists the files
    /// that are in the index but not on disk.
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
