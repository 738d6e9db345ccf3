//! The long-lived processes: the coordinator, the worker, and the two together in the background.

mod background;
mod cas_releases;
mod config_file;
mod coordinator;
mod credentials;
#[cfg(all(unix, feature = "failpoints"))]
mod failpoints;
mod launcher;
mod logging;
mod monitor;
mod settings;
mod storage;
mod worker;

use clap::{CommandFactory, Parser};
use serde_json::json;
use toki_model::{Problem, Result};

use self::monitor::Monitor;
pub(crate) use self::{
    background::background,
    cas_releases::report_release,
    launcher::{ensure_background, running_background, stop_background},
    storage::find_storage,
};
use crate::{
    cli::{Cli, LogFormat, SupervisionOptions},
    console::{Console, error_status},
    home::Home,
};

/// A daemon that a service manager runs. It is implemented by the daemon's options.
pub(crate) trait Daemon: Parser {
    /// The validated options, ready to start from.
    type Plan;

    /// Returns the options that all daemons share.
    fn supervision(&self) -> &SupervisionOptions;

    /// Validates the options, which is all that `--check` does. It changes nothing, so it is safe
    /// while the daemon is running.
    fn plan(self, home: &Home) -> Result<Self::Plan>;

    /// Runs the daemon until it stops.
    async fn serve(home: &Home, plan: Self::Plan, monitor: Option<Monitor>) -> Result<()>;
}

/// Reads the configuration file, if any, then checks or runs the daemon. Returns the exit status.
pub(crate) async fn run<D: Daemon>(home: &Home, console: Console, mut options: D) -> Result<i32> {
    if let Some(path) = &options.supervision().config {
        // Parse again: `options` cannot tell a default from a flag that was given the same value.
        let line = Cli::command().get_matches();
        options = config_file::read(path, line.subcommand().expect("a daemon is a command").1)?;
    }
    let SupervisionOptions { check, monitor, log_format, .. } = options.supervision().clone();
    if check {
        options.plan(home)?;
        console.done(&json!({ "valid": true }), "the configuration is valid");
        return Ok(0);
    }
    logging::start(log_format)?;
    let served = async {
        let plan = options.plan(home)?;
        let monitor = match &monitor {
            Some(address) => Some(Monitor::bind(address, home).await?),
            None => None,
        };
        D::serve(home, plan, monitor).await
    };
    match served.await {
        Ok(()) => {
            tracing::info!("stopped");
            Ok(0)
        }
        // With JSON logs, the final error is also JSON, so that a log collector can parse it.
        Err(Problem { code, message, hint }) if log_format == LogFormat::Json && !console.json => {
            tracing::error!(%code, hint, "{message}");
            Ok(error_status(&code))
        }
        Err(problem) => Err(problem),
    }
}
