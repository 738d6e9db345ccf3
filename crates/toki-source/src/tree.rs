//! What a workspace needs from a source, whichever provider it comes from.

use std::path::{Path, PathBuf};

use toki_model::{Digest, ObjectId, PlacedSource, Result, SourceId};

/// The name of a file beside the base that Git reads, if it is there, whenever it opens a repository
/// of the source.
pub const TRIPWIRE: &str = "tripwire";

/// A resolved source, ready to be written below some *base* folder.
pub trait Tree: Send + Sync {
    fn placed(&self) -> PlacedSource;

    /// Where the repository's root lies below the base. It is deeper than one folder when
    /// dependencies lie outside the repository.
    fn root(&self) -> &Path;

    /// Every file, link and empty folder, in any order.
    fn entries(&self) -> Result<Vec<Entry>>;

    /// The files whose contents differ from that source's, if it is known that nothing else does.
    fn edits_since(&self, _earlier: SourceId) -> Option<&[Entry]> {
        None
    }

    /// Creates these entries. Their parent folders exist, and nothing lies at their own paths.
    fn write(&self, base: &Path, entries: &[&Entry]) -> Result<()>;

    /// The folders that [`Tree::write_metadata`] owns, such as `.git`, relative to the base.
    fn metadata_paths(&self) -> Vec<PathBuf>;

    /// Changes whenever a build that asks the version control system could get another answer:
    /// with the commit, with tags, and between clean and dirty.
    fn metadata_key(&self) -> Digest;

    /// Makes the metadata folders describe this source, whatever an earlier run did to them.
    /// Call it after [`Tree::write`], with the paths that were `written` since the last call. What is
    /// right already keeps its modification time.
    fn write_metadata(&self, base: &Path, written: &[PathBuf]) -> Result<()>;

    /// Those of `paths` that the source's own ignore rules cover.
    fn ignored(&self, base: &Path, paths: &[PathBuf]) -> Result<Vec<PathBuf>>;
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// Relative to the base.
    pub path: PathBuf,
    pub kind: Kind,
    /// Changes whenever the bytes that [`Tree::write`] gives it could, by way of attributes too.
    pub content: Digest,
    /// The Git object that holds it, if one does.
    pub object: Option<ObjectId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    File,
    Executable,
    Link,
    /// An empty folder, such as a submodule that is not checked out.
    Folder,
}
