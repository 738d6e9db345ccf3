//! The routes that list and drop the workspaces of every connected machine, and read a run's files.

use std::time::Duration;

use axum::response::Response;
use toki_ledger::WORKSPACE_CALL_LIMIT;
use toki_model::{
    ArtifactFilter, AttemptId, Code, FullSummary, Identity, Problem, Result, Subject,
    WorkspaceEntry,
};
use toki_wire::{
    DropOptions, DroppedWorkspaces, FetchOptions, LeftFiles, WorkerFailure, WorkspaceAction,
    WorkspaceList, WorkspaceReport, WorkspaceStatus,
};
use tokio::{
    task::block_in_place,
    time::{Instant, sleep},
};

use super::{
    app::{App, State},
    extract::{Body, Caller, RequestPath, invalid},
    failure::Failure,
    slow,
};

/// How long a listing waits for a machine that is connected and silent.
const LIST_TIMEOUT: Duration = Duration::from_secs(20);
/// The first pause between looks for answers. It doubles up to the coordinator's poll interval.
const FIRST_PAUSE: Duration = Duration::from_millis(2);

/// Lists the warm workspaces.
pub(super) async fn list(app: State) -> Result<Response, Failure> {
    slow::json(tokio::spawn(async move {
        let mut list = WorkspaceList::default();
        for (worker, answer) in app.ask_machines(&WorkspaceAction::List, None, LIST_TIMEOUT).await?
        {
            match answer {
                Ok(report) => list.workspaces.extend(app.describe(&worker, report.kept)?),
                Err(error) => list.failures.push(WorkerFailure { worker, error }),
            }
        }
        Ok(list)
    }))
    .await
}

/// Deletes idle workspaces, and answers once they are gone.
pub(super) async fn drop_idle(
    app: State,
    caller: Caller,
    Body(DropOptions { project, all, seeds }): Body<DropOptions>,
) -> Result<Response, Failure> {
    if project.is_some() == all {
        return Err(invalid("the body needs exactly one of `project` and `all`").into());
    }
    slow::json(tokio::spawn(async move {
        let mut result = DroppedWorkspaces::default();
        if seeds {
            result.seeds = block_in_place(|| app.hub.blobs().drop_seeds(project.as_ref()))?;
        }
        let action = WorkspaceAction::Drop(project.clone());
        for (worker, answer) in app.ask_machines(&action, None, WORKSPACE_CALL_LIMIT).await? {
            match answer {
                Ok(WorkspaceReport { dropped, mut kept, .. }) => {
                    kept.retain(|entry| project.as_ref().is_none_or(|it| *it == entry.project));
                    result.dropped.extend(app.describe(&worker, dropped)?);
                    result.busy.extend(app.describe(&worker, kept)?);
                }
                Err(error) => result.failures.push(WorkerFailure { worker, error }),
            }
        }
        tracing::info!(
            project = ?project.as_ref().map_or("(all)", |project| project.as_str()),
            workspaces = result.dropped.len(),
            seeds = result.seeds,
            by = %caller.identity.subject,
            "dropped workspaces"
        );
        Ok(result)
    }))
    .await
}

/// Has the machine that ran the caller's own request upload files that it left, and lists them.
pub(super) async fn fetch(
    app: State,
    caller: Caller,
    RequestPath(id): RequestPath,
    Body(options): Body<FetchOptions>,
) -> Result<Response, Failure> {
    ArtifactFilter { globs: options.paths.clone(), pull: false }.check()?;
    let (machine, attempt) =
        ended_attempt(&block_in_place(|| app.summary(&id))?, &caller.identity)?;
    slow::json(tokio::spawn(async move {
        let action = WorkspaceAction::Fetch(attempt, options);
        match app.ask_machines(&action, Some(&machine), WORKSPACE_CALL_LIMIT).await?.pop() {
            Some((_, answer)) => Ok(LeftFiles { files: answer?.files }),
            None => Err(Problem::new(
                Code::WorkerLost,
                format!("{machine}, which has the run's files, is not connected"),
                "try again when it is, or run the command again",
            )),
        }
    }))
    .await
}

/// Returns the machine and the attempt whose files the `caller` may fetch for a request.
fn ended_attempt(summary: &FullSummary, caller: &Identity) -> Result<(Subject, AttemptId)> {
    let id = &summary.request;
    caller.require_owner(&summary.subject)?;
    let (code, message, hint) = if summary.state.is_active() {
        (Code::StillActive, format!("{id} has not ended"), "wait for it with `toki wait`")
    } else if !summary.details.shards.is_empty() {
        let hint = "name the shard that left the file; `toki show` lists them";
        (Code::InvalidRequest, format!("{id} ran as several shards"), hint)
    } else if let (Some(worker), Some(attempt), Some(_)) =
        (&summary.worker, &summary.attempt, &summary.result.receipt)
    {
        return Ok((worker.subject(), attempt.clone()));
    } else {
        (Code::NoReceipt, format!("{id} did not run to its end"), "run the command again")
    };
    Err(Problem::new(code, message, hint))
}

impl App {
    /// Asks every connected machine, or `only` one, to perform `action`, and waits up to `limit` for the answers.
    async fn ask_machines(
        &self,
        action: &WorkspaceAction,
        only: Option<&Subject>,
        limit: Duration,
    ) -> Result<Vec<(Subject, Result<WorkspaceReport>)>> {
        let (ledger, deadline) = (self.hub.ledger(), Instant::now() + limit);
        let mut calls = block_in_place(|| ledger.start_workspace_calls(action, only))?;
        block_in_place(|| self.hub.send_workspace_calls())?;
        let mut pause = FIRST_PAUSE;
        while !block_in_place(|| ledger.poll_workspace_calls(&mut calls))?
            && Instant::now() < deadline
            && self.stopping.run_until_cancelled(sleep(pause)).await.is_some()
        {
            pause = (pause * 2).min(self.poll_interval());
        }
        block_in_place(|| ledger.end_workspace_calls(calls))
    }

    /// Adds to a machine's workspaces what the ledger knows of their checkouts.
    fn describe(
        &self,
        worker: &Subject,
        entries: Vec<WorkspaceEntry>,
    ) -> Result<Vec<WorkspaceStatus>> {
        let status = |entry: WorkspaceEntry| {
            let latest_request = match &entry.checkout {
                Some(checkout) => self.hub.ledger().latest_request_from(checkout)?,
                None => None,
            };
            Ok(WorkspaceStatus { worker: worker.clone(), entry, latest_request })
        };
        block_in_place(|| entries.into_iter().map(status).collect())
    }
}
