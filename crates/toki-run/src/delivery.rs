//! Brings an ended run's files to this machine, as far as its plan asks for them.

use std::path::Path;

use toki_cargo::CargoArgs;
use toki_model::{ChangedFile, FullSummary, RelativePath, Result, Summary};
use toki_source::Checkout;

use crate::{
    artifacts::FetchedArtifact,
    changes,
    client::ReconnectingClient,
    event::{Notice, RunEvent, Warning},
    handle::RunHandle,
    left_files::FetchPlan,
    plan::RunPlan,
};

/// The most files that get a notice each.
const MAX_NOTICES: usize = 20;

impl RunPlan {
    /// Copies each `Cargo.lock` that the run wrote into the working tree, as local Cargo would have
    /// left it there. The other changed files are copied if the plan applies them, and else reported.
    pub(crate) async fn update_source_files(
        &self,
        client: &ReconnectingClient,
        summary: &Summary,
        mut on_event: impl AsyncFnMut(RunEvent),
    ) -> Result<()> {
        let mut unapplied = Vec::from_iter(&summary.result.changed_files);
        if let Some(checkout) = self.working_tree() {
            if self.applies {
                return apply_all(client, checkout, summary, on_event).await;
            }
            update_lock_files(client, checkout, summary, &mut on_event).await?;
            unapplied.retain(|path| !changes::is_lock_file(path));
        }
        if let [first, others @ ..] = &unapplied[..] {
            let (request, first) = (summary.request.clone(), (*first).clone());
            let notice = Notice::UnappliedChanges { request, first, others: others.len() };
            on_event(RunEvent::Notice(notice)).await;
        }
        Ok(())
    }

    /// If the plan applies changes, downloads the files that the run left and named.
    pub(crate) async fn fetch_left_files(
        &self,
        client: &ReconnectingClient,
        summary: &FullSummary,
        mut on_event: impl AsyncFnMut(RunEvent),
    ) -> Result<Vec<FetchedArtifact>> {
        let paths = &summary.details.left_files;
        let Some(checkout) = self.working_tree().filter(|_| self.applies && !paths.is_empty())
        else {
            return Ok(Vec::new());
        };
        let plan = FetchPlan::of_named(checkout, paths);
        let fetched = plan.fetch(client, &summary.request, &mut on_event).await?;
        let has_come = |path: &&RelativePath| {
            fetched
                .iter()
                .any(|file| Path::new(file.artifact.name.as_str()).starts_with(path.as_str()))
        };
        for path in paths.iter().filter(has_come).take(MAX_NOTICES) {
            on_event(RunEvent::Notice(Notice::Fetched(path.to_string()))).await;
        }
        Ok(fetched)
    }

    /// Downloads the artefacts that the plan asked for, whether or not the command succeeded.
    pub(crate) async fn fetch_artifacts(
        &self,
        client: &ReconnectingClient,
        summary: &Summary,
        worker_root: Option<&str>,
        mut on_event: impl AsyncFnMut(RunEvent),
    ) -> Result<Vec<FetchedArtifact>> {
        let request = &self.submission.request;
        let were_kept =
            summary.result.receipt.is_some() && summary.result.artifacts_problem.is_none();
        if request.artifacts.is_nothing() || !were_kept {
            return Ok(Vec::new());
        }
        let handle = RunHandle::new(client, summary.request.clone());
        let fetched = handle.fetch_artifacts(&self.artifact_folder, &mut on_event).await?;
        for artifact in &fetched {
            on_event(RunEvent::Notice(Notice::Fetched(artifact.path.clone()))).await;
        }
        if fetched.is_empty() {
            // A build that has failed has said why it made nothing.
            if summary.result.exit_code == Some(0) || !request.artifacts.globs.is_empty() {
                on_event(RunEvent::Warning(Warning::NoArtifacts)).await;
            }
        } else if let Some((worker_root, checkout)) = worker_root.zip(self.checkout())
            && request.artifacts.pull
            && CargoArgs::parse(request.command.args.clone()).has("--no-run")
        {
            let (from, to) = (worker_root.to_owned(), checkout.root().to_owned());
            on_event(RunEvent::Notice(Notice::SourceMap { from, to })).await;
        }
        Ok(fetched)
    }
}

/// Copies every file that the run changed into the checkout. A local edit of one is an error.
async fn apply_all(
    client: &ReconnectingClient,
    checkout: &Checkout,
    summary: &Summary,
    mut on_event: impl AsyncFnMut(RunEvent),
) -> Result<()> {
    if summary.result.changed_files.is_empty() {
        return Ok(());
    }
    let payload = RunHandle::new(client, summary.request.clone()).payload().await?;
    let done = changes::apply(client, checkout, &payload.changed_files).await?;
    for path in &done.applied {
        on_event(RunEvent::Notice(Notice::Updated(path.clone()))).await;
    }
    done.require_no_conflict()
}

/// Copies each `Cargo.lock` that the run wrote into the checkout. A local edit of one is a warning.
async fn update_lock_files(
    client: &ReconnectingClient,
    checkout: &Checkout,
    summary: &Summary,
    mut on_event: impl AsyncFnMut(RunEvent),
) -> Result<()> {
    if !summary.result.changed_files.iter().any(changes::is_lock_file) {
        return Ok(());
    }
    let payload = RunHandle::new(client, summary.request.clone()).payload().await?;
    let is_written =
        |file: &&ChangedFile| changes::is_lock_file(&file.path) && file.after.is_some();
    let written = payload.changed_files.iter().filter(is_written);
    for path in changes::apply(client, checkout, written).await?.conflicts {
        on_event(RunEvent::Warning(Warning::LockFileConflict(path))).await;
    }
    Ok(())
}
