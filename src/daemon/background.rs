//! The no-set-up mode: the same coordinator and worker, in one process, on a private port.

use std::{fs, path::PathBuf, time::Duration};

use clap::Parser;
use serde::{Deserialize, Serialize};
use toki_client::Client;
use toki_coordinator::Coordinator;
use toki_model::{Problem, Result, Role, Timestamp};
use toki_wire::WorkerState;
use toki_worker::Worker;
use tokio::{task::block_in_place, time::sleep};
use tokio_util::sync::CancellationToken;

use super::{coordinator_settings, enrol, logging, releases, worker, worker_settings};
use crate::{
    cli::{CoordinatorOptions, LogFormat, Span, WorkerOptions},
    home::{CoordinatorFolder, Home},
    signals::Signals,
    variables,
};

/// The hidden command that runs it.
pub(crate) const BACKGROUND: &str = "__background";

const IDLE_TIMEOUT: Duration = Duration::from_secs(30 * 60);

/// How the process's start went. It is there only while that is worth knowing.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", tag = "format")]
pub(super) enum Notice {
    #[serde(rename = "ready/v1")]
    Ready { pid: u32, build: Build },
    #[serde(rename = "failed/v1")]
    Failed { problem: Problem },
}

/// Orders executables: by release, and then by when the file was made.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Build {
    release: Vec<u32>,
    modified: Timestamp,
}

impl Build {
    pub(super) fn own() -> Self {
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

impl Notice {
    pub(super) fn path(folder: &CoordinatorFolder) -> PathBuf {
        folder.0.join("process.json")
    }

    pub(super) fn read(folder: &CoordinatorFolder) -> Option<Self> {
        serde_json::from_slice(&fs::read(Self::path(folder)).ok()?).ok()
    }

    fn post(&self, folder: &CoordinatorFolder) -> Result<()> {
        toki_blob::replace(
            &Self::path(folder),
            &serde_json::to_vec(self).map_err(Problem::internal)?,
        )
    }
}

pub(crate) async fn background(home: &Home) -> Result<()> {
    let folder = home.background();
    let lock = folder.lock()?;
    // Only the process's end releases it, so whoever waits for that finds the worker's lock free too.
    std::mem::forget(lock);
    let served = serve(home, &folder).await;
    match &served {
        Ok(()) => _ = fs::remove_file(Notice::path(&folder)),
        Err(problem) => Notice::Failed { problem: problem.clone() }.post(&folder)?,
    }
    served
}

async fn serve(home: &Home, folder: &CoordinatorFolder) -> Result<()> {
    logging::start(LogFormat::Text)?;
    let signals = Signals::catch()?;
    let mut options = WorkerOptions::parse_from(["worker", "--allow", "nextest,doc,fmt"]);
    options.disk_budget = variables::read(variables::DISK_BUDGET)?.unwrap_or(options.disk_budget);
    let settings = worker_settings(home, options)?;
    let worker = block_in_place(|| Worker::open(&folder.worker(), settings))?;

    let options = CoordinatorOptions::parse_from(["coordinator", "--listen", "127.0.0.1:0"]);
    let mut settings = coordinator_settings(folder, options)?;
    settings.idle_exit =
        Some(variables::read(variables::IDLE_TIMEOUT)?.map_or(IDLE_TIMEOUT, |Span(span)| span));
    let coordinator = Coordinator::open(settings).await?;
    let admin =
        Client::new(&enrol(&coordinator, Coordinator::ADMIN, Role::Admin, &folder.credential())?)?;
    let state = folder.worker();
    let credential =
        enrol(&coordinator, Coordinator::WORKER, Role::Worker, &worker::credential_file(&state))?;

    let announce = async {
        // A request that came before the worker would be refused.
        while admin.workers().await?.iter().all(|worker| worker.state == WorkerState::Reconnecting)
        {
            sleep(Duration::from_millis(2)).await;
        }
        Notice::Ready { pid: std::process::id(), build: Build::own() }.post(folder)?;
        // Nobody can reach a process whose home was deleted.
        while Notice::path(folder).exists() {
            sleep(Duration::from_secs(1)).await;
        }
        Ok(())
    };
    tokio::select! {
        () = coordinator.serve() => Ok(()),
        worked = worker.run(&credential, CancellationToken::new()) => worked,
        never = releases::keep_delivering(&state) => match never {},
        announced = announce => announced,
        () = signals.first.cancelled() => Ok(()),
    }
}
