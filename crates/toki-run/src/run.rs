//! A whole run: submit a plan, follow it, and deliver its files.

use std::collections::HashSet;

use serde::Serialize;
use toki_model::{FullSummary, Platform, Problem, RequestState, Result, Summary};
use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;

use crate::{
    artifacts::FetchedArtifact,
    client::ReconnectingClient,
    differences::{Difference, Search},
    event::{LogEntry, RunEvent, Warning},
    handle::RunHandle,
    plan::RunPlan,
    submit::Admission,
    variables,
};

/// The result of a run. Serialised, it is the document that `toki --json run` prints.
#[derive(Clone, Debug, Serialize)]
pub struct RunOutcome {
    /// How the request ended or, if it is detached and still active, where it stands.
    #[serde(flatten)]
    pub summary: FullSummary,
    /// The artefacts that were downloaded.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub fetched: Vec<FetchedArtifact>,
    /// The path at which the command saw the repository's root, if its log was followed.
    #[serde(skip)]
    pub worker_root: Option<String>,
}

impl From<FullSummary> for RunOutcome {
    fn from(summary: FullSummary) -> Self {
        Self { summary, fetched: Vec::new(), worker_root: None }
    }
}

impl RunPlan {
    /// Submits the plan, follows it to its end, updates `Cargo.lock` and fetches the artefacts. A
    /// detached plan returns as soon as it is accepted, unless its request has already ended.
    ///
    /// A command that fails, or that `cancel` stops, is an outcome like any other. An error means
    /// that Toki could not submit the request, follow it or deliver its files.
    pub async fn run(
        &self,
        client: &ReconnectingClient,
        cancel: &CancellationToken,
        mut on_event: impl AsyncFnMut(RunEvent),
    ) -> Result<RunOutcome> {
        let admission = self.submit(client, cancel, &mut on_event).await?;
        // This is found while the command runs, so that it delays nothing.
        let unsent = self.unsent_variables.clone().unwrap_or_default();
        let differences = self.find_differences(cancel, move |search| search.of_any_run(&unsent));
        let handle = match admission {
            Admission::Attached(handle) => *handle,
            Admission::Detached(summary) if summary.state.is_active() => {
                let mut summary = FullSummary::from(*summary);
                let warnings = differences.await;
                for warning in &warnings {
                    on_event(RunEvent::Warning(warning.clone())).await;
                }
                self.add_warnings(&mut summary, warnings);
                return Ok(summary.into());
            }
            Admission::Detached(summary) => RunHandle::new(client, summary.request),
        };
        let id = handle.id().clone();
        let (mut notes, mut worker_root) = (HashSet::new(), None);
        let follow = handle.follow(async |event| {
            if let RunEvent::Log(entries) = &event {
                for entry in entries {
                    match entry {
                        LogEntry::Note(note) => _ = notes.insert(note.clone()),
                        LogEntry::Location(location) => worker_root = Some(location.root.clone()),
                        LogEntry::Output(..) => {}
                    }
                }
            }
            on_event(event).await;
        });
        let mut summary = follow.await.map_err(|problem| Problem {
            hint: format!("{}; `toki wait {id}` then tells how the request ended", problem.hint),
            ..problem
        })?;
        // What the coordinator finds, in merging shards or applying the quarantine, is in no log.
        let has_later = !summary.details.shards.is_empty() || !self.options.quarantine.is_empty();
        if has_later && !self.submission.silent {
            let later = summary.details.warnings.iter().filter(|it| !notes.contains(*it));
            on_event(RunEvent::Log(later.cloned().map(LogEntry::Note).collect())).await;
        }
        // A repeated idempotency key returns the original request, whose `allow_no_tests` may
        // differ from this run's.
        summary.allow_no_tests =
            self.submission.origin.allow_no_tests || summary.details.has_left_out_passes();

        let mut later_warnings = Vec::new();
        let mut report = async |event: RunEvent| {
            if let RunEvent::Warning(warning) = &event {
                later_warnings.push(warning.clone());
            }
            on_event(event).await;
        };
        let mut warnings = self.warnings_about(&summary);
        if summary.state == RequestState::Completed {
            warnings.extend(differences.await);
        }
        if summary.result.exit_code.is_some_and(|code| code != 0) && self.working_tree().is_some() {
            warnings.extend(self.explain_failure(client, &summary, cancel).await);
        }
        for warning in warnings {
            report(RunEvent::Warning(warning)).await;
        }
        let updated = self.update_source_files(client, &summary, &mut report).await;
        let left = self.fetch_left_files(client, &summary, &mut report).await;
        let fetched =
            self.fetch_artifacts(client, &summary, worker_root.as_deref(), &mut report).await;
        self.add_warnings(&mut summary, later_warnings);
        on_event(RunEvent::End(Box::new(summary.clone()))).await;
        updated?;
        Ok(RunOutcome { summary, fetched: [fetched?, left?].concat(), worker_root })
    }

