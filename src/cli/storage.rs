//! The options that say where a coordinator keeps things, and for how long.

use std::path::PathBuf;

use toki_coordinator::BlobLocation;
use toki_ledger::{Budget, Retention};
use toki_model::Result;

use super::{Size, Span};
use crate::home::CoordinatorFolder;

#[derive(Debug, clap::Args)]
pub(crate) struct BlobOptions {
    /// A folder or s3://BUCKET/PREFIX for sources, logs and artefacts, which coordinators on one
    /// database share [default: in the home]
    #[arg(long, value_name = "LOCATION", value_hint = clap::ValueHint::DirPath)]
    pub(crate) blobs: Option<String>,
    /// With no AWS keys set, ask the cloud for the role of this machine or pod
    #[arg(long)]
    pub(crate) s3_instance_credentials: bool,
}

impl BlobOptions {
    pub(crate) fn location(&self, folder: &CoordinatorFolder) -> Result<BlobLocation> {
        let Some(text) = &self.blobs else { return Ok(BlobLocation::Folder(folder.blobs())) };
        let mut location = text.parse()?;
        if let BlobLocation::Bucket(bucket) = &mut location {
            bucket.instance_credentials = self.s3_instance_credentials;
        }
        Ok(location)
    }
}

#[derive(Debug, clap::Args)]
pub(crate) struct RetentionOptions {
    /// How long a source is kept after its last use
    #[arg(long, default_value = "14d", value_name = "D")]
    pub(crate) keep_sources: Span,
    /// How much space sources may take
    #[arg(long, default_value = "20GiB", value_name = "SIZE")]
    pub(crate) sources_budget: Size,
    /// How long logs are kept
    #[arg(long, default_value = "30d", value_name = "D")]
    pub(crate) keep_logs: Span,
    /// How much space logs may take
    #[arg(long, default_value = "10GiB", value_name = "SIZE")]
    pub(crate) logs_budget: Size,
    /// How long artefacts and changed files are kept
    #[arg(long, default_value = "7d", value_name = "D")]
    pub(crate) keep_artifacts: Span,
    /// How much space artefacts and changed files may take
    #[arg(long, default_value = "20GiB", value_name = "SIZE")]
    pub(crate) artifacts_budget: Size,
    /// How long a request, its receipt and its idempotency key are kept
    #[arg(long, default_value = "90d", value_name = "D")]
    pub(crate) keep_requests: Span,
    /// How much space requests and receipts may take
    #[arg(long, default_value = "10GiB", value_name = "SIZE")]
    pub(crate) requests_budget: Size,
    /// How often what has expired is deleted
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
            interval: self.gc_interval.0,
        }
    }
}

#[derive(Debug, clap::Args)]
pub(crate) struct BackupOptions {
    #[command(subcommand)]
    pub(crate) restore: Option<Restore>,
    /// Where it goes [default: a new file in the home]
    pub(crate) file: Option<PathBuf>,
    /// Leave out what the folder or bucket of blobs holds
    #[arg(long)]
    pub(crate) without_blobs: bool,
    #[command(flatten)]
    pub(crate) state: StateOptions,
}

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Restore {
    /// Restore a stopped coordinator; every unfinished request becomes indeterminate
    Restore {
        /// What `toki backup` wrote
        #[arg(required_unless_present = "in_place")]
        file: Option<PathBuf>,
        /// The database was restored by other means, or is a replica that may have lagged
        #[arg(long, conflicts_with = "file")]
        in_place: bool,
        #[command(flatten)]
        state: StateOptions,
    },
}

// Where the state of a coordinator that is not running lies.
#[derive(Debug, clap::Args)]
pub(crate) struct StateOptions {
    /// Take the database and the blobs from the coordinator's configuration file
    #[arg(long, value_name = "FILE", conflicts_with_all = ["database", "blobs", "s3_instance_credentials"])]
    pub(crate) config: Option<PathBuf>,
    /// A SQLite file or a postgres:// address [default: TOKI_DATABASE, or what the home's coordinator
    /// last used]
    #[arg(long, value_name = "DATABASE")]
    pub(crate) database: Option<String>,
    #[command(flatten)]
    pub(crate) blobs: BlobOptions,
}

impl StateOptions {
    pub(crate) fn are_given(&self) -> bool {
        self.config.is_some() || self.database.is_some() || self.blobs.blobs.is_some()
    }
}
