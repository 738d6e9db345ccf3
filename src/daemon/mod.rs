//! The long-lived processes: the coordinator, the worker, and the two together in the background.

mod background;
mod coordinator;
#[cfg(all(unix, feature = "failpoints"))]
mod failpoints;
mod file;
mod launcher;
mod logging;
mod monitor;
mod releases;
mod storage;
mod worker;

use std::{env, ffi::OsString};

use clap::{CommandFactory, Parser};
use serde_json::json;
use toki_client::Credential;
use toki_coordinator::{CertificateFiles, Coordinator};
use toki_ledger::{Location, Policy};
use toki_model::{Code, Identity, Problem, Result, Role, status};

use self::monitor::Monitor;
pub(crate) use self::{
    background::{BACKGROUND, background},
    launcher::{ensure_background, stop_background},
    releases::report_release,
    storage::find_storage,
};
use crate::{
    cli::{Cli, CoordinatorOptions, LogFormat, Supervision, WorkerOptions},
    console::Console,
    home::{CoordinatorFolder, Home},
};

/// The options of a daemon that a supervisor runs.
pub(crate) trait Daemon: Parser {
    type Plan;

    fn supervision(&self) -> &Supervision;

    /// Checks all that `--check` does. It changes nothing, and works beside a running daemon.
    fn plan(self, home: &Home) -> Result<Self::Plan>;

    /// Returns once the daemon has stopped.
    async fn serve(home: &Home, plan: Self::Plan, monitor: Option<Monitor>) -> Result<()>;
}

/// Gives the exit status.
pub(crate) async fn run<D: Daemon>(home: &Home, console: Console, mut options: D) -> Result<i32> {
    if let Some(path) = &options.supervision().config {
        // Parsed options do not tell a default from a flag that repeats it.
        let line = Cli::command().get_matches();
        options = file::read(path, line.subcommand().expect("a daemon is a command").1)?;
    }
    let Supervision { check, monitor, log_format, .. } = options.supervision().clone();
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
        // Whoever collects the log gets its last line in the same form.
        Err(Problem { code, message, hint }) if log_format == LogFormat::Json && !console.json => {
            tracing::error!(%code, hint, "{message}");
            Ok(if code == Code::Usage { status::USAGE } else { status::UNABLE })
        }
        Err(problem) => Err(problem),
    }
}

/// The options in a coordinator's configuration file alone.
fn coordinator_file(path: &std::path::Path) -> Result<CoordinatorOptions> {
    let no_flags =
        <CoordinatorOptions as clap::CommandFactory>::command().get_matches_from(["toki"]);
    file::read(path, &no_flags)
}

fn coordinator_settings(
    folder: &CoordinatorFolder,
    options: CoordinatorOptions,
) -> Result<toki_coordinator::Settings> {
    let certificate = match (options.tls_cert, options.tls_key, options.tls_authority) {
        (None, None, None) => None,
        (Some(chain), Some(key), authority) => Some(CertificateFiles { chain, key, authority }),
        _ => {
            let message = "a certificate of your own needs both --tls-cert and --tls-key";
            let hint = "give both, or no --tls option to use the built-in authority";
            return Err(Problem::new(Code::InvalidConfiguration, message, hint));
        }
    };
    Ok(toki_coordinator::Settings {
        listen: options.listen,
        advertise: options.advertise,
        certificate,
        database: options
            .database
            .map_or_else(|| Ok(Location::Sqlite(folder.database())), |text| text.parse())?,
        blobs: options.blobs.location(folder)?,
        policy: Policy {
            client_patience: options.client_timeout.0,
            max_queued: options.max_queued,
            max_queued_per_subject: options.max_queued_per_subject,
            default_platform: options.default_platform,
            history_retention: options.keep_history.0,
            retention: options.retention.retention(),
            backups: Some(folder.backups()),
            ..Policy::with_lease(options.lease.0)
        },
        max_body: options.max_body.0.try_into().unwrap_or(usize::MAX),
        max_blob: options.max_upload.0,
        max_report: options.max_report.0,
        max_report_depth: options.max_report_depth,
        max_connections: options.max_connections.get(),
        max_uploading: options.max_uploading.0,
        peer_timeout: options.peer_timeout.0,
        idle_exit: None,
    })
}

fn worker_settings(home: &Home, options: WorkerOptions) -> Result<toki_worker::Settings> {
    let variable = |text: &String| match text.split_once('=') {
        Some((name, value)) => Ok((OsString::from(name), OsString::from(value))),
        None => env::var_os(text).map(|value| (text.into(), value)).ok_or_else(|| {
            Problem::new(
                Code::Usage,
                format!("--env names {text:?}, which is not set"),
                "set it, or write NAME=VALUE",
            )
        }),
    };
    Ok(toki_worker::Settings {
        toolchains: home.toolchains(),
        count: options.count.get(),
        labels: options.label.into_iter().collect(),
        allow: options.allow.into_iter().collect(),
        env: options.env.iter().map(variable).collect::<Result<_>>()?,
        repositories: options.repo.into_iter().collect(),
        disk_budget: options.disk_budget.0,
        max_log: options.max_log.0,
    })
}

/// Keeps a credential for somebody on the coordinator's own machine at `path`.
fn enrol(
    coordinator: &Coordinator,
    name: &str,
    role: Role,
    path: &std::path::Path,
) -> Result<Credential> {
    let identity = Identity { subject: name.parse().map_err(Problem::internal)?, role };
    let earlier = Credential::load(path).ok().flatten();
    let token =
        coordinator.enrol(&identity, earlier.as_ref().map(|earlier| earlier.token.clone()))?;
    let credential = Credential::new(coordinator.local_endpoint(), token);
    if earlier.as_ref() != Some(&credential) {
        credential.save(path)?;
    }
    Ok(credential)
}