    /// Returns warnings of the differences that may be why a run of the working tree has failed.
    async fn explain_failure(
        &self,
        client: &ReconnectingClient,
        summary: &FullSummary,
        cancel: &CancellationToken,
    ) -> Vec<Warning> {
        let handle = RunHandle::new(client, summary.request.clone());
        let receipt = cancel.run_until_cancelled(handle.receipt()).await.and_then(Result::ok);
        let absent = receipt.map(|it| it.details.absent_paths).unwrap_or_default();
        let failed = summary.base.clone();
        self.find_differences(cancel, move |search| {
            search.of_failure(&failed, &absent).unwrap_or_default()
        })
        .await
    }

    /// Starts `find` on a blocking thread at once, and returns a future of its warnings, which are
    /// none if the run is cancelled first.
    fn find_differences<F>(
        &self,
        cancel: &CancellationToken,
        find: F,
    ) -> impl Future<Output = Vec<Warning>> + use<F>
    where
        F: FnOnce(Search<'_>) -> Vec<Difference> + Send + 'static,
    {
        let (command, paths) = (self.submission.request.command.clone(), self.search_paths.clone());
        let local = self.local.clone().filter(|_| self.unsent_variables.is_some());
        let task = local.map(|local| {
            spawn_blocking(move || {
                local.with_snapshot(|snapshot| {
                    find(Search {
                        source: &local.source,
                        snapshot,
                        command: &command,
                        search_paths: paths.as_ref(),
                    })
                })
            })
        });
        let cancel = cancel.clone();
        async move {
            let Some(task) = task else { return Vec::new() };
            let found = cancel.run_until_cancelled(task).await.and_then(Result::ok);
            found.into_iter().flatten().map(Warning::Difference).collect()
        }
    }

    /// Puts the plan's warnings before the worker's, and the `later` ones after, as they occurred.
    fn add_warnings(&self, summary: &mut FullSummary, later: Vec<Warning>) {
        let warnings = &mut summary.details.warnings;
        warnings.splice(..0, self.warnings.iter().map(Warning::to_string));
        warnings.extend(later.iter().map(Warning::to_string));
    }

    /// Returns the warnings that depend on where the request ran and what it did.
    fn warnings_about(&self, summary: &Summary) -> Vec<Warning> {
        let request = &self.submission.request;
        let mut warnings = Vec::new();
        if let Some(platform) = summary.platform.filter(|&it| Platform::host() != Ok(it)) {
            let flags =
                request.env.iter().filter(|(name, _)| variables::holds_compiler_flags(name));
            warnings.extend(flags.map(|(name, _)| Warning::FlagsFromOtherPlatform {
                variable: name.to_owned(),
                platform,
            }));
        }
        let has_no_verdict =
            summary.result.receipt.is_some() && summary.result.findings.verdict.is_none();
        if has_no_verdict && request.selection.is_some() {
            warnings.push(Warning::SelectionUnchecked);
        }
        warnings
    }
}
