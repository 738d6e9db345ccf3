//! The options of the coordinator and the worker.

use std::{
    num::{NonZeroU16, NonZeroU64},
    path::PathBuf,
};

use clap::{
    ValueHint,
    builder::{PossibleValuesParser, TypedValueParser},
};
use toki_model::{Capability, Label, Platform, RepoName, Subject};
use toki_wire::Address;

use super::{Size, Span};

// What both daemons offer whoever runs them.
#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Supervision")]
pub(crate) struct Supervision {
    /// Read options from this TOML file, whose keys are the flags; a flag wins over its key
    #[arg(long, value_name = "FILE")]
    pub(crate) config: Option<PathBuf>,
    /// Check the options and the files that they name, and start nothing
    #[arg(long)]
    pub(crate) check: bool,
    /// Serve /healthz, /readyz and /metrics here, over plain HTTP and to anybody
    #[arg(long, value_name = "HOST:PORT")]
    pub(crate) monitor: Option<Address>,
    /// How the log on stderr is written
    #[arg(long, default_value = "text", value_name = "FORMAT")]
    pub(crate) log_format: LogFormat,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum LogFormat {
    Text,
    Json,
}

#[derive(Debug, clap::Parser)]
pub(crate) struct CoordinatorOptions {
    /// Where to listen; 0.0.0.0:7420 serves other machines
    #[arg(long, default_value = "127.0.0.1:7420", value_name = "HOST:PORT")]
    pub(crate) listen: Address,
    /// The address that invites carry [default: this machine's]
    #[arg(long, value_name = "HOST:PORT")]
    pub(crate) advertise: Option<Address>,
    /// Your own certificate and its intermediates, in PEM; reloaded when it changes
    #[arg(long, value_name = "FILE")]
    pub(crate) tls_cert: Option<PathBuf>,
    /// That certificate's key, in PEM
    #[arg(long, value_name = "FILE")]
    pub(crate) tls_key: Option<PathBuf>,
    /// The private authority behind it, for invites to pin [default: those that peers' systems trust]
    #[arg(long, value_name = "FILE")]
    pub(crate) tls_authority: Option<PathBuf>,
    /// A SQLite file or a postgres:// address [default: TOKI_DATABASE, or SQLite in the home]
    #[arg(long, value_name = "DATABASE", value_hint = ValueHint::FilePath)]
    pub(crate) database: Option<String>,
    #[command(flatten)]
    pub(crate) blobs: super::storage::BlobOptions,
    /// How long a lease lasts without renewal
    #[arg(long, default_value = "30s", value_name = "D")]
    pub(crate) lease: Span,
    /// How long an attached client may stay away before its run is cancelled
    #[arg(long, default_value = "60s", value_name = "D")]
    pub(crate) client_timeout: Span,
    /// The platform of requests that name neither one nor a worker
    #[arg(long, value_name = "OS-ARCH")]
    pub(crate) default_platform: Option<Platform>,
    /// The most requests that may be queued
    #[arg(long, default_value_t = 100_000, value_name = "N")]
    pub(crate) max_queued: u64,
    /// The most requests that one name may have queued
    #[arg(long, default_value_t = 10_000, value_name = "N")]
    pub(crate) max_queued_per_subject: u64,
    /// The largest request body
    #[arg(long, default_value = "1MiB", value_name = "SIZE")]
    pub(crate) max_body: Size,
    /// The largest upload of a source
    #[arg(long, default_value = "10GiB", value_name = "SIZE")]
    pub(crate) max_upload: Size,
    /// How much each subject may be uploading at once
    #[arg(long, default_value = "20GiB", value_name = "SIZE")]
    pub(crate) max_uploading: Size,
    /// How many connections each subject may have
    #[arg(long, default_value = "1000", value_name = "N")]
    pub(crate) max_connections: NonZeroU64,
    /// Drop a connection that is idle or stalled for this long
    #[arg(long, default_value = "30s", value_name = "D")]
    pub(crate) peer_timeout: Span,
    /// The largest JUnit report
    #[arg(long, default_value = "256MiB", value_name = "SIZE")]
    pub(crate) max_report: Size,
    /// How deep a JUnit report's elements may be nested
    #[arg(long, default_value_t = 128, value_name = "N")]
    pub(crate) max_report_depth: usize,
    /// How long test results are kept
    #[arg(long, default_value = "90d", value_name = "D")]
    pub(crate) keep_history: Span,
    #[command(flatten)]
    pub(crate) retention: super::storage::RetentionOptions,
    #[command(flatten)]
    pub(crate) supervision: Supervision,
}

#[derive(Debug, clap::Parser)]
pub(crate) struct WorkerOptions {
    /// Join with this invite; later starts need none [default: TOKI_JOIN]
    #[arg(long, value_name = "INVITE")]
    pub(crate) join: Option<String>,
    /// With a reusable invite for POOL, join as POOL.NAME [default: this machine's name]
    #[arg(long, value_name = "NAME")]
    pub(crate) replica: Option<Subject>,
    /// How many commands to run at once
    #[arg(long, default_value = "1", value_name = "N")]
    pub(crate) count: NonZeroU16,
    /// A class that --worker class:LABEL selects
    #[arg(long, value_delimiter = ',')]
    pub(crate) label: Vec<Label>,
    /// Also run cargo nextest run, cargo doc or cargo fmt --check
    #[arg(long, value_delimiter = ',', value_name = "WHAT")]
    #[arg(value_parser = PossibleValuesParser::new(["nextest", "doc", "fmt"]).try_map(|word| word.parse::<Capability>()))]
    pub(crate) allow: Vec<Capability>,
    /// Give every command a variable, with this value or the one that it has here
    #[arg(long, value_name = "NAME[=VALUE]")]
    pub(crate) env: Vec<String>,
    /// Offer the repository at a path or URL to --repo NAME
    #[arg(long, value_name = "NAME=LOCATION", value_parser = repository)]
    pub(crate) repo: Vec<(RepoName, String)>,
    /// How much disk the warm workspaces may take
    #[arg(long, default_value = "50GiB", value_name = "SIZE")]
    pub(crate) disk_budget: Size,
    /// A longer log keeps only its head and tail
    #[arg(long, default_value = "1GiB", value_name = "SIZE")]
    pub(crate) max_log: Size,
    #[command(flatten)]
    pub(crate) supervision: Supervision,
}

fn repository(text: &str) -> Result<(RepoName, String), Box<dyn std::error::Error + Send + Sync>> {
    let (name, location) = text
        .split_once('=')
        .filter(|(_, location)| !location.is_empty())
        .ok_or("write it as NAME=LOCATION")?;
    // A relative path would mean another place to Git, which runs elsewhere.
    let path = std::path::Path::new(location);
    let location = if path.exists() {
        std::path::absolute(path)?.display().to_string()
    } else {
        location.to_owned()
    };
    Ok((name.parse()?, location))
}
