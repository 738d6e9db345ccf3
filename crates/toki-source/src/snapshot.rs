//! A snapshot: a source recorded on the client, which can be identified, listed and packed.

mod build_output;
mod builder;
mod code_search;
mod committed;
mod filters;
mod ignored;
mod include;
mod index_copy;
mod large_files;
mod left_out;
mod line_endings;
mod memo;
mod options;
mod outside;
mod raw_files;
mod size_limits;
#[cfg(unix)]
mod stat_cache;
mod working;

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use bstr::BString;
use serde::Serialize;
use toki_model::{Code, GitSource, Problem, Result};

use self::builder::SnapshotBuilder;
pub(crate) use self::{
    committed::{ClonedSubmodules, Submodule, SubmoduleFinder},
    working::object_of,
};
pub use self::{left_out::LeftOut, options::SnapshotOptions};
use crate::{
    Kind, Pack,
    history::HistoryBlob,
    listing,
    object_cache::ObjectCache,
    pack,
    repository::{Commit, Repository},
};

/// A working tree or commit, recorded as Git objects. Later edits do not change it.
#[derive(Debug)]
pub struct Snapshot {
    source: GitSource,
    repository: Repository,
    cache: ObjectCache,
    build_output: BTreeSet<PathBuf>,
    /// The files of a working tree that Git recorded, and whose bytes it may have changed.
    recorded: BTreeSet<BString>,
}

/// How often a working tree is read while its files keep vanishing or changing under Git.
const MAX_TRIES: u32 = 20;

/// A file or link that a snapshot would send.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct SentFile {
    /// Its path from the repository's root, which starts with `../` if it is outside. Bytes that
    /// are not UTF-8 become the replacement character.
    pub path: String,
    /// Whether it is sent although `git add -A` would not record it.
    pub extra: bool,
}

impl Snapshot {
    /// Records the working tree, with its submodules and extra files.
    pub(crate) fn of_working_tree(
        repository: &Repository,
        options: &SnapshotOptions,
    ) -> Result<Self> {
        let record = || {
            let mut builder = SnapshotBuilder::new(repository, "working tree", options)?;
            let source = working::record(&mut builder, repository, options)?;
            Self::finish(builder, source, repository, options)
        };
        for _ in 1..MAX_TRIES {
            match record() {
                Err(problem) if is_concurrent_change(&problem) => {}
                recorded => return recorded,
            }
        }
        record().map_err(|problem| match is_concurrent_change(&problem) {
            true => Problem {
                hint: "if a program keeps changing that file, stop it or list the file in \
                       .gitignore, and try again"
                    .to_owned(),
                ..problem
            },
            false => problem,
        })
    }

    /// Records a commit, with the submodules that `submodules` finds.
    pub(crate) fn of_commit(
        repository: &Repository,
        commit: &Commit,
        submodules: &dyn SubmoduleFinder,
        options: &SnapshotOptions,
    ) -> Result<Self> {
        let mut builder = SnapshotBuilder::new(repository, "commit", options)?;
        committed::record(&mut builder, repository, commit, b"", submodules)?;
        if options.ignored_with_commit {
            ignored::record(&mut builder, repository, commit, options)?;
        }
        let source = GitSource::new(commit.tree.clone(), Some(commit.id.clone()), false);
        Self::finish(builder, source, repository, options)
    }

    /// Returns the description of the source that a request carries.
    pub fn source(&self) -> &GitSource {
        &self.source
    }

    /// Returns the absolute paths of the folders of Cargo's build output that Git does not ignore.
    /// Their untracked files were left out, which the caller should tell the user.
    pub fn unignored_build_output(&self) -> impl Iterator<Item = &Path> {
        self.build_output.iter().map(PathBuf::as_path)
    }

    /// Lists every file and link that a worker would write, sorted by path.
    pub fn files(&self) -> Result<Vec<SentFile>> {
        let source = &self.source;
        let mounts = source.mounts.iter().map(|mount| {
            let folder = "../".repeat(mount.up.into()) + mount.path.as_str();
            (folder.trim_end_matches('/').to_owned(), &mount.tree, mount.up > 0)
        });
        let overlay = source.overlay.iter().map(|tree| (String::new(), tree, true));
        let own = [(String::new(), &source.tree, false)];
        let mut files = BTreeMap::new();
        for (folder, tree, extra) in own.into_iter().chain(mounts).chain(overlay) {
            for item in listing::items(self.cache.git(), tree)? {
                if item.kind != Kind::Folder {
                    files.entry(listing::join(&folder, item.path)).or_insert(extra);
                }
            }
        }
        let sent = |(path, extra): (BString, _)| SentFile { path: path.to_string(), extra };
        Ok(files.into_iter().map(sent).collect())
    }

    /// Packs the snapshot's objects, leaving out those of the first of `bases` whose commit or tree
    /// this repository has.
    pub fn pack(&self, bases: &[GitSource]) -> Result<Pack> {
        (pack::write(&self.repository, &self.cache, &self.source, bases))
            .inspect_err(|problem| self.cache.mark_if_damaged(problem))
    }

    /// Adds the outside folders, the overlay and the history to `source`, and completes the
    /// snapshot.
    fn finish(
        mut builder: SnapshotBuilder,
        mut source: GitSource,
        repository: &Repository,
        options: &SnapshotOptions,
    ) -> Result<Self> {
        source.place = outside::record(&mut builder, repository.folder(), &options.outside)?;
        if !builder.overlay.is_empty() {
            let items = std::mem::take(&mut builder.overlay);
            source.overlay = Some(builder.store_tree(items)?);
        }
        if options.history && source.commit.is_some() {
            source.history =
                Some(builder.cache.store_blob(HistoryBlob::of(repository)?.to_blob())?);
        }
        builder.mounts.sort();
        source.mounts = builder.mounts;
        builder.raw_files.save();
        let SnapshotBuilder { cache, build_output, recorded, .. } = builder;
        Ok(Self { source, repository: repository.clone(), cache, build_output, recorded })
    }
}

/// Whether a snapshot failed because a file vanished or was rewritten while it was being read, as when
/// an editor saves.
fn is_concurrent_change(problem: &Problem) -> bool {
    let signs = ["No such file or directory", "unstable object source", "short read"];
    matches!(problem.code, Code::SourceUnavailable | Code::Io)
        && signs.iter().any(|sign| problem.message.contains(sign))
        && !["cannot run", "external filter"].iter().any(|it| problem.message.contains(it))
}
