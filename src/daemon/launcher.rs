//! Starts and stops a home's background process.

use std::{
    env,
    fs::{self, File},
    process::Child,
    time::Duration,
};

use toki_blob::create_private_folder;
use toki_client::{Client, Credential, is_transient};
use toki_model::{Code, IoContext, Problem, Result};
use toki_wire::Shutdown;
use tokio::time::{Instant, sleep};

use super::background::{BACKGROUND, Build, Notice};
use crate::home::{CoordinatorFolder, Home};

const PATIENCE: Duration = Duration::from_secs(60);
const POLL: Duration = Duration::from_millis(2);
/// A longer log starts anew with the next process.
const MAX_LOG: u64 = 4 << 20;

/// The credential of a background process that is ready, and no older than this program unless it
/// is busy.
pub(crate) async fn ensure_background(home: &Home) -> Result<Credential> {
    let folder = home.background();
    if let Some((credential, build)) = ready(&folder)? {
        if build >= Build::own()
            || Client::new(&credential)?.shut_down(Shutdown { if_idle: true }).await.is_err()
        {
            return Ok(credential);
        }
        wait_for(&folder, || {
            Ok((!folder.is_running() || ready(&folder)?.is_some_and(|(_, now)| now != build))
                .then_some(()))
        })
        .await?;
    }

    // Simultaneous first commands take turns, and all but one find the process running.
    create_private_folder(&folder.0)?;
    let path = folder.0.join("start.lock");
    let turn = File::create(&path).at("open", &path)?;
    wait_for(&folder, || Ok(turn.try_lock().ok())).await?;
    let mut child: Option<Child> = None;
    wait_for(&folder, || {
        if child.as_mut().is_some_and(|child| matches!(child.try_wait(), Ok(Some(_)))) {
            return Err(match Notice::read(&folder) {
                Some(Notice::Failed { problem }) => problem,
                _ => stuck(&folder, "ended as it started"),
            });
        }
        if child.is_none() && !folder.is_running() {
            child = Some(spawn(home)?);
        }
        Ok(ready(&folder)?.map(|(credential, _)| credential))
    })
    .await
}

/// Cancels whatever is active. False if there was no process.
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

fn ready(folder: &CoordinatorFolder) -> Result<Option<(Credential, Build)>> {
    match Notice::read(folder) {
        Some(Notice::Ready { build, .. }) if folder.is_running() => {
            Ok(Credential::load(&folder.credential())?.map(|credential| (credential, build)))
        }
        _ => Ok(None),
    }
}

fn spawn(home: &Home) -> Result<Child> {
    let folder = home.background();
    _ = fs::remove_file(Notice::path(&folder));
    let path = folder.0.join("log");
    if fs::metadata(&path).is_ok_and(|log| log.len() > MAX_LOG) {
        _ = fs::remove_file(&path);
    }
    let log = File::options().create(true).append(true).open(&path).at("open", &path)?;
    let program = env::current_exe().at("find", "Toki's own executable")?;
    toki_contain::spawn_daemon(
        &program,
        &[BACKGROUND.into(), home.0.clone().into()],
        &folder.0,
        log,
    )
    .at("start", &program)
}

async fn wait_for<T>(
    folder: &CoordinatorFolder,
    mut look: impl FnMut() -> Result<Option<T>>,
) -> Result<T> {
    let deadline = Instant::now() + PATIENCE;
    while Instant::now() < deadline {
        if let Some(found) = look()? {
            return Ok(found);
        }
        sleep(POLL).await;
    }
    Err(stuck(folder, "does not respond"))
}

fn stuck(folder: &CoordinatorFolder, how: &str) -> Problem {
    let hint = format!("look at {}", folder.0.join("log").display());
    Problem::new(Code::Io, format!("Toki's background process {how}"), hint)
}
