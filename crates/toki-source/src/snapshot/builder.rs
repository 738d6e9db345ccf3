//! The state that the steps of recording a snapshot add to.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use bstr::BString;
use toki_model::{Mount, ObjectId, Result};

use super::{options::SnapshotOptions, raw_files::RawFileWriter, size_limits::SizeLimits};
use crate::{
    listing::{self, TreeItem},
    object_cache::ObjectCache,
    repository::Repository,
};

/// The parts of a snapshot that have been recorded so far, from a repository and its submodules.
pub(super) struct SnapshotBuilder {
    pub(super) cache: ObjectCache,
    pub(super) size_limits: SizeLimits,
    pub(super) raw_files: RawFileWriter,
    pub(super) mounts: Vec<Mount>,
    pub(super) overlay: Vec<TreeItem>,
    /// The folders of build output whose untracked files were left out, as absolute paths.
    pub(super) build_output: BTreeSet<PathBuf>,
    /// The files of a working tree that Git recorded, and that are not in the overlay.
    pub(super) recorded: BTreeSet<BString>,
}

impl SnapshotBuilder {
    /// Starts a snapshot. Each `purpose` has its own cache of raw files.
    pub(super) fn new(
        repository: &Repository,
        purpose: &str,
        options: &SnapshotOptions,
    ) -> Result<Self> {
        let cache = ObjectCache::open(&options.cache_folder, repository)?;
        Ok(Self {
            raw_files: RawFileWriter::load(cache.metadata_file(repository.folder(), purpose)),
            cache,
            size_limits: SizeLimits::new(options),
            mounts: Vec::new(),
            overlay: Vec::new(),
            build_output: BTreeSet::new(),
            recorded: BTreeSet::new(),
        })
    }

    /// Notes that these `folders` below `root` hold build output that was left out.
    pub(super) fn note_build_output(&mut self, root: &Path, folders: &BTreeSet<BString>) {
        self.build_output.extend(folders.iter().map(|path| root.join(listing::to_native(path))));
    }

    /// Stores the files at `paths` below `folder` byte for byte.
    pub(super) fn store_raw_files(
        &mut self,
        folder: &Path,
        paths: BTreeSet<BString>,
    ) -> Result<Vec<TreeItem>> {
        let files = paths.into_iter().map(|path| (folder.join(listing::to_native(&path)), path));
        self.raw_files.files(&self.cache, files)
    }

    /// Stores `items` as a Git tree.
    pub(super) fn store_tree(&mut self, items: Vec<TreeItem>) -> Result<ObjectId> {
        self.raw_files.tree(&self.cache, items)
    }
}
