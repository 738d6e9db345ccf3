//! The interface through which a workspace reads a source, whether it comes from Git or Gin.

use std::path::{Path, PathBuf};

use toki_model::{Digest, ObjectId, PlacedSource, Result, SourceId};

/// A resolved source, ready to be written below a folder that is called the *base*.
pub trait Tree: Send + Sync {
    /// Returns the source's identity and commit, as a receipt records them.
    fn placed(&self) -> PlacedSource;

    /// Returns the path of the repository's root, relative to the base. It is more than one folder
    /// deep when dependencies lie outside the repository.
    fn root(&self) -> &Path;

    /// Lists every file, link and empty folder, in any order.
    fn entries(&self) -> Result<Vec<Entry>>;

    /// Returns the files whose contents differ from those of the `earlier` source, if it is known
    /// that nothing else differs.
    fn edits_since(&self, _earlier: SourceId) -> Option<&[Entry]> {
        None
    }

    /// Creates these entries. Their parent folders must exist, and their own paths must not.
    fn write(&self, base: &Path, entries: &[&Entry]) -> Result<()>;

    /// Lists the folders that [`Tree::write_metadata`] owns, such as `.git`, relative to the base.
    fn metadata_paths(&self) -> Vec<PathBuf>;

    /// Returns a digest that changes whenever a build that queries version control could get a
    /// different answer: with the commit, with tags, and between clean and dirty.
    fn metadata_key(&self) -> Digest;

    /// Makes the metadata folders describe this source, whatever an earlier run did to them.
    /// Call it after [`Tree::write`], with the paths that were `written` since the last call. Files
    /// that are already correct keep their modification times.
    fn write_metadata(&self, base: &Path, written: &[PathBuf]) -> Result<()>;

    /// Returns those of `paths` that the source's own ignore rules match.
    fn ignored(&self, base: &Path, paths: &[PathBuf]) -> Result<Vec<PathBuf>>;
}

/// One file, link or empty folder of a [`Tree`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// Its path, relative to the base.
    pub path: PathBuf,
    /// Whether it is a file, an executable, a link or a folder.
    pub kind: Kind,
    /// A digest that changes whenever the bytes that [`Tree::write`] writes could, including
    /// through a change of Git attributes.
    pub content: Digest,
    /// The Git blob that holds it. It is absent for a folder, and for a source from Gin.
    pub object: Option<ObjectId>,
}

/// The type of an [`Entry`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A regular file that is not executable.
    File,
    /// A regular file that is executable.
    Executable,
    /// A symbolic link.
    Link,
    /// An empty folder, such as a submodule that is not checked out.
    Folder,
}
