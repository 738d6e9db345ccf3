//! Answers one client's tool calls, and owns the runs that it has started.

use std::{cell::RefCell, rc::Rc, time::Duration};

use rmcp::model::CallToolResult;
use serde_json::{Value, json};
use toki_model::{Code, Problem, RequestId, Result, status};
use toki_run::{CANCEL_GRACE, RunHandle, RunOutcome};
use tokio::time::{Instant, timeout};

use super::{
    experiments::{ExperimentTasks, Job},
    failures, files, history, logs, progress,
    run::RunTask,
    server::{Call, Caller},
    tools::{self, MAX_LISTED, Reference, parse},
};
use crate::{connection::Connection, home::Home, parent_watch::ParentWatch};

/// The least time that a call waits for its request's id, which a caller with a short wait expects.
const MIN_WAIT_FOR_ID: Duration = Duration::from_secs(10);

/// The state of one MCP client.
pub(super) struct Session {
    home: Home,
    /// The server's `--local`.
    local: bool,
    parent_watch: Rc<ParentWatch>,
    /// The runs that have outlasted the call that started them. Dropping one cancels it.
    runs: RefCell<Vec<Rc<RunTask>>>,
    /// The request of the latest `run` call, which `last` names, or why that call made none.
    last: RefCell<Option<Result<RequestId>>>,
    /// The run of that call, if it had no request yet when the call was answered.
    submitting: RefCell<Option<Rc<RunTask>>>,
    experiments: ExperimentTasks,
}

impl Session {
    pub(super) fn new(home: Home, local: bool) -> Result<Self> {
        let parent_watch = Rc::new(ParentWatch::start(&home)?);
        Ok(Self {
            experiments: ExperimentTasks::new(home.clone(), local),
            home,
            local,
            parent_watch,
            runs: RefCell::default(),
            last: RefCell::default(),
            submitting: RefCell::default(),
        })
    }

    /// Answers a call. If the client cancels it, its future is dropped, and so is a run that only
    /// it holds.
    pub(super) async fn serve(&self, Call { tool, arguments, caller, answer }: Call) {
        let result = caller.ct.run_until_cancelled(self.answer(&tool, arguments, &caller)).await;
        if let Some(result) = result {
            _ = answer.send(match result {
                Ok(document) => CallToolResult::structured(document),
                Err(problem) => CallToolResult::structured_error(json!({ "error": problem })),
            });
        }
    }

    /// Runs a tool, and returns its JSON document.
    async fn answer(&self, tool: &str, arguments: Value, caller: &Caller) -> Result<Value> {
        // Each call connects anew, so that a login takes effect at once, as on the command line.
        let connection = &Connection::quiet(&self.home, self.local);
        match tool {
            "run" => self.run(connection, arguments, caller).await,
            "wait" => {
                let tools::WaitArguments { request, wait_seconds } = parse(arguments)?;
                if let Some(run) = self.submitting_run(&request) {
                    return self.follow_run(connection, run, wait_seconds.into(), caller).await;
                }
                let id = self.resolve(connection, &request).await?;
                self.wait(connection, id, wait_seconds.into(), caller).await
            }
            "cancel" => {
                let tools::CancelArguments { request } = parse(arguments)?;
                if let Some(run) = self.submitting_run(&request) {
                    run.cancel();
                    return match self.follow_run(connection, run, CANCEL_GRACE, caller).await {
                        Err(Problem { code: Code::CancelledByUser, .. }) => {
                            Ok(json!({ "state": "cancelled", "exitStatus": status::CANCELLED }))
                        }
                        answer => answer,
                    };
                }
                let id = self.resolve(connection, &request).await?;
                RunHandle::new(connection, id.clone()).cancel().await?;
                self.wait(connection, id, CANCEL_GRACE, caller).await
            }
            "failures" => {
                let tools::FailuresArguments { request, from } = parse(arguments)?;
                let id = self.resolve(connection, &request).await?;
                failures::page(connection, &id, from.unwrap_or(0)).await
            }
            "logs" => {
                let arguments: tools::LogsArguments = parse(arguments)?;
                let id = self.resolve(connection, &arguments.request).await?;
                logs::page(connection, id, &arguments).await
            }
            "apply" => {
                let arguments: tools::ApplyArguments = parse(arguments)?;
                files::apply(
                    connection,
                    self.resolve(connection, &arguments.request).await?,
                    arguments,
                )
                .await
            }
            "fetch" => {
                let arguments: tools::FetchArguments = parse(arguments)?;
                files::fetch(
                    connection,
                    self.resolve(connection, &arguments.request).await?,
                    arguments,
                )
                .await
            }
            "test_history" => history::of_test(connection, &self.home, parse(arguments)?).await,
            "triage" => {
                let tools::TriageArguments { request, base, directory, wait_seconds } =
                    parse(arguments)?;
                let request = request.unwrap_or_else(|| Reference("last".to_owned()));
                let job = Job::Triage { request: self.resolve(connection, &request).await?, base };
                self.experiments.answer(job, directory, wait_seconds.into(), caller).await
            }
            "bisect" => {
                let arguments: tools::BisectArguments = parse(arguments)?;
                let job = Job::bisect(&arguments);
                self.experiments
                    .answer(job, arguments.directory, arguments.wait_seconds.into(), caller)
                    .await
            }
            _ => Err(Problem::internal(format!("the tool {tool} is listed, but not implemented"))),
        }
    }

