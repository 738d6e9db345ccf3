//! Downloads the artefacts that a run kept.

use std::{
    fs,
    path::{self, Path, PathBuf},
};

use serde::Serialize;
use toki_model::{Artifact, ExecutionPayload, IoContext, Platform, Result};
use toki_source::Checkout;
use tokio::sync::watch;

use crate::{
    client::ReconnectingClient,
    download::{StagedFile, safe_path},
    event::{RunEvent, TransferKind, Warning, report_transfer},
};

/// Where artefacts are written. Both paths are absolute.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ArtifactFolder {
    /// This folder.
    Exact(PathBuf),
    /// `target/toki/OS-ARCH` in the checkout around this folder, or in the folder itself if it is
    /// in none. Never `target/debug`, where local Cargo would mistake a file for its own output.
    DefaultFor(PathBuf),
}

impl ArtifactFolder {
    /// Returns the folder for artefacts that were built on `platform`.
    fn prepare(&self, platform: Platform) -> Result<PathBuf> {
        let root = match self {
            // This only normalises the path, for the sake of the messages that show it.
            Self::Exact(folder) => return path::absolute(folder).at("find", folder),
            Self::DefaultFor(folder) => Checkout::discover(folder)
                .map_or_else(|_| folder.clone(), |checkout| checkout.root().to_owned()),
        };
        let parent = root.join("target").join("toki");
        // Otherwise a project that does not ignore `target` would send them with its next run.
        fs::create_dir_all(&parent)
            .and_then(|()| fs::write(parent.join(".gitignore"), "*\n"))
            .at("create", &parent)?;
        Ok(parent.join(platform.to_string()))
    }
}

/// An artefact that has been downloaded.
#[derive(Clone, Debug, Serialize)]
pub struct FetchedArtifact {
    /// The absolute path that it was written to, as text for the user.
    pub path: String,
    /// Its entry in the receipt.
    #[serde(flatten)]
    pub artifact: Artifact,
}

/// Downloads every artefact of `payload`. If any name is unsafe, none is written.
pub(crate) async fn fetch(
    client: &ReconnectingClient,
    payload: &ExecutionPayload,
    folder: &ArtifactFolder,
    mut on_event: impl AsyncFnMut(RunEvent),
) -> Result<Vec<FetchedArtifact>> {
    if let Some(problem) = &payload.artifacts_problem {
        return Err(problem.clone());
    }
    let (artifacts, platform) = (&payload.artifacts, payload.platform.platform);
    if artifacts.is_empty() {
        return Ok(Vec::new());
    }
    let fetched = download(client, artifacts, &folder.prepare(platform)?, &mut on_event).await?;
    if Platform::host() != Ok(platform) {
        on_event(RunEvent::Warning(Warning::ArtifactsFromOtherPlatform(platform))).await;
    }
    Ok(fetched)
}

/// Downloads files to their names in `folder`. If any name is unsafe, none is written.
pub(crate) async fn download(
    client: &ReconnectingClient,
    artifacts: &[Artifact],
    folder: &Path,
    on_event: impl AsyncFnMut(RunEvent),
) -> Result<Vec<FetchedArtifact>> {
    let paths: Vec<_> =
        artifacts.iter().map(|it| safe_path(folder, &it.name)).collect::<Result<_>>()?;

    let download_all = async |progress: watch::Sender<u64>| -> Result<_> {
        let (mut fetched, mut done) = (Vec::new(), 0);
        for (artifact, path) in artifacts.iter().zip(&paths) {
            let report = |bytes| _ = progress.send(done + bytes);
            StagedFile::download(client, &artifact.digest, path, artifact.executable, report)
                .await?
                .persist()?;
            done += artifact.size;
            let path = path.display().to_string();
            fetched.push(FetchedArtifact { path, artifact: artifact.clone() });
        }
        Ok(fetched)
    };
    let total = artifacts.iter().map(|artifact| artifact.size).sum();
    report_transfer(TransferKind::Artifacts, total, on_event, download_all).await
}
