//! Fetches what a run kept.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use serde::Serialize;
use toki_model::{Artifact, ExecutionPayload, IoContext, Platform, Result};

use super::Context;
use crate::{
    cli::Reference,
    console::plain,
    landing::{Arrival, destination},
    project,
};

#[derive(Debug, Serialize)]
pub(super) struct Fetched {
    pub(super) path: String,
    #[serde(flatten)]
    artifact: Artifact,
}

impl Context {
    pub(super) async fn artifacts(&self, reference: &Reference, out: Option<&Path>) -> Result<()> {
        let payload = self.execution(&self.connection.resolve(&reference.request).await?).await?;
        let fetched = self.fetch_artifacts(&payload, out).await?;
        if fetched.is_empty() {
            self.console.note("the run kept no artefacts; ask for them with --artifact or --pull");
        }
        self.console.report(&fetched, || {
            fetched.iter().map(|file| plain(&file.path)).collect::<Vec<_>>().join("\n")
        });
        Ok(())
    }

    pub(super) async fn fetch_artifacts(
        &self,
        payload: &ExecutionPayload,
        out: Option<&Path>,
    ) -> Result<Vec<Fetched>> {
        if let Some(problem) = &payload.artifacts_problem {
            return Err(problem.clone());
        }
        let (artifacts, platform) = (&payload.artifacts, payload.platform.platform);
        if artifacts.is_empty() {
            return Ok(Vec::new());
        }
        let out = match out {
            Some(out) => std::path::absolute(out).at("find", out)?,
            None => default_folder(platform)?,
        };
        let paths = artifacts
            .iter()
            .map(|artifact| destination(&out, &artifact.name))
            .collect::<Result<Vec<_>>>()?;

        let progress = self
            .console
            .progress("fetching artefacts", artifacts.iter().map(|artifact| artifact.size).sum());
        let mut done = 0;
        for (artifact, path) in artifacts.iter().zip(&paths) {
            let reach = |bytes| progress.reach(done + bytes);
            Arrival::fetch(&self.connection, &artifact.digest, path, artifact.executable, reach)
                .await?
                .land()?;
            done += artifact.size;
        }
        progress.finish();
        if Platform::host() != Ok(platform) {
            self.console.warn(format_args!(
                "these artefacts were built on {platform}, so their programs cannot run here"
            ));
        }
        let fetched = |(artifact, path): (&Artifact, PathBuf)| Fetched {
            path: path.display().to_string(),
            artifact: artifact.clone(),
        };
        Ok(artifacts.iter().zip(paths).map(fetched).collect())
    }
}

/// Never `target/debug`, where local Cargo would take a file for its own.
fn default_folder(platform: Platform) -> Result<PathBuf> {
    let root = match project::discover() {
        Ok(checkout) => checkout.root().to_owned(),
        Err(_) => env::current_dir().at("find", "the current folder")?,
    };
    let ours = root.join("target").join("toki");
    // Otherwise a project that does not ignore `target` would send them with its next run.
    fs::create_dir_all(&ours)
        .and_then(|()| fs::write(ours.join(".gitignore"), "*\n"))
        .at("create", &ours)?;
    Ok(ours.join(platform.to_string()))
}