    /// Returns the request that a reference names. `last` is this session's latest, if it has one.
    async fn resolve(&self, connection: &Connection, request: &Reference) -> Result<RequestId> {
        if let Some(run) = self.submitting_run(request) {
            return run.accepted().await;
        }
        let last = self.last.borrow().clone();
        match (request.0.as_str(), last) {
            ("", _) => {
                Err(Problem::new(Code::Usage, "`request` is empty", "give an id, or `last`"))
            }
            ("last", Some(last)) => last.map_err(|problem| {
                let message = format!("the last `run` made no request: {}", problem.message);
                Problem::new(
                    Code::NotFound,
                    message,
                    "call `run` again, or give an earlier request's id",
                )
            }),
            (reference, _) => connection.resolve(reference).await,
        }
    }

    /// The `run` tool: starts a run, and keeps it if it has not ended by the time of the answer.
    async fn run(
        &self,
        connection: &Connection,
        arguments: Value,
        caller: &Caller,
    ) -> Result<Value> {
        let started = parse(arguments).and_then(|arguments: tools::RunArguments| {
            let parent_watch = Rc::clone(&self.parent_watch);
            let run = RunTask::start(&self.home, self.local, parent_watch, &arguments)?;
            Ok((Rc::new(run), arguments.wait_seconds))
        });
        let (run, wait) = started.inspect_err(|problem| {
            self.submitting.take();
            self.last.replace(Some(Err(problem.clone())));
        })?;
        self.follow_run(connection, run, wait.into(), caller).await
    }

    /// Returns the latest run if `request` names it, and no call has been given its id.
    fn submitting_run(&self, request: &Reference) -> Option<Rc<RunTask>> {
        self.submitting.borrow().clone().filter(|_| request.0 == "last")
    }

    /// Waits up to `limit` for a run, which may still be sending its source, and makes it the latest.
    async fn follow_run(
        &self,
        connection: &Connection,
        run: Rc<RunTask>,
        limit: Duration,
        caller: &Caller,
    ) -> Result<Value> {
        let started = Instant::now();
        let accepted = progress::while_submitting(run.accepted(), caller);
        let answer = match timeout(limit.max(MIN_WAIT_FOR_ID), accepted).await {
            Ok(id) => {
                self.submitting.take();
                self.last.replace(Some(id.clone()));
                let id = id?;
                let rest = limit.saturating_sub(started.elapsed());
                wait_for_outcome(connection, &id, Some(&run), rest, caller).await
            }
            Err(_) => {
                self.submitting.replace(Some(Rc::clone(&run)));
                let hint = "its source is still being sent; call `wait` with `last`";
                Ok(json!({ "state": "submitting", "exitStatus": null, "hint": hint }))
            }
        };
        let mut runs = self.runs.borrow_mut();
        runs.retain(|other| !Rc::ptr_eq(other, &run));
        runs.extend((!run.is_reported()).then_some(run));
        answer
    }

    /// The `wait` tool: waits up to `limit` for a request, which need not be this session's.
    async fn wait(
        &self,
        connection: &Connection,
        id: RequestId,
        limit: Duration,
        caller: &Caller,
    ) -> Result<Value> {
        let run = self.runs.borrow().iter().find(|run| run.requests().contains(&id)).cloned();
        let answer = wait_for_outcome(connection, &id, run.as_deref(), limit, caller).await;
        // A retry may change the outcome, so later calls ask the coordinator and not the task.
        self.runs.borrow_mut().retain(|run| !run.is_reported());
        answer
    }
}

/// Returns how the request ended or, after `limit`, where it stands.
///
/// `run` is the task that submitted it, if this session has one. The request then counts as ended
/// only once that task has updated `Cargo.lock` and fetched the artefacts.
async fn wait_for_outcome(
    connection: &Connection,
    id: &RequestId,
    run: Option<&RunTask>,
    limit: Duration,
    caller: &Caller,
) -> Result<Value> {
    let followed = progress::follow(connection, id.clone(), caller);
    let ended = async {
        let Some(run) = run else { return Ok(vec![followed.await?.into()]) };
        tokio::select! {
            outcomes = run.outcomes() => outcomes,
            _ = followed => run.outcomes().await,
        }
    };
    let mut documents = Vec::new();
    if let Ok(outcomes) = timeout(limit, ended).await {
        for outcome in outcomes? {
            documents.push(document(&outcome, true)?);
        }
    } else {
        for id in run.map_or_else(|| vec![id.clone()], RunTask::requests) {
            let summary =
                connection.call(async |client| client.show_full(id.as_str()).await).await?;
            documents.push(document(&summary.into(), run.is_none())?);
        }
    }
    Ok(match <[_; 1]>::try_from(documents) {
        Ok([only]) => only,
        Err(several) => json!({ "runs": several }),
    })
}

/// Returns an outcome as JSON, with its long lists cut and the command line's exit status added.
/// `is_delivered` is false while a task may still be fetching its files.
fn document(outcome: &RunOutcome, is_delivered: bool) -> Result<Value> {
    let mut document = serde_json::to_value(outcome).map_err(Problem::internal)?;
    let has_ended = is_delivered && !outcome.summary.state.is_active();
    document["exitStatus"] = has_ended.then(|| outcome.summary.exit_status()).into();
    if !has_ended {
        document["hint"] = "it has not ended; call `wait`".into();
    }
    for list in ["changedFiles", "leftFiles", "fetched"] {
        if let Some(Value::Array(entries)) = document.get_mut(list)
            && entries.len() > MAX_LISTED
        {
            let omitted = entries.split_off(MAX_LISTED).len();
            document["omitted"][list] = omitted.into();
        }
    }
    Ok(document)
}
