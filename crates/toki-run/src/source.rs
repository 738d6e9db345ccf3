//! Where a run's source comes from, and how a local checkout is snapshotted.

use std::path::{Path, PathBuf};

use toki_model::{Digest, Digester, ObjectId, RepoName, Result, SourceId};
use toki_source::{Checkout, Snapshot, SnapshotOptions};

/// The source that a command is to run against.
#[derive(Clone, Debug)]
#[allow(clippy::large_enum_variant, reason = "a run has only one")]
pub enum SourceSpec {
    /// A checkout on this machine, whose files are sent to the coordinator.
    Local(LocalSource),
    /// A commit that the worker fetches itself.
    Repo {
        /// The name that the operator gave the repository.
        name: RepoName,
        /// The commit's full id.
        commit: ObjectId,
    },
    /// A published Gin snapshot, which the worker fetches itself.
    Gin(SourceId),
}

/// The working tree or a commit of a checkout on this machine.
#[derive(Clone, Debug)]
pub struct LocalSource {
    /// The checkout. The command runs in the subdirectory that it was discovered from.
    pub checkout: Checkout,
    /// The commit to send; the working tree if absent.
    pub commit: Option<String>,
    /// The project's settings for what is sent.
    pub config: SourceConfig,
    /// A private folder for the stat cache and temporary objects. It is created if missing.
    pub cache_folder: PathBuf,
}

/// A project's settings for what its snapshots hold.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SourceConfig {
    /// Patterns for paths to send although Git ignores them.
    pub include: Vec<String>,
    /// Patterns for files to send byte for byte, although Git would change their line endings.
    pub verbatim: Vec<String>,
    /// Whether a commit is sent with the working tree's ignored lock files, and those of `include`.
    pub ignored_with_commit: bool,
    /// Whether to send the commit's ancestors and the tags.
    pub history: bool,
    /// The most files that a snapshot may have; `toki-source`'s default if absent.
    pub max_files: Option<u64>,
    /// The most bytes that a snapshot may have; `toki-source`'s default if absent.
    pub max_bytes: Option<u64>,
}

impl LocalSource {
    /// Returns the working tree of `checkout`, with default settings.
    pub fn new(checkout: Checkout, cache_folder: PathBuf) -> Self {
        Self { checkout, commit: None, config: SourceConfig::default(), cache_folder }
    }

    /// Takes a snapshot that also holds the `outside` paths, which lie beyond the checkout.
    pub(crate) fn snapshot_with(&self, outside: Vec<PathBuf>) -> Result<Snapshot> {
        let defaults = SnapshotOptions::new(self.cache_folder.clone());
        let options = SnapshotOptions {
            include: self.config.include.clone(),
            verbatim: self.config.verbatim.clone(),
            outside,
            ignored_with_commit: self.config.ignored_with_commit,
            history: self.config.history,
            max_files: self.config.max_files.unwrap_or(defaults.max_files),
            max_bytes: self.config.max_bytes.unwrap_or(defaults.max_bytes),
            ..defaults
        };
        toki_blob::create_private_folder(&options.cache_folder)?;
        match &self.commit {
            Some(commit) => self.checkout.commit(commit, &options),
            None => self.checkout.snapshot(&options),
        }
    }
}

/// Returns a digest that tells the checkout at `root` from all others without revealing its path.
pub fn checkout_key(root: &Path) -> Digest {
    Digester::new("toki.checkout/v1")
        .field(gethostname::gethostname().as_encoded_bytes())
        .field(root.as_os_str().as_encoded_bytes())
        .finish()
}
