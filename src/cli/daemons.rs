//! The options of the coordinator and the worker.

use std::{
    num::{NonZeroU16, NonZeroU64},
    path::PathBuf,
};

use clap::ValueHint;
use toki_model::{Label, Platform, RepoName, Subject};
use toki_wire::Address;

use super::{Allowance, Size, Span};

/// The options that both daemons take, for running them under a service manager.
#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Supervision")]
pub(crate) struct SupervisionOptions {
    /// Read options from this TOML file, whose keys are the flag names; flags override the file
    #[arg(long, value_name = "FILE")]
    pub(crate) config: Option<PathBuf>,
    /// Validate the options and the files that they name, and exit
    #[arg(long)]
    pub(crate) check: bool,
    /// Serve /healthz, /readyz and /metrics at this address, over plain HTTP with no authentication
    #[arg(long, value_name = "HOST:PORT")]
    pub(crate) monitor: Option<Address>,
    /// Format of the log on stderr
    #[arg(long, default_value = "text", value_name = "FORMAT")]
    pub(crate) log_format: LogFormat,
}

/// The format of a daemon's log. Documenting a variant would change the layout of `--help`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum LogFormat {
    Text,
    Json,
}

/// The options of `toki coordinator`, which are also the keys of its configuration file.
#[derive(Debug, clap::Parser)]
pub(crate) struct CoordinatorOptions {
    /// Address to listen on; use 0.0.0.0:7420 to accept other machines
    #[arg(long, default_value = "127.0.0.1:7420", value_name = "HOST:PORT")]
    pub(crate) listen: Address,
    /// Address to put in invites, for clients and workers to connect to [default: this machine's]
    #[arg(long, value_name = "HOST:PORT")]
    pub(crate) advertise: Option<Address>,
    /// Your own TLS certificate and its intermediates, in PEM; reloaded when the file changes
    #[arg(long, value_name = "FILE")]
    pub(crate) tls_cert: Option<PathBuf>,
    /// The certificate's private key, in PEM
    #[arg(long, value_name = "FILE")]
    pub(crate) tls_key: Option<PathBuf>,
    /// The private certificate authority that issued it, for invites to pin [default: the
    /// authorities that each peer's system trusts]
    #[arg(long, value_name = "FILE")]
    pub(crate) tls_authority: Option<PathBuf>,
    /// The ledger: a SQLite file or a postgres:// URL [default: TOKI_DATABASE, or SQLite in
    /// Toki's home]
    #[arg(long, value_name = "DATABASE", value_hint = ValueHint::FilePath)]
    pub(crate) database: Option<String>,
    #[command(flatten)]
    pub(crate) blobs: super::storage::BlobOptions,
    /// How long a worker's lease on a request lasts without renewal
    #[arg(long, default_value = "30s", value_name = "D")]
    pub(crate) lease: Span,
    /// Cancel a run if its client stays disconnected for this long, unless it was detached
    #[arg(long, default_value = "60s", value_name = "D")]
    pub(crate) client_timeout: Span,
    /// Platform for requests that specify neither a platform nor a worker
    #[arg(long, value_name = "OS-ARCH")]
    pub(crate) default_platform: Option<Platform>,
    /// Maximum number of queued requests
    #[arg(long, default_value_t = 100_000, value_name = "N")]
    pub(crate) max_queued: u64,
    /// Maximum number of queued requests from one subject (a user or token name)
    #[arg(long, default_value_t = 10_000, value_name = "N")]
    pub(crate) max_queued_per_subject: u64,
    /// Maximum size of an API request body
    #[arg(long, default_value = "1MiB", value_name = "SIZE")]
    pub(crate) max_body: Size,
    /// Maximum size of one upload, such as a source or an artefact
    #[arg(long, default_value = "10GiB", value_name = "SIZE")]
    pub(crate) max_upload: Size,
    /// Maximum total size of one subject's uploads in progress
    #[arg(long, default_value = "20GiB", value_name = "SIZE")]
    pub(crate) max_uploading: Size,
    /// Maximum number of connections from one subject
    #[arg(long, default_value = "1000", value_name = "N")]
    pub(crate) max_connections: NonZeroU64,
    /// Drop a connection that is idle or stalled for this long
    #[arg(long, default_value = "30s", value_name = "D")]
    pub(crate) peer_timeout: Span,
    /// Maximum size of a JUnit report
    #[arg(long, default_value = "256MiB", value_name = "SIZE")]
    pub(crate) max_report: Size,
    /// Maximum nesting depth of a JUnit report's elements
    #[arg(long, default_value_t = 128, value_name = "N")]
    pub(crate) max_report_depth: usize,
    /// How long to keep test history
    #[arg(long, default_value = "90d", value_name = "D")]
    pub(crate) keep_history: Span,
    #[command(flatten)]
    pub(crate) retention: super::storage::RetentionOptions,
    #[command(flatten)]
    pub(crate) supervision: SupervisionOptions,
}

