//! One attempt, on a thread of its own, as stages that each consume the one before.

mod accounting;
mod execute;
mod fetch;
mod gate;
mod outputs;
mod policy;
mod prepare;
mod symptoms;

use std::{
    fs,
    panic::{AssertUnwindSafe, catch_unwind},
    path::{Path, PathBuf},
    sync::Arc,
};

use toki_client::Client;
use toki_model::{AttemptId, Outcome, Problem};
use toki_wire::Assignment;
use tokio::{
    runtime::Handle,
    sync::{mpsc, watch},
};

use self::gate::Gate;
use crate::{Input, worker::SharedState};

/// An attempt's files, which stay until it is settled.
#[derive(Clone)]
pub(crate) struct AttemptFolder {
    folder: PathBuf,
    pub(crate) log_length: watch::Sender<u64>,
}

impl AttemptFolder {
    pub(crate) fn new(attempts: &Path, attempt: &AttemptId) -> Self {
        Self { folder: attempts.join(attempt.as_str()), log_length: watch::Sender::new(0) }
    }

    /// Those that an earlier process left.
    pub(crate) fn of(attempts: &Path, attempt: &AttemptId) -> Self {
        let papers = Self::new(attempts, attempt);
        papers.log_length.send_replace(fs::metadata(papers.log()).map_or(0, |log| log.len()));
        papers
    }

    pub(crate) fn log(&self) -> PathBuf {
        self.folder.join("log")
    }

    /// The contents of the files that the command changed, by digest.
    pub(crate) fn changed(&self) -> PathBuf {
        self.folder.join("changed")
    }

    /// A verified copy of the artefact that is being sent.
    pub(crate) fn outgoing(&self) -> PathBuf {
        self.folder.join("outgoing")
    }

    fn scratch(&self) -> PathBuf {
        self.folder.join("scratch")
    }
}

/// What every stage works with.
struct Context {
    site: Arc<SharedState>,
    client: Client,
    runtime: Handle,
    assignment: Assignment,
    papers: AttemptFolder,
    /// Where the supervisor notes how to find the command's processes.
    record: PathBuf,
    gate: Arc<Gate>,
}

/// Dropping it kills the command.
pub(crate) struct Run(Arc<Gate>);

impl Run {
    /// Sends [`Input::Prepared`] if it gets so far, and always [`Input::Ended`].
    pub(crate) fn start(
        site: Arc<SharedState>,
        client: Client,
        assignment: Assignment,
        papers: AttemptFolder,
        record: PathBuf,
        inputs: mpsc::UnboundedSender<Input>,
    ) -> Self {
        let gate = Arc::new(Gate::default());
        let context = Context {
            site,
            client,
            runtime: Handle::current(),
            assignment,
            papers,
            record,
            gate: Arc::clone(&gate),
        };
        tokio::task::spawn_blocking(move || {
            let attempted = catch_unwind(AssertUnwindSafe(|| context.attempt(&inputs)));
            let outcome = attempted
                .unwrap_or_else(|_| Outcome::Failed(Problem::internal("the worker panicked")));
            match &outcome {
                Outcome::Refused(problem) | Outcome::Failed(problem) => {
                    tracing::warn!(request = %context.assignment.id, code = %problem.code, "not run to its end");
                }
                _ => tracing::info!(request = %context.assignment.id, "ended"),
            }
            _ = inputs.send(Input::Ended(outcome));
        });
        Self(gate)
    }

    pub(crate) fn spawn(&self) {
        self.0.open();
    }

    pub(crate) fn kill(&self, outcome: Outcome) {
        self.0.shut(outcome);
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        self.kill(Outcome::Stopped);
    }
}

impl Context {
    fn attempt(&self, inputs: &mpsc::UnboundedSender<Input>) -> Outcome {
        tracing::debug!(step = "assigned", attempt = %self.assignment.grant.attempt);
        let prepared = match prepare::prepare(self) {
            Ok(prepared) => prepared,
            Err(problem) => {
                return self.gate.verdict().unwrap_or_else(|| prepare::turn_away(self, problem));
            }
        };
        tracing::debug!(step = "prepared", attempt = %self.assignment.grant.attempt);
        _ = inputs.send(Input::Prepared(prepared.tools.toolchain().digest));
        match self.gate.wait() {
            Ok(permit) => prepared.execute(self, permit).unwrap_or_else(Outcome::from),
            Err(outcome) => outcome,
        }
    }
}
