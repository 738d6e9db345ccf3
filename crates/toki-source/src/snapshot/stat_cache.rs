//! The stat cache, which saves Git's walks of a working tree when only a few files' contents
//! changed.
//!
//! The cache is built after a full snapshot, and lists every name in every folder that Git would
//! look into. While the names, Git's rules and the index are unchanged, the working tree is that
//! snapshot's tree with the edited files patched in. Any other change, and any failure here, falls
//! back to a full snapshot.

mod build;
mod folders;
mod patch;
mod rules;

use std::{
    collections::BTreeSet,
    fs::{self, Metadata},
    io::Write,
    path::{Path, PathBuf},
    time::SystemTime,
};

use bstr::BString;
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;
use toki_model::{Digest, ObjectId};

use self::folders::{CachedFolder, FolderScan, MAX_EDITS, Stamp, in_parallel};
use super::build_output::is_build_output;
use crate::{listing::to_native, object_cache::ObjectCache, repository::Repository};

/// The smallest index, about 100 files, for which the cache saves more time than building it costs.
const MIN_INDEX_BYTES: u64 = 8 << 10;

/// The builder of a checkout's next stat cache. It also validates a hit against the current rules.
pub(super) struct StatCacheBuilder<'a> {
    repository: &'a Repository,
    /// The digest of Git's current rules.
    rules: Digest,
    /// A time before Git read the working tree.
    opened: SystemTime,
}

/// The working tree as found from the stat cache.
pub(super) struct StatCacheHit {
    /// The digest of the rules under which the cache was built.
    rules: Digest,
    pub(super) tree: ObjectId,
    /// The path of every file and link in the tree.
    pub(super) paths: Vec<BString>,
    /// Their total size.
    pub(super) bytes: u64,
    /// The folders of build output that are left out of the tree.
    pub(super) build_output: BTreeSet<BString>,
}

/// The stored cache: a snapshot's tree, and the state of the working tree that gave it.
#[derive(Serialize, Deserialize)]
struct StatCache {
    rules: Digest,
    tree: ObjectId,
    folders: Vec<CachedFolder>,
    build_output: Vec<BuildOutputFolder>,
}

/// A folder of unignored build output. Its contents are not cached, so that a build keeps the cache
/// valid.
#[derive(PartialEq, Serialize, Deserialize)]
struct BuildOutputFolder {
    path: Vec<u8>,
    /// The stamp of its own `.gitignore`, with which the user may come to ignore it.
    ignore_file: Option<Stamp>,
}

impl BuildOutputFolder {
    /// Examines the folder at `path`. Returns `None` if it is not build output.
    fn read(repository: &Repository, path: &[u8]) -> Option<Self> {
        let folder = repository.folder().join(to_native(path));
        let ignore_file = folder.join(".gitignore").metadata().ok().as_ref().map(Stamp::of);
        is_build_output(&folder).then(|| Self { path: path.to_vec(), ignore_file })
    }
}

/// Returns the metadata of the repository's index, unless it is too small for the cache to help.
pub(super) fn index_if_large_enough(repository: &Repository) -> Option<Metadata> {
    let index = repository.index()?.metadata().ok();
    index.filter(|index| index.len() >= MIN_INDEX_BYTES)
}

/// Finds the working tree from the cache. The hit is valid only if [`StatCacheBuilder::accepts`]
/// it.
pub(super) fn look_up(object_cache: &ObjectCache, repository: &Repository) -> Option<StatCacheHit> {
    let StatCache { rules, tree, folders, build_output } =
        load(&cache_file(object_cache, repository))?;
    let unchanged = |cached: BuildOutputFolder| {
        (BuildOutputFolder::read(repository, &cached.path)? == cached).then(|| cached.path.into())
    };
    let build_output = build_output.into_iter().map(unchanged).collect::<Option<_>>()?;
    let mut all = FolderScan::default();
    for scan in in_parallel(&folders, |folder| folder.compare(repository.folder()))? {
        all.paths.extend(scan.paths);
        all.edited.extend(scan.edited);
        all.bytes += scan.bytes;
    }
    let edited = Some(all.edited).filter(|edited| edited.len() <= MAX_EDITS)?;
    let tree = patch::apply(object_cache, repository, tree, &edited)?;
    Some(StatCacheHit { rules, tree, paths: all.paths, bytes: all.bytes, build_output })
}

/// Returns the path of a checkout's stat cache. On disk it is called a `census`.
fn cache_file(object_cache: &ObjectCache, repository: &Repository) -> PathBuf {
    object_cache.metadata_file(repository.folder(), "census/v2").with_extension("census")
}

/// Reads a cache file. It has a checksum, because it is never synced.
fn load(file: &Path) -> Option<StatCache> {
    let bytes = fs::read(file).ok()?;
    let (checksum, body) = bytes.split_first_chunk()?;
    (Digest::of(body).as_bytes() == checksum).then(|| postcard::from_bytes(body).ok())?
}

impl<'a> StatCacheBuilder<'a> {
    /// Digests the current rules. Call it before Git reads the working tree.
    pub(super) fn new(repository: &'a Repository, index: &Metadata) -> Option<Self> {
        let opened = SystemTime::now();
        Some(Self { repository, rules: rules::digest(repository, index)?, opened })
    }

    /// Whether the hit's cache was built under the current rules.
    pub(super) fn accepts(&self, hit: &StatCacheHit) -> bool {
        hit.rules == self.rules
    }

    /// Builds and saves the cache for a `tree` that Git has just recorded. `absent` lists the files
    /// that are in the index but not on disk, and `build_output` the folders that were left out.
    pub(super) fn build(
        &self,
        object_cache: &ObjectCache,
        tree: &ObjectId,
        absent: &[BString],
        build_output: &BTreeSet<BString>,
    ) -> Option<()> {
        let folders =
            build::folders(object_cache, self.repository, tree, absent, build_output, self.opened)?;
        let read = |path: &BString| BuildOutputFolder::read(self.repository, path);
        let build_output = build_output.iter().map(read).collect::<Option<_>>()?;
        let stored = StatCache { rules: self.rules, tree: tree.clone(), folders, build_output };
        let bytes = postcard::to_stdvec(&stored).ok()?;
        let file = cache_file(object_cache, self.repository);
        let mut temporary = NamedTempFile::new_in(file.parent()?).ok()?;
        temporary
            .write_all(Digest::of(&bytes).as_bytes())
            .and_then(|()| temporary.write_all(&bytes))
            .ok()?;
        temporary.persist(file).ok().map(drop)
    }
}