/// The options of `toki worker`, which are also the keys of its configuration file.
#[derive(Debug, clap::Parser)]
pub(crate) struct WorkerOptions {
    /// Join a fleet with this invite; needed only on the first start [default: TOKI_JOIN]
    #[arg(long, value_name = "INVITE")]
    pub(crate) join: Option<String>,
    /// With a reusable invite for POOL, join as POOL.NAME [default: this machine's host name]
    #[arg(long, value_name = "NAME")]
    pub(crate) replica: Option<Subject>,
    /// Number of commands to run at once
    #[arg(long, default_value = "1", value_name = "N")]
    pub(crate) count: NonZeroU16,
    /// A label that requests can select with --worker class:LABEL
    #[arg(long, value_delimiter = ',')]
    pub(crate) label: Vec<Label>,
    /// Also accept cargo nextest run, doc or fmt --check (nextest, doc, fmt), or the commands that start
    /// with these words, such as 'cargo xtask'
    #[arg(long, value_delimiter = ',', value_name = "WHAT")]
    pub(crate) allow: Vec<Allowance>,
    /// Set an environment variable for every command; with no value, pass on the worker's own
    #[arg(long, value_name = "NAME[=VALUE]")]
    pub(crate) env: Vec<String>,
    /// Let requests build from the repository at this path or URL, with --repo NAME
    #[arg(long, value_name = "NAME=LOCATION", value_parser = repository)]
    pub(crate) repo: Vec<(RepoName, String)>,
    /// Disk space that warm workspaces may use
    #[arg(long, default_value = "50GiB", value_name = "SIZE")]
    pub(crate) disk_budget: Size,
    /// Do not observe what builds read; for build scripts that need sudo, at the cost of more rebuilds
    #[arg(long)]
    pub(crate) no_observe: bool,
    /// Run every command at its workspace's real path, in no mount namespace; a new workspace then compiles more
    #[arg(long)]
    pub(crate) no_fixed_path: bool,
    /// Maximum size of a command's log; a longer one keeps only its start and end
    #[arg(long, default_value = "1GiB", value_name = "SIZE")]
    pub(crate) max_log: Size,
    #[command(flatten)]
    pub(crate) supervision: SupervisionOptions,
}

/// Parses the `NAME=LOCATION` of `--repo`.
fn repository(text: &str) -> Result<(RepoName, String), Box<dyn std::error::Error + Send + Sync>> {
    let (name, location) = text
        .split_once('=')
        .filter(|(_, location)| !location.is_empty())
        .ok_or("write it as NAME=LOCATION")?;
    // Git runs in another folder, so a relative path is made absolute.
    let path = std::path::Path::new(location);
    let location = if path.exists() {
        std::path::absolute(path)?.display().to_string()
    } else {
        location.to_owned()
    };
    Ok((name.parse()?, location))
}
