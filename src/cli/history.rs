//! The options of the commands for test history.

use std::{num::NonZeroU32, path::PathBuf, str::FromStr, time::SystemTime};

use toki_model::{Branch, CiRunId, ConfigurationName, Malformed, Platform, Project, Timestamp};

use super::{RunOptions, Span};

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Tests {
    /// List the tests of the latest runs
    List(Named),
    /// Show a test's results, newest first
    History {
        /// A test's name, or part of `SUITE NAME`
        name: String,
    },
    /// List the tests that both passed and failed on one source, with the proof
    Flaky(Named),
    /// List the tests that fail on a branch's latest source, and where that began
    Failing(Named),
    /// List the slowest tests, and those that have become slower
    Slow(Named),
}

#[derive(Debug, clap::Args)]
pub(crate) struct Named {
    /// Only the tests whose `SUITE NAME` holds this
    pub(crate) name: Option<String>,
}

// A global option with the id of a run option would set that too.
#[derive(Debug, clap::Args)]
pub(crate) struct Scope {
    /// The project [default: this checkout's]
    #[arg(id = "of_project", long = "project", global = true, value_name = "NAME")]
    pub(crate) project: Option<Project>,
    /// Only runs on this platform
    #[arg(id = "on_platform", long = "platform", global = true, value_name = "OS-ARCH")]
    pub(crate) platform: Option<Platform>,
    /// Only runs on this branch
    #[arg(long, global = true, value_name = "NAME")]
    pub(crate) branch: Option<Branch>,
    /// Only runs since then: 30d, 2026-03-01 [default for flaky and failing: 14d]
    #[arg(long, global = true, value_name = "WHEN")]
    pub(crate) since: Option<Moment>,
    /// Only runs until then
    #[arg(long, global = true, value_name = "WHEN")]
    pub(crate) until: Option<Moment>,
    /// The most to show [default: 50 for history, 20 for slow, else all]
    #[arg(long, global = true, value_name = "N")]
    pub(crate) limit: Option<u32>,
}

/// A length of time ago, or a date or time in UTC.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Moment(pub(crate) Timestamp);

impl FromStr for Moment {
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

#[derive(Debug, clap::Args)]
pub(crate) struct IngestOptions {
    /// Reports, folders to search for *.xml, or - for stdin
    #[arg(required = true, value_name = "FILE")]
    pub(crate) paths: Vec<PathBuf>,
    /// The commit that was tested, by its full name [default: CI's, or the checkout's source]
    #[arg(long, value_name = "SHA")]
    pub(crate) commit: Option<String>,
    /// Where the tests ran [default: CI's, or unknown]
    #[arg(long, value_name = "OS-ARCH")]
    pub(crate) platform: Option<Platform>,
    /// A name that only runs with the same toolchain, features and variables share
    #[arg(long, value_name = "NAME")]
    pub(crate) configuration: Option<ConfigurationName>,
    /// Tells this run from others whose reports are the same [default: CI's]
    #[arg(long, value_name = "ID")]
    pub(crate) run_id: Option<CiRunId>,
    /// The branch that was tested [default: CI's, or the checkout's]
    #[arg(long, value_name = "NAME")]
    pub(crate) branch: Option<Branch>,
    /// The project [default: this checkout's]
    #[arg(long, value_name = "NAME")]
    pub(crate) project: Option<Project>,
}

#[derive(Debug, clap::Args)]
pub(crate) struct StressOptions {
    /// How often to run it
    #[arg(long, default_value = "20", value_name = "N")]
    pub(crate) runs: NonZeroU32,
    /// Start no more runs once one has not passed
    #[arg(long)]
    pub(crate) until_failure: bool,
    /// How many runs to have under way [default: one for each worker of the platform]
    #[arg(long, value_name = "N")]
    pub(crate) jobs: Option<NonZeroU32>,
    /// The test command, and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    pub(crate) line: Vec<String>,
    #[command(flatten)]
    pub(crate) run: RunOptions,
}
