//! A source that has been recorded on the client, and can be named, listed and packed.

mod allowance;
#[cfg(unix)]
mod census;
mod committed;
mod filters;
mod include;
mod index_copy;
mod outside;
mod scratch;
mod verbatim;
mod working;

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use bstr::BString;
use serde::Serialize;
use toki_model::{GitSource, Mount, ObjectId, Result};

use self::{allowance::Allowance, verbatim::Verbatim};
pub(crate) use self::{
    committed::{AsCloned, Submodule, Submodules},
    scratch::Scratch,
    verbatim::kind_of,
    working::object_of,
};
use crate::{
    Kind, Pack,
    history::History,
    listing::{self, Item},
    pack,
    repository::{Commit, Repository},
};

#[derive(Clone, Debug)]
pub struct SnapshotOptions {
    /// A private folder, which clients may share, for objects that the repository does not have.
    pub scratch: PathBuf,
    /// Paths and globs, from the root, of ignored files to send.
    pub include: Vec<String>,
    /// Absolute folders outside the repository to send. One that is the root, or lies above it,
    /// also makes the worker keep the names of the folders that lead to the root.
    pub outside: Vec<PathBuf>,
    /// Whether to send the commit's ancestors and the tags.
    pub history: bool,
    pub max_files: u64,
    pub max_bytes: u64,
}

impl SnapshotOptions {
    pub fn new(scratch: impl Into<PathBuf>) -> Self {
        Self {
            scratch: scratch.into(),
            include: Vec::new(),
            outside: Vec::new(),
            history: false,
            max_files: 500_000,
            max_bytes: 10 << 30,
        }
    }
}

/// Later edits do not change it.
#[derive(Debug)]
pub struct Snapshot {
    source: GitSource,
    repository: Repository,
    scratch: Scratch,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct SentFile {
    /// From the repository's root; it starts with `../` outside. Bytes that are not UTF-8 show as
    /// the replacement character.
    pub path: String,
    /// Whether it is sent although `git add -A` would not record it.
    pub extra: bool,
}

/// What has been gathered so far of a repository and its submodules.
struct Draft {
    scratch: Scratch,
    allowance: Allowance,
    verbatim: Verbatim,
    mounts: Vec<Mount>,
    overlay: Vec<Item>,
}

impl Snapshot {
    pub(crate) fn of_working_tree(
        repository: &Repository,
        options: &SnapshotOptions,
    ) -> Result<Self> {
        let mut draft = Draft::new(repository, "working tree", options)?;
        let source = working::record(&mut draft, repository, &options.include)?;
        draft.finish(source, repository, options)
    }

    pub(crate) fn of_commit(
        repository: &Repository,
        commit: &Commit,
        submodules: &dyn Submodules,
        options: &SnapshotOptions,
    ) -> Result<Self> {
        let mut draft = Draft::new(repository, "commit", options)?;
        committed::record(&mut draft, repository, commit, b"", submodules)?;
        let source = GitSource::new(commit.tree.clone(), Some(commit.id.clone()), false);
        draft.finish(source, repository, options)
    }

    pub fn source(&self) -> &GitSource {
        &self.source
    }

    /// Every file and link that a worker would write, by path.
    pub fn files(&self) -> Result<Vec<SentFile>> {
        let source = &self.source;
        let mounts = source.mounts.iter().map(|mount| {
            let place = "../".repeat(mount.up.into()) + mount.path.as_str();
            (place.trim_end_matches('/').to_owned(), &mount.tree, mount.up > 0)
        });
        let overlay = source.overlay.iter().map(|tree| (String::new(), tree, true));
        let own = [(String::new(), &source.tree, false)];
        let mut files = BTreeMap::new();
        for (place, tree, extra) in own.into_iter().chain(mounts).chain(overlay) {
            for item in listing::items(self.scratch.git(), tree)? {
                if item.kind != Kind::Folder {
                    files.entry(listing::join(&place, item.path)).or_insert(extra);
                }
            }
        }
        let sent = |(path, extra): (BString, _)| SentFile { path: path.to_string(), extra };
        Ok(files.into_iter().map(sent).collect())
    }

    /// Packs it against the first of `bases` whose commit or tree is known here.
    pub fn pack(&self, bases: &[GitSource]) -> Result<Pack> {
        (pack::write(&self.repository, &self.scratch, &self.source, bases))
            .inspect_err(|problem| self.scratch.suspect(problem))
    }
}

impl Draft {
    fn new(repository: &Repository, purpose: &str, options: &SnapshotOptions) -> Result<Self> {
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
    fn copy(&mut self, folder: &Path, paths: BTreeSet<BString>) -> Result<Vec<Item>> {
        let files = paths.into_iter().map(|path| (folder.join(listing::to_native(&path)), path));
        self.verbatim.files(&self.scratch, files)
    }

    fn tree(&mut self, items: Vec<Item>) -> Result<ObjectId> {
        self.verbatim.tree(&self.scratch, items)
    }

    fn finish(
        mut self,
        mut source: GitSource,
        repository: &Repository,
        options: &SnapshotOptions,
    ) -> Result<Snapshot> {
        source.place = outside::record(&mut self, repository.folder(), &options.outside)?;
        if !self.overlay.is_empty() {
            let items = std::mem::take(&mut self.overlay);
            source.overlay = Some(self.tree(items)?);
        }
        if options.history && source.commit.is_some() {
            source.history = Some(self.scratch.store(History::of(repository)?.to_blob())?);
        }
        self.mounts.sort();
        source.mounts = self.mounts;
        self.verbatim.save();
        Ok(Snapshot { source, repository: repository.clone(), scratch: self.scratch })
    }
}
