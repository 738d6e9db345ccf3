//! Reports each `toki cas release`, which deletes corrupt artefacts, to the coordinator's audit
//! trail. The report is kept as a file in the worker's state folder until it is delivered, so the
//! command works without a coordinator.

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

const RETRY_INTERVAL: Duration = Duration::from_secs(5);

/// Returns the folder of undelivered reports. Its name includes the version of their format.
fn folder(state: &Path) -> PathBuf {
    state.join("releases-v1")
}

/// Saves a report in the worker's folder `state`, and tries once to deliver it.
pub(crate) async fn report_release(state: &Path, removed: &[Digest]) -> Result<()> {
    let release = Release { at: Timestamp::from(SystemTime::now()), removed: removed.to_vec() };
    let report = serde_json::to_vec(&release).map_err(Problem::internal)?;
    toki_blob::replace(&folder(state).join(format!("{}.json", release.at.0)), &report)?;
    _ = deliver(state).await;
    Ok(())
}

/// Retries the delivery of saved reports for as long as the worker runs.
pub(super) async fn keep_delivering(state: &Path) -> Infallible {
    loop {
        if let Err(problem) = deliver(state).await {
            tracing::debug!("a release is not in the audit trail yet: {problem}");
        }
        sleep(RETRY_INTERVAL).await;
    }
}

/// Sends each saved report, and deletes it once the coordinator has accepted it.
async fn deliver(state: &Path) -> Result<()> {
    for path in fs::read_dir(folder(state)).into_iter().flatten().flatten().map(|it| it.path()) {
        // A report that is still being written has no extension.
        let report = path.extension().and_then(|_| fs::read(&path).ok());
        let Some(release) = report.and_then(|report| serde_json::from_slice(&report).ok()) else {
            continue;
        };
        let Some(credential) = Credential::load(&toki_worker::credential_file(state))? else {
            break;
        };
        Client::new(&credential)?.report_release(&release).await?;
        fs::remove_file(&path).at("remove", &path)?;
    }
    Ok(())
}
