//! Carries word of `toki cas release` to the audit trail. It waits in the worker's state folder
//! until a coordinator has it, so that a release needs none to be reachable.

use std::{
    convert::Infallible,
    fs,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use toki_client::{Client, Credential};
use toki_model::{Digest, IoContext, Problem, Result, Timestamp};
use toki_wire::Release;
use tokio::time::sleep;

use super::worker::credential_file;

const RETRY_INTERVAL: Duration = Duration::from_secs(5);

/// The folder's name holds the format's version.
fn folder(state: &Path) -> PathBuf {
    state.join("releases-v1")
}

/// Notes a release in the worker's folder `state`, and delivers it if that can be done at once.
pub(crate) async fn report_release(state: &Path, removed: &[Digest]) -> Result<()> {
    let release = Release { at: Timestamp::from(SystemTime::now()), removed: removed.to_vec() };
    let note = serde_json::to_vec(&release).map_err(Problem::internal)?;
    toki_blob::replace(&folder(state).join(format!("{}.json", release.at.0)), &note)?;
    _ = deliver(state).await;
    Ok(())
}

pub(super) async fn keep_delivering(state: &Path) -> Infallible {
    loop {
        if let Err(problem) = deliver(state).await {
            tracing::debug!("a release is not in the audit trail yet: {problem}");
        }
        sleep(RETRY_INTERVAL).await;
    }
}

async fn deliver(state: &Path) -> Result<()> {
    for path in fs::read_dir(folder(state)).into_iter().flatten().flatten().map(|it| it.path()) {
        // A note that is still being written has no extension.
        let note = path.extension().and_then(|_| fs::read(&path).ok());
        let Some(release) = note.and_then(|note| serde_json::from_slice(&note).ok()) else {
            continue;
        };
        let Some(credential) = Credential::load(&credential_file(state))? else { break };
        Client::new(&credential)?.released(&release).await?;
        fs::remove_file(&path).at("remove", &path)?;
    }
    Ok(())
}
