//! The options of a snapshot.

use std::path::PathBuf;

/// What a snapshot includes besides the files that Git records, and its size limits.
#[derive(Clone, Debug)]
pub struct SnapshotOptions {
    /// A private folder in which to cache the Git objects that the repository lacks. Clients may
    /// share it.
    pub cache_folder: PathBuf,
    /// The ignored files to send, as paths and globs relative to the repository's root.
    pub include: Vec<String>,
    /// Patterns like those, for files to send byte for byte although Git would change their line
    /// endings.
    pub verbatim: Vec<String>,
    /// The absolute paths of folders outside the repository to send. If one is the root or lies
    /// above it, the worker also keeps the names of the folders that lead to the root.
    pub outside: Vec<PathBuf>,
    /// Whether a commit is sent with the ignored files that the working tree would be: lock files, and
    /// those that `include` matches.
    pub ignored_with_commit: bool,
    /// Whether to send the commit's ancestors and the tags.
    pub history: bool,
    /// The most files that the source may have.
    pub max_files: u64,
    /// The most bytes that its files may total.
    pub max_bytes: u64,
}

impl SnapshotOptions {
    /// Returns options that add nothing, with limits of 500,000 files and 10 GiB.
    pub fn new(cache_folder: impl Into<PathBuf>) -> Self {
        Self {
            cache_folder: cache_folder.into(),
            include: Vec::new(),
            verbatim: Vec::new(),
            outside: Vec::new(),
            ignored_with_commit: false,
            history: false,
            max_files: 500_000,
            max_bytes: 10 << 30,
        }
    }
}
