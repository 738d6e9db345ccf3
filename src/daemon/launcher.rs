//! Starts and stops a home's background process.

use std::{
    fs::{self, File},
    process::Child,
    time::Duration,
};

use toki_blob::create_private_folder;
use toki_client::{Client, Credential, is_transient};
use toki_model::{Code, IoContext, Problem, Result};
use toki_wire::Shutdown;
use tokio::time::{Instant, sleep};

use super::background::{ExecutableVersion, StartStatus};
use crate::{
    cli::BACKGROUND,
    home::{CoordinatorFolder, Home},
};

/// How long to wait for each step of starting or stopping the process.
const TIMEOUT: Duration = Duration::from_secs(60);
const POLL_INTERVAL: Duration = Duration::from_millis(2);
/// The size above which the log is deleted when the next process starts.
const MAX_LOG: u64 = 4 << 20;

/// Starts the background process if necessary, and returns a credential for it. A process from an
/// older executable is replaced, unless it is busy.
pub(crate) async fn ensure_background(home: &Home) -> Result<Credential> {
    let folder = home.background();
    if let Some((credential, version)) = ready(&folder)? {
        if version >= ExecutableVersion::current()
            || Client::new(&credential)?.shut_down(Shutdown { if_idle: true }).await.is_err()
        {
            return Ok(credential);
        }
        wait_for(&folder, || {
            Ok((!folder.is_running() || ready(&folder)?.is_some_and(|(_, now)| now != version))
                .then_some(()))
        })
        .await?;
    }

    // Commands that start at the same time take this lock in turn, so only one spawns the process.
    create_private_folder(&folder.0)?;
    let path = folder.0.join("start.lock");
    let start_lock = File::create(&path).at("open", &path)?;
    wait_for(&folder, || Ok(start_lock.try_lock().ok())).await?;
    let mut child: Option<Child> = None;
    wait_for(&folder, || {
        if child.as_mut().is_some_and(|child| matches!(child.try_wait(), Ok(Some(_)))) {
            return Err(match StartStatus::read(&folder) {
                Some(StartStatus::Failed { problem }) => problem,
                _ => process_error(&folder, "exited during start-up"),
            });
        }
        if child.is_none() && !folder.is_running() {
            child = Some(spawn(home)?);
        }
        Ok(ready(&folder)?.map(|(credential, _)| credential))
    })
    .await
}

/// Returns a credential for the background process. Fails, and starts nothing, if it is not running.
pub(crate) fn running_background(home: &Home) -> Result<Credential> {
    ready(&home.background())?.map(|(credential, _)| credential).ok_or_else(|| {
        let message = "the background process is not running";
        Problem::new(Code::CoordinatorUnreachable, message, "any run starts it again")
    })
}

/// Stops the background process, which cancels its active requests. Returns whether one was
/// running.
pub(crate) async fn stop_background(home: &Home) -> Result<bool> {
    let folder = home.background();
    let was_running = folder.is_running();
    let found = wait_for(&folder, || {
        Ok(if folder.is_running() { ready(&folder)?.map(Some) } else { Some(None) })
    });
    if let Some((credential, _)) = found.await? {
        match Client::new(&credential)?.shut_down(Shutdown { if_idle: false }).await {
            Err(problem) if !is_transient(&problem) => return Err(problem),
            _ => wait_for(&folder, || Ok((!folder.is_running()).then_some(()))).await?,
        }
    }
    Ok(was_running)
}

/// Returns the credential and version of the process, if it is running and ready.
fn ready(folder: &CoordinatorFolder) -> Result<Option<(Credential, ExecutableVersion)>> {
    match StartStatus::read(folder) {
        Some(StartStatus::Ready { version, .. }) if folder.is_running() => {
            Ok(Credential::load(&folder.credential())?.map(|credential| (credential, version)))
        }
        _ => Ok(None),
    }
}

fn spawn(home: &Home) -> Result<Child> {
    let folder = home.background();
    _ = fs::remove_file(StartStatus::path(&folder));
    let path = folder.0.join("log");
    if fs::metadata(&path).is_ok_and(|log| log.len() > MAX_LOG) {
        _ = fs::remove_file(&path);
    }
    let log = File::options().create(true).append(true).open(&path).at("open", &path)?;
    let program = crate::executable::path()?;
    toki_contain::spawn_daemon(
        &program,
        &[BACKGROUND.into(), home.0.clone().into()],
        &folder.0,
        log,
    )
    .at("start", &program)
}

/// Polls `check` until it returns a value or an error, for at most [`TIMEOUT`].
async fn wait_for<T>(
    folder: &CoordinatorFolder,
    mut check: impl FnMut() -> Result<Option<T>>,
) -> Result<T> {
    let deadline = Instant::now() + TIMEOUT;
    while Instant::now() < deadline {
        if let Some(found) = check()? {
            return Ok(found);
        }
        sleep(POLL_INTERVAL).await;
    }
    Err(process_error(folder, "does not respond"))
}

/// Builds an error about the background process, with a hint that names its log.
fn process_error(folder: &CoordinatorFolder, how: &str) -> Problem {
    let hint = format!("look at {}", folder.0.join("log").display());
    Problem::new(Code::Io, format!("Toki's background process {how}"), hint)
}
