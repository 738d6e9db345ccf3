//! Runs one attempt on its own thread: prepares it, waits for permission to begin, and executes it.

mod accounting;
mod context;
mod control;
mod disk_full;
mod execute;
mod fetch;
mod fixed_path_hint;
mod named_paths;
mod outputs;
mod policy;
mod prepare;
mod reports;
mod seeding;
mod suites;

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    path::PathBuf,
    sync::Arc,
};

use toki_client::Client;
use toki_model::{Outcome, Problem};
use toki_wire::Assignment;
use tokio::{runtime::Handle, sync::mpsc};

use self::{context::AttemptContext, control::RunControl};
pub(crate) use self::{context::AttemptFolder, outputs::store_files};
use crate::{Input, health, shared::SharedState};

/// A handle on an attempt's thread. Dropping it kills the command.
pub(crate) struct RunHandle(Arc<RunControl>);

impl RunHandle {
    /// Starts preparing the attempt. The thread sends [`Input::Prepared`] if that succeeds, and
    /// always sends [`Input::Ended`].
    pub(crate) fn start(
        shared: Arc<SharedState>,
        client: Client,
        assignment: Assignment,
        attempt_folder: AttemptFolder,
        process_record: PathBuf,
        inputs: mpsc::UnboundedSender<Input>,
    ) -> Self {
        let control = Arc::new(RunControl::default());
        let context = AttemptContext {
            shared,
            client,
            runtime: Handle::current(),
            assignment,
            attempt_folder,
            process_record,
            control: Arc::clone(&control),
        };
        tokio::task::spawn_blocking(move || {
            let attempted = catch_unwind(AssertUnwindSafe(|| context.attempt(&inputs)));
            let outcome = attempted
                .unwrap_or_else(|_| Outcome::Failed(Problem::internal("the worker panicked")));
            // This precedes the report, so that no request follows this one to a faulty machine.
            if health::may_show_a_fault(&outcome) {
                context.shared.refresh_profile();
                context.shared.review_service();
            }
            match &outcome {
                Outcome::Refused(problem) | Outcome::Failed(problem) => {
                    tracing::warn!(request = %context.assignment.id, code = %problem.code, "the attempt was refused or failed");
                }
                _ => tracing::info!(request = %context.assignment.id, "ended"),
            }
            _ = inputs.send(Input::Ended(outcome));
        });
        Self(control)
    }

    /// Lets the prepared command start.
    pub(crate) fn spawn(&self) {
        self.0.allow_start();
    }

    /// Kills the command or prevents its start, so that the attempt ends with `outcome`.
    pub(crate) fn kill(&self, outcome: Outcome) {
        self.0.stop(outcome);
    }
}

impl Drop for RunHandle {
    fn drop(&mut self) {
        self.kill(Outcome::Stopped);
    }
}

impl AttemptContext {
    /// Runs every stage of the attempt, and returns how it ended.
    fn attempt(&self, inputs: &mpsc::UnboundedSender<Input>) -> Outcome {
        tracing::debug!(step = "assigned", attempt = %self.assignment.grant.attempt);
        if !self.shared.ready_for_attempt() {
            // Nothing has begun, so the coordinator puts the request back in the queue.
            return Outcome::Stopped;
        }
        let prepared = match prepare::prepare(self) {
            Ok(prepared) => prepared,
            Err(problem) => {
                return self
                    .control
                    .stop_outcome()
                    .unwrap_or_else(|| prepare::failed_outcome(self, problem));
            }
        };
        tracing::debug!(step = "prepared", attempt = %self.assignment.grant.attempt);
        _ = inputs.send(Input::Prepared(prepared.tools.toolchain().digest));
        // The supervisor loads while the journal and the ledger sync.
        let supervisor = execute::start_supervisor(self);
        match self.control.wait_for_start() {
            Ok(permit) => prepared.execute(self, supervisor, permit).unwrap_or_else(Outcome::from),
            Err(outcome) => outcome,
        }
    }
}
