//! The options of the commands for test history.

use std::{num::NonZeroU32, path::PathBuf, str::FromStr, time::SystemTime};

use toki_model::{
    Branch, CiRunId, ConfigurationName, Malformed, Platform, Project, Repeats, Timestamp,
};

use super::{RunOptions, Span};

/// The subcommands of `toki tests`.
#[derive(Debug, clap::Subcommand)]
pub(crate) enum TestsCommand {
    /// List the tests of the latest runs
    List(NameFilter),
    /// Show a test's results, newest first
    History {
        /// A test's exact name, or a substring of `SUITE NAME`
        name: String,
    },
    /// List the tests that both passed and failed on the same source, with the runs that show it
    Flaky(NameFilter),
    /// List the tests that fail on a branch's latest source, and the source where each first failed
    Failing(NameFilter),
    /// List the slowest tests, and those that have become slower
    Slow(NameFilter),
    /// Dismiss tests' flaky and failing marks; their results stay, and a new failure counts again
    Forget {
        /// A test's exact name, or a substring of `SUITE NAME` that any number of tests have
        name: String,
    },
}

/// The optional argument that selects tests by name.
#[derive(Debug, clap::Args)]
pub(crate) struct NameFilter {
    /// Show only tests whose `SUITE NAME` contains this text, in any case
    pub(crate) name: Option<String>,
}

/// The options that every subcommand of `toki tests` takes.
// Some have an explicit id, since a global option with the id of a run option would set both.
#[derive(Debug, clap::Args)]
pub(crate) struct HistoryFilter {
    /// The project to query [default: this checkout's]
    #[arg(id = "of_project", long = "project", global = true, value_name = "NAME")]
    pub(crate) project: Option<Project>,
    /// Include only runs on this platform
    #[arg(id = "on_platform", long = "platform", global = true, value_name = "OS-ARCH")]
    pub(crate) platform: Option<Platform>,
    /// Include only runs on this branch
    #[arg(long, global = true, value_name = "NAME")]
    pub(crate) branch: Option<Branch>,
    /// Include only runs since this time, such as 30d or 2026-03-01 [default for flaky and
    /// failing: 14d]
    #[arg(long, global = true, value_name = "WHEN")]
    pub(crate) since: Option<PointInTime>,
    /// Include only runs until this time
    #[arg(long, global = true, value_name = "WHEN")]
    pub(crate) until: Option<PointInTime>,
    /// Maximum number of rows [default: 50 for history, 20 for slow, otherwise all]
    #[arg(long, global = true, value_name = "N")]
    pub(crate) limit: Option<u32>,
}

/// A time, parsed from a duration before now (`30d`) or from a date or time in UTC.
#[derive(Clone, Copy, Debug)]
pub(crate) struct PointInTime(pub(crate) Timestamp);

impl FromStr for PointInTime {
    type Err = Malformed;

    fn from_str(text: &str) -> Result<Self, Malformed> {
        let ago = text.parse().ok().and_then(|Span(ago)| SystemTime::now().checked_sub(ago));
        let dated = |text: &str| humantime::parse_rfc3339_weak(text).ok();
        (ago.or_else(|| dated(text)).or_else(|| dated(&format!("{text} 00:00:00"))))
            .map(|time| Self(time.into()))
            .ok_or_else(|| {
                Malformed::new(text, "a time such as 30d, 2026-03-01 or 2026-03-01T12:00:00Z")
            })
    }
}

/// The options of `toki ingest`.
#[derive(Debug, clap::Args)]
pub(crate) struct IngestOptions {
    /// JUnit XML files, folders to search for *.xml, or - for stdin
    #[arg(required = true, value_name = "FILE")]
    pub(crate) paths: Vec<PathBuf>,
    /// Full hash of the commit that was tested [default: from CI, or the checkout's source]
    #[arg(long, value_name = "SHA")]
    pub(crate) commit: Option<String>,
    /// Platform that the tests ran on [default: from CI, or unknown]
    #[arg(long, value_name = "OS-ARCH")]
    pub(crate) platform: Option<Platform>,
    /// A name for the toolchain, features and variables used; only runs with the same name are
    /// compared
    #[arg(long, value_name = "NAME")]
    pub(crate) configuration: Option<ConfigurationName>,
    /// An id for this CI run, so that identical reports from different runs all count [default:
    /// from CI]
    #[arg(long, value_name = "ID")]
    pub(crate) run_id: Option<CiRunId>,
    /// Branch that was tested [default: from CI, or the checkout's]
    #[arg(long, value_name = "NAME")]
    pub(crate) branch: Option<Branch>,
    /// Project to add the results to [default: this checkout's]
    #[arg(long, value_name = "NAME")]
    pub(crate) project: Option<Project>,
    /// What cases of one name in a report are: `retries` of one test, as gotestsum writes them, or
    /// different tests [default: namesakes]
    #[arg(long, value_name = "KIND")]
    pub(crate) repeats: Option<Repeats>,
}

/// The options of `toki stress`.
#[derive(Debug, clap::Args)]
pub(crate) struct StressOptions {
    /// Number of times to run the command
    #[arg(long, default_value = "20", value_name = "N")]
    pub(crate) runs: NonZeroU32,
    /// Start no more runs after the first one that does not pass
    #[arg(long)]
    pub(crate) until_failure: bool,
    /// Number of runs to submit at a time [default: one for each machine of the platform]
    #[arg(long, value_name = "N")]
    pub(crate) jobs: Option<NonZeroU32>,
    /// The test command, and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    pub(crate) line: Vec<String>,
    #[command(flatten)]
    pub(crate) run: RunOptions,
}

/// The options of `toki triage`.
#[derive(Debug, clap::Args)]
pub(crate) struct TriageOptions {
    /// A request's id, a unique prefix of it, or `last` for this checkout's latest
    #[arg(default_value = "last", value_name = "REQ")]
    pub(crate) request: String,
    /// Compare with the merge base of this revision [default: the main branch]
    #[arg(long, value_name = "REV")]
    pub(crate) base: Option<String>,
}

/// The options of `toki bisect`.
#[derive(Clone, Debug, clap::Args)]
pub(crate) struct BisectOptions {
    /// A revision on which the command passes
    #[arg(long, value_name = "REV")]
    pub(crate) good: String,
    /// A later revision on which it fails
    #[arg(long, default_value = "HEAD", value_name = "REV")]
    pub(crate) bad: String,
    /// How often to run the bad revision before concluding that it passes
    #[arg(long, default_value = "20", value_name = "N")]
    pub(crate) runs: NonZeroU32,
    /// The most commits to try at once [default: one for each free worker; on this machine,
    /// at most one for every four cores]
    #[arg(long, value_name = "N")]
    pub(crate) jobs: Option<NonZeroU32>,
    /// The command, and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    pub(crate) line: Vec<String>,
    #[command(flatten)]
    pub(crate) run: RunOptions,
}
