//! The state that the steps of recording a snapshot add to.

use std::{collections::BTreeSet, path::Path};

use bstr::BString;
use toki_model::{Mount, ObjectId, Result};

use super::{allowance::Allowance, options::SnapshotOptions, verbatim::Verbatim};
use crate::{
    listing::{self, Item},
    object_cache::Scratch,
    repository::Repository,
};

/// The parts of a snapshot that have been recorded so far, from a repository and its submodules.
pub(super) struct Draft {
    pub(super) scratch: Scratch,
    pub(super) allowance: Allowance,
    pub(super) verbatim: Verbatim,
    pub(super) mounts: Vec<Mount>,
    pub(super) overlay: Vec<Item>,
}

impl Draft {
    /// Starts a snapshot. Each `purpose` has its own cache of raw files.
    pub(super) fn new(
        repository: &Repository,
        purpose: &str,
        options: &SnapshotOptions,
    ) -> Result<Self> {
        let scratch = Scratch::open(&options.scratch, repository)?;
        Ok(Self {
            verbatim: Verbatim::load(scratch.memo(repository.folder(), purpose)),
            scratch,
            allowance: Allowance::new(options),
            mounts: Vec::new(),
            overlay: Vec::new(),
        })
    }

    /// Stores the files at `paths` below `folder` byte for byte.
    pub(super) fn copy(&mut self, folder: &Path, paths: BTreeSet<BString>) -> Result<Vec<Item>> {
        let files = paths.into_iter().map(|path| (folder.join(listing::to_native(&path)), path));
        self.verbatim.files(&self.scratch, files)
    }

    /// Stores `items` as a Git tree.
    pub(super) fn tree(&mut self, items: Vec<Item>) -> Result<ObjectId> {
        self.verbatim.tree(&self.scratch, items)
    }
}
