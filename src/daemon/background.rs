//! The background process: a coordinator and its workers in one process, on a loopback port. Toki
//! starts it when there is no fleet to use.

use std::{env, fs, num::NonZeroU16, path::PathBuf, str::FromStr, thread, time::Duration};

use clap::Parser;
use serde::{Deserialize, Serialize};
use toki_client::Client;
use toki_coordinator::Coordinator;
use toki_model::{IoContext, Malformed, Problem, Result, Role, Timestamp};
use toki_wire::{WorkerState, WorkerStatus};
use toki_worker::{Settings, Worker};
use tokio::{task::block_in_place, time::sleep};
use tokio_util::sync::CancellationToken;

use super::{
    cas_releases,
    credentials::enrol,
    logging,
    settings::{coordinator_settings, worker_settings},
};
use crate::{
    cli::{CoordinatorOptions, LogFormat, Span, Switch, WorkerOptions},
    home::{CoordinatorFolder, Home},
    signals::Signals,
    variables,
};

/// How long the process may be idle before it exits, unless `TOKI_IDLE_TIMEOUT` is set.
const IDLE_TIMEOUT: Duration = Duration::from_secs(30 * 60);

/// How many commands the process runs at once.
struct WorkerCount(NonZeroU16);

impl Default for WorkerCount {
    fn default() -> Self {
        let cores = thread::available_parallelism().map_or(1, usize::from);
        Self(NonZeroU16::new(cores.clamp(4, 8) as u16).expect("it is at least 4"))
    }
}

impl FromStr for WorkerCount {
    type Err = Malformed;

    fn from_str(text: &str) -> Result<Self, Malformed> {
        (text.parse().ok())
            .filter(|count: &NonZeroU16| count.get() <= 64)
            .map(Self)
            .ok_or_else(|| Malformed::new(text, "a number of commands from 1 to 64"))
    }
}

/// The contents of `process.json`, which tells the launcher whether the process started. A clean
/// exit removes the file.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", tag = "format")]
pub(super) enum StartStatus {
    /// The workers are connected, so requests can be submitted.
    #[serde(rename = "ready/v1")]
    Ready {
        pid: u32,
        #[serde(rename = "build")]
        version: ExecutableVersion,
    },
    /// The process exited with this error.
    #[serde(rename = "failed/v1")]
    Failed { problem: Problem },
}

/// The version of an executable, ordered by release number and then by modification time.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct ExecutableVersion {
    release: Vec<u32>,
    modified: Timestamp,
}

impl ExecutableVersion {
    /// Returns the version of the running executable.
    pub(super) fn current() -> Self {
        let numbers = [
            env!("CARGO_PKG_VERSION_MAJOR"),
            env!("CARGO_PKG_VERSION_MINOR"),
            env!("CARGO_PKG_VERSION_PATCH"),
        ];
        let modified =
            toki_contain::own_executable().and_then(fs::metadata).and_then(|file| file.modified());
        Self {
            release: numbers.iter().filter_map(|number| number.parse().ok()).collect(),
            modified: modified.map(Timestamp::from).unwrap_or_default(),
        }
    }
}

impl StartStatus {
    pub(super) fn path(folder: &CoordinatorFolder) -> PathBuf {
        folder.0.join("process.json")
    }

    /// Returns `None` if the file is missing or cannot be parsed.
    pub(super) fn read(folder: &CoordinatorFolder) -> Option<Self> {
        serde_json::from_slice(&fs::read(Self::path(folder)).ok()?).ok()
    }

    fn save(&self, folder: &CoordinatorFolder) -> Result<()> {
        toki_blob::replace(
            &Self::path(folder),
            &serde_json::to_vec(self).map_err(Problem::internal)?,
        )
    }
}

/// Runs the background process until it is idle, stopped or fails.
pub(crate) async fn background(home: &Home) -> Result<()> {
    let folder = home.background();
    let lock = folder.lock()?;
    // The lock is held until the process exits, so a launcher that waits for it also finds the
    // worker's lock free.
    std::mem::forget(lock);
    let served = serve(home, &folder).await;
    match &served {
        Ok(()) => _ = fs::remove_file(StartStatus::path(&folder)),
        Err(problem) => StartStatus::Failed { problem: problem.clone() }.save(&folder)?,
    }
    served
}

/// Starts the coordinator and the worker, and runs them until one stops, a signal arrives or the
/// home is deleted.
async fn serve(home: &Home, folder: &CoordinatorFolder) -> Result<()> {
    logging::start(LogFormat::Text)?;
    let signals = Signals::catch()?;
    let mut options = WorkerOptions::parse_from(["worker", "--allow", "nextest,doc,fmt"]);
    options.disk_budget = variables::read(variables::DISK_BUDGET)?.unwrap_or(options.disk_budget);
    options.count = variables::read::<WorkerCount>(variables::WORKERS)?.unwrap_or_default().0;
    options.no_observe = variables::read(variables::OBSERVE)? == Some(Switch::Off);
    options.no_fixed_path = variables::read(variables::FIXED_PATH)? == Some(Switch::Off);
    let count = options.count;
    let settings = Settings { honours_project_allow: true, ..worker_settings(home, options)? };
    let path = env::var_os("PATH").unwrap_or_default();
    fs::write(folder.search_path(), path.as_encoded_bytes()).at("write", folder.search_path())?;
    let worker = block_in_place(|| Worker::open(&folder.worker(), settings))?;

    let options =
        CoordinatorOptions::parse_from(["coordinator", "--listen", "127.0.0.1:0", "--no-seeds"]);
    let mut settings = coordinator_settings(folder, options)?;
    settings.idle_exit =
        Some(variables::read(variables::IDLE_TIMEOUT)?.map_or(IDLE_TIMEOUT, |Span(span)| span));
    let coordinator = Coordinator::open(settings).await?;
    let admin =
        Client::new(&enrol(&coordinator, Coordinator::ADMIN, Role::Admin, &folder.credential())?)?;
    let state = folder.worker();
    let credential = enrol(
        &coordinator,
        Coordinator::WORKER,
        Role::Worker,
        &toki_worker::credential_file(&state),
    )?;

    let announce_then_watch_home = async {
        announce_ready(&admin, count, folder).await?;
        wait_until_home_is_deleted(folder).await;
        Ok(())
    };
    tokio::select! {
        () = coordinator.serve() => Ok(()),
        worked = worker.run(&credential, CancellationToken::new()) => worked,
        never = cas_releases::keep_delivering(&state) => match never {},
        result = announce_then_watch_home => result,
        () = signals.first.cancelled() => Ok(()),
    }
}

/// Waits for `count` workers to connect, and then saves [`StartStatus::Ready`]. A request submitted
/// before the first would be refused.
async fn announce_ready(
    admin: &Client,
    count: NonZeroU16,
    folder: &CoordinatorFolder,
) -> Result<()> {
    let is_connected = |worker: &&WorkerStatus| worker.state != WorkerState::Reconnecting;
    while admin.workers().await?.iter().filter(is_connected).count() < count.get().into() {
        sleep(Duration::from_millis(2)).await;
    }
    StartStatus::Ready { pid: std::process::id(), version: ExecutableVersion::current() }
        .save(folder)
}

/// Waits until `process.json` is gone, as it is once the home is deleted. No client can reach the
/// process after that.
async fn wait_until_home_is_deleted(folder: &CoordinatorFolder) {
    while StartStatus::path(folder).exists() {
        sleep(Duration::from_secs(1)).await;
    }
}
