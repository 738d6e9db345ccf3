//! What the stages of an attempt share: its assignment, its folder and the worker's state.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
    thread,
};

use toki_client::{Backoff, Client, is_transient};
use toki_model::{AttemptId, Result};
use toki_wire::Assignment;
use tokio::{runtime::Handle, sync::watch};

use super::control::RunControl;
use crate::shared::SharedState;

/// The folder of an attempt's log and temporary files, which is kept until the attempt is settled.
#[derive(Clone)]
pub(crate) struct AttemptFolder {
    pub(super) folder: PathBuf,
    /// How many bytes of the log are ready to upload.
    pub(crate) log_length: watch::Sender<u64>,
}

impl AttemptFolder {
    /// Names the folder of a new attempt, without creating it.
    pub(crate) fn new(attempts: &Path, attempt: &AttemptId) -> Self {
        Self { folder: attempts.join(attempt.as_str()), log_length: watch::Sender::new(0) }
    }

    /// Reopens the folder that an earlier worker process left.
    pub(crate) fn reopen(attempts: &Path, attempt: &AttemptId) -> Self {
        let attempt_folder = Self::new(attempts, attempt);
        attempt_folder
            .log_length
            .send_replace(fs::metadata(attempt_folder.log()).map_or(0, |log| log.len()));
        attempt_folder
    }

    pub(crate) fn log(&self) -> PathBuf {
        self.folder.join("log")
    }

    /// Returns the folder that holds the files that the command changed, named by digest.
    pub(crate) fn changed(&self) -> PathBuf {
        self.folder.join("changed")
    }

    /// Returns the path for a verified copy of the artefact that is being uploaded.
    pub(crate) fn outgoing(&self) -> PathBuf {
        self.folder.join("outgoing")
    }

    /// Returns the path for the pipe through which the command takes its jobs.
    pub(super) fn job_pipe(&self) -> PathBuf {
        self.folder.join("jobs")
    }

    /// Returns the folder for the evidence collector's temporary files.
    pub(super) fn scratch(&self) -> PathBuf {
        self.folder.join("scratch")
    }
}

/// The inputs that every stage of an attempt uses.
pub(super) struct AttemptContext {
    pub(super) shared: Arc<SharedState>,
    pub(super) client: Client,
    pub(super) runtime: Handle,
    pub(super) assignment: Assignment,
    pub(super) attempt_folder: AttemptFolder,
    /// The file in which the supervisor records how to find the command's processes.
    pub(super) process_record: PathBuf,
    pub(super) control: Arc<RunControl>,
}

impl AttemptContext {
    /// Makes a call before the command has begun, and repeats it while the coordinator is unreachable.
    pub(super) fn call<T>(&self, call: impl AsyncFn(&Client) -> Result<T>) -> Result<T> {
        let mut backoff = Backoff::default();
        loop {
            match self.runtime.block_on(call(&self.client)) {
                Err(problem) if is_transient(&problem) && self.control.stop_outcome().is_none() => {
                    thread::sleep(backoff.next_pause());
                }
                answer => return answer,
            }
        }
    }
}
