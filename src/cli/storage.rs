//! The options for a coordinator's storage, retention and backups.

use std::path::PathBuf;

use toki_coordinator::BlobLocation;
use toki_ledger::{Budget, Retention};
use toki_model::Result;

use super::{Size, Span};
use crate::home::CoordinatorFolder;

/// The options that locate the blob store.
#[derive(Debug, clap::Args)]
pub(crate) struct BlobOptions {
    /// A folder or s3://BUCKET/PREFIX for sources, logs, artefacts and seeds; coordinators that share a
    /// database must share this too [default: in Toki's home]
    #[arg(long, value_name = "LOCATION", value_hint = clap::ValueHint::DirPath)]
    pub(crate) blobs: Option<String>,
    /// If no AWS keys are set, use the cloud role of this machine or pod
    #[arg(long)]
    pub(crate) s3_instance_credentials: bool,
}

impl BlobOptions {
    /// Returns the blob store that the options name, or else the default one in `folder`.
    pub(crate) fn location(&self, folder: &CoordinatorFolder) -> Result<BlobLocation> {
        let Some(text) = &self.blobs else { return Ok(BlobLocation::Folder(folder.blobs())) };
        let mut location = text.parse()?;
        if let BlobLocation::Bucket(bucket) = &mut location {
            bucket.instance_credentials = self.s3_instance_credentials;
        }
        Ok(location)
    }
}

/// The age and size limits for each kind of data that a coordinator stores.
#[derive(Debug, clap::Args)]
pub(crate) struct RetentionOptions {
    /// How long to keep a source after its last use
    #[arg(long, default_value = "14d", value_name = "D")]
    pub(crate) keep_sources: Span,
    /// Maximum total size of sources
    #[arg(long, default_value = "20GiB", value_name = "SIZE")]
    pub(crate) sources_budget: Size,
    /// How long to keep logs
    #[arg(long, default_value = "30d", value_name = "D")]
    pub(crate) keep_logs: Span,
    /// Maximum total size of logs
    #[arg(long, default_value = "10GiB", value_name = "SIZE")]
    pub(crate) logs_budget: Size,
    /// How long to keep artefacts and changed files
    #[arg(long, default_value = "7d", value_name = "D")]
    pub(crate) keep_artifacts: Span,
    /// Maximum total size of artefacts and changed files
    #[arg(long, default_value = "20GiB", value_name = "SIZE")]
    pub(crate) artifacts_budget: Size,
    /// How long to keep a request, its receipt and its idempotency key
    #[arg(long, default_value = "90d", value_name = "D")]
    pub(crate) keep_requests: Span,
    /// Maximum total size of requests and receipts
    #[arg(long, default_value = "10GiB", value_name = "SIZE")]
    pub(crate) requests_budget: Size,
    /// How long to keep a seed, the build output from which other workers start, after its last use
    #[arg(long, default_value = "14d", value_name = "D")]
    pub(crate) keep_seeds: Span,
    /// Maximum total size of seeds, compressed
    #[arg(long, default_value = "20GiB", value_name = "SIZE")]
    pub(crate) seeds_budget: Size,
    /// How long a build must take to be worth a seed
    #[arg(long, default_value = "5s", value_name = "D")]
    pub(crate) seed_after: Span,
    /// Keep no seeds, so that each worker compiles for itself
    #[arg(long)]
    pub(crate) no_seeds: bool,
    /// How often to delete data that exceeds these limits
    #[arg(long, default_value = "1h", value_name = "D")]
    pub(crate) gc_interval: Span,
}

impl RetentionOptions {
    pub(crate) fn retention(&self) -> Retention {
        let budget = |Span(age), Size(bytes)| Budget { age, bytes };
        Retention {
            sources: budget(self.keep_sources, self.sources_budget),
            logs: budget(self.keep_logs, self.logs_budget),
            artifacts: budget(self.keep_artifacts, self.artifacts_budget),
            requests: budget(self.keep_requests, self.requests_budget),
            seeds: budget(self.keep_seeds, if self.no_seeds { Size(0) } else { self.seeds_budget }),
            seed_after: self.seed_after.0,
            interval: self.gc_interval.0,
        }
    }
}

/// The options of `toki backup`.
#[derive(Debug, clap::Args)]
pub(crate) struct BackupOptions {
    #[command(subcommand)]
    pub(crate) restore: Option<BackupCommand>,
    /// File or folder to write the backup to [default: a new file in Toki's home]
    pub(crate) file: Option<PathBuf>,
    /// Back up only the ledger, without the blob folder or bucket
    #[arg(long)]
    pub(crate) without_blobs: bool,
    #[command(flatten)]
    pub(crate) state: StateOptions,
}

/// The subcommands of `toki backup`.
#[derive(Debug, clap::Subcommand)]
pub(crate) enum BackupCommand {
    /// Restore a stopped coordinator; every unfinished request becomes indeterminate
    Restore {
        /// The file that `toki backup` wrote
        #[arg(required_unless_present = "in_place")]
        file: Option<PathBuf>,
        /// Instead of reading a file, make safe a database that was restored by other means, or a
        /// replica that may have lagged
        #[arg(long, conflicts_with = "file")]
        in_place: bool,
        #[command(flatten)]
        state: StateOptions,
    },
}

/// The options that locate a coordinator's ledger and blobs, for direct access to them.
#[derive(Debug, clap::Args)]
pub(crate) struct StateOptions {
    /// Read the database and blob locations from this coordinator configuration file
    #[arg(long, value_name = "FILE", conflicts_with_all = ["database", "blobs", "s3_instance_credentials"])]
    pub(crate) config: Option<PathBuf>,
    /// The ledger: a SQLite file or a postgres:// URL [default: TOKI_DATABASE, or the one that
    /// this home's coordinator last used]
    #[arg(long, value_name = "DATABASE")]
    pub(crate) database: Option<String>,
    #[command(flatten)]
    pub(crate) blobs: BlobOptions,
}

impl StateOptions {
    /// Whether any of `--config`, `--database` and `--blobs` was given.
    pub(crate) fn are_given(&self) -> bool {
        self.config.is_some() || self.database.is_some() || self.blobs.blobs.is_some()
    }
}
