//! A run that the `run` tool started, which goes on between calls as a task of its own.

use std::{
    cell::Cell,
    path::{Path, PathBuf},
    rc::Rc,
};

use clap::Parser;
use futures_util::future::join_all;
use toki_model::{Code, IoContext, Problem, RequestId, Result, abridge};
use toki_run::{CANCEL_GRACE, RunEvent, RunOutcome, RunPlan, interrupted};
use tokio::{
    sync::watch,
    task::{spawn_blocking, spawn_local},
    time::sleep,
};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::tools::RunArguments;
use crate::{
    cli::{Cli, Command, RunOptions},
    commands::cargo_run::is_cargo_run,
    connection::Connection,
    home::Home,
    parent_watch::ParentWatch,
    plan_inputs,
    platform_runs::{self, RunFailure},
};

/// The most bytes of `toki run --help` that an error holds.
const MAX_HELP: usize = 4000;

/// A handle on a run's task. Dropping it cancels the run.
pub(super) struct RunTask {
    state: watch::Receiver<TaskState>,
    is_reported: Cell<bool>,
    cancel: CancellationToken,
    _cancel_on_drop: DropGuard,
}

#[derive(Clone, Default)]
struct TaskState {
    /// The attached requests that have been accepted so far: at most one for each platform.
    requests: Vec<RequestId>,
    /// An outcome for each platform, once all have ended and delivered their files.
    result: Option<Result<Vec<RunOutcome>>>,
}

impl RunTask {
    /// Starts what `toki --json run OPTIONS -- COMMAND` would do in the arguments' folder. `local`
    /// is the server's `--local`.
    pub(super) fn start(
        home: &Home,
        local: bool,
        parent_watch: Rc<ParentWatch>,
        arguments: &RunArguments,
    ) -> Result<Self> {
        let mut invocation = Invocation::parse(home, arguments)?;
        invocation.local |= local;
        let (sender, state) = watch::channel(TaskState::default());
        let cancel = CancellationToken::new();
        let (own, _cancel_on_drop) = (cancel.clone(), cancel.clone().drop_guard());
        spawn_local(async move {
            let result = tokio::select! {
                result = invocation.run(&cancel, &parent_watch, &sender) => result,
                () = given_up(&cancel) => Err(interrupted()),
            };
            sender.send_modify(|state| state.result = Some(result));
        });
        Ok(Self { state, is_reported: Cell::new(false), cancel: own, _cancel_on_drop })
    }

    /// Stops the upload, or cancels the requests.
    pub(super) fn cancel(&self) {
        self.cancel.cancel();
    }

    /// Waits for the id of the first request, or for the error that prevented one.
    pub(super) async fn accepted(&self) -> Result<RequestId> {
        let state = self.until(|it| !it.requests.is_empty() || it.result.is_some()).await?;
        if let Some(first) = state.requests.first() {
            return Ok(first.clone());
        }
        // A detached request is only in the result.
        let outcomes = state.result.expect("it was waited for")?;
        Ok(outcomes[0].summary.request.clone())
    }

    /// Returns the attached requests that have been accepted so far.
    pub(super) fn requests(&self) -> Vec<RequestId> {
        self.state.borrow().requests.clone()
    }

    /// Waits until the run has ended and delivered its files, and marks it as reported.
    pub(super) async fn outcomes(&self) -> Result<Vec<RunOutcome>> {
        let state = self.until(|state| state.result.is_some()).await?;
        self.is_reported.set(true);
        state.result.expect("it was waited for")
    }

    /// Whether a call has been given the run's result.
    pub(super) fn is_reported(&self) -> bool {
        self.is_reported.get()
    }

    async fn until(&self, condition: impl FnMut(&TaskState) -> bool) -> Result<TaskState> {
        let mut state = self.state.clone();
        Ok(state.wait_for(condition).await.map_err(Problem::internal)?.clone())
    }
}

/// The command line that a call of the `run` tool stands for.
struct Invocation {
    home: Home,
    /// The absolute path of the folder to run in.
    folder: PathBuf,
    local: bool,
    options: RunOptions,
    /// The program and its arguments.
    line: Vec<String>,
}

impl Invocation {
    /// Reads the options with the command line's own parser, so that the two cannot differ.
    fn parse(home: &Home, arguments: &RunArguments) -> Result<Self> {
        let folder = absolute_folder(arguments.directory.as_deref())?;
        let words = (["toki", "run"].into_iter())
            .chain(arguments.options.iter().map(String::as_str))
            .chain(["--"])
            .chain(arguments.command.iter().map(String::as_str));
        let cli = Cli::try_parse_from(words).map_err(|error| usage_problem(&error))?;
        let Command::Run { options, line } = cli.command else {
            unreachable!("the first word is `run`");
        };
        if is_cargo_run(&line) {
            let message = "`cargo run` needs a terminal, so MCP does not start it";
            let hint = "run `cargo build` with the option --pull, and start the program yourself";
            return Err(Problem::new(Code::CommandNotAllowed, message, hint));
        }
        Ok(Self { home: home.clone(), folder, local: cli.local, options: *options, line })
    }

    /// Builds the plans and runs them all, publishing each request's id in `state`.
    async fn run(
        self,
        cancel: &CancellationToken,
        parent_watch: &ParentWatch,
        state: &watch::Sender<TaskState>,
    ) -> Result<Vec<RunOutcome>> {
        let Self { home, folder, local, options, line } = self;
        let connection = Connection::quiet(&home, local);
        let route = connection.route();
        if options.key.is_some() {
            route.check_key(&home, local)?;
        }
        let planning = spawn_blocking(move || {
            // Each plan keeps the warnings for its summary.
            RunPlan::build(plan_inputs::gather(&home, route, folder, options, line)?, drop)
        });
        let plans = cancel.run_until_cancelled(planning).await.ok_or_else(interrupted)?;
        let plans = plans.map_err(Problem::internal)??;

        let runs = plans.iter().map(async |plan| {
            let mut attached = None;
            let on_event = async |event| {
                if let RunEvent::Accepted(id) = event
                    && plan.submission.attach
                {
                    parent_watch.add(connection.route(), id.clone());
                    state.send_modify(|state| state.requests.push(id.clone()));
                    attached = Some(id);
                }
            };
            let outcome = plan.run(&connection, cancel, on_event).await;
            if let Some(id) = attached {
                parent_watch.remove(connection.route(), id);
            }
            outcome
        });
        platform_runs::combine(&plans, join_all(runs).await).map_err(RunFailure::into_problem)
    }
}

/// Waits until a task has been cancelled, and its requests have had time to stop.
pub(super) async fn given_up(cancel: &CancellationToken) {
    cancel.cancelled().await;
    sleep(CANCEL_GRACE).await;
}

/// Returns the absolute path of a tool's `directory`, which by default is the server's own.
pub(super) fn absolute_folder(directory: Option<&Path>) -> Result<PathBuf> {
    let folder = directory.unwrap_or(Path::new("."));
    folder.read_dir().at("enter", folder)?;
    dunce::canonicalize(folder).at("find", folder)
}

/// Turns the parser's error, or the help that the options asked for, into a tool's error.
pub(super) fn usage_problem(error: &clap::Error) -> Problem {
    let text = error.to_string();
    if !error.use_stderr() {
        let message =
            format!("`options` ask for help, so nothing ran\n{}", abridge(&text, MAX_HELP));
        return Problem::new(Code::Usage, message, "check `options`");
    }
    let first_paragraph = text.trim_start_matches("error: ").split("\n\n").next();
    Problem::new(Code::Usage, first_paragraph.unwrap_or_default(), "see `toki --help`")
}
