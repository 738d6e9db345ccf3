//! Uploads an attempt's log as it grows, and then its files and its report.

use std::{
    fs::{self, File},
    io::{Read, Seek, SeekFrom},
    path::Path,
    sync::Arc,
};

use toki_blob::Cas;
use toki_client::{Client, is_transient};
use toki_model::{Code, Digest, Execution, Fence, IoContext, Outcome, Result};
use toki_wire::ToCoordinator;
use tokio::{sync::watch, task::block_in_place};
use tokio_util::task::AbortOnDropHandle;

use crate::{connection::MessageSender, run::AttemptFolder};

/// The most log bytes in one message.
const CHUNK_BYTES: u64 = 256 << 10;

/// A handle on the task that uploads one attempt, under one lease and on one connection. Dropping
/// it stops the task.
pub(crate) struct Uploader {
    outcome: watch::Sender<Option<Arc<Outcome>>>,
    _task: AbortOnDropHandle<()>,
}

impl Uploader {
    /// Starts uploading the log from `offset`. A failure closes the connection, to force a retry.
    pub(crate) fn start(
        client: Client,
        cas: Cas,
        sender: MessageSender,
        attempt_folder: AttemptFolder,
        fence: Fence,
        offset: u64,
    ) -> Self {
        let (outcome, reported) = watch::channel(None);
        let task = tokio::spawn(async move {
            let upload = UploadTask { client, cas, sender, attempt_folder, fence, offset };
            let sender = upload.sender.clone();
            if let Err(problem) = upload.run(reported).await {
                tracing::warn!("{problem}");
                sender.close().await;
            }
        });
        Self { outcome, _task: AbortOnDropHandle::new(task) }
    }

    /// Has the task finish the log, and then send the attempt's files and this outcome.
    pub(crate) fn report(&self, outcome: &Arc<Outcome>) {
        self.outcome.send_replace(Some(Arc::clone(outcome)));
    }
}

/// The state of an [`Uploader`]'s task.
struct UploadTask {
    client: Client,
    cas: Cas,
    sender: MessageSender,
    attempt_folder: AttemptFolder,
    fence: Fence,
    /// The next byte of the log to send.
    offset: u64,
}

impl UploadTask {
    /// Sends the log until there is an outcome, and then the files and the report. The report is
    /// sent once, because a connection cannot lose a message without closing.
    async fn run(mut self, mut reported: watch::Receiver<Option<Arc<Outcome>>>) -> Result<()> {
        let mut length = self.attempt_folder.log_length.subscribe();
        let mut is_readable = true;
        let outcome = loop {
            // Read the outcome first: once there is one, the log has stopped growing.
            let outcome = reported.borrow_and_update().clone();
            let log_length = *length.borrow_and_update();
            // Reconnecting would not repair an unreadable log, and the result must not wait for it.
            if is_readable && let Err(problem) = self.send_log(log_length).await {
                tracing::warn!("the log stays cut short: {problem}");
                is_readable = false;
            }
            if let Some(outcome) = outcome {
                break outcome;
            }
            tokio::select! {
                _ = length.changed() => {}
                Ok(()) = reported.changed() => {}
            }
        };
        if let Outcome::Finished(execution) = &*outcome {
            self.send_files(execution).await?;
        }
        let (outcome, log_length) = (Outcome::clone(&outcome), self.offset);
        self.sender
            .send_bulk(&ToCoordinator::Report { fence: self.fence, outcome, log_length })
            .await;
        tracing::debug!(step = "reported");
        Ok(())
    }

    async fn send_log(&mut self, length: u64) -> Result<()> {
        if self.offset >= length {
            return Ok(());
        }
        let path = self.attempt_folder.log();
        let mut file = File::open(&path).at("read", &path)?;
        file.seek(SeekFrom::Start(self.offset)).at("read", &path)?;
        while self.offset < length {
            let mut bytes = vec![0; (length - self.offset).min(CHUNK_BYTES) as usize];
            file.read_exact(&mut bytes).at("read", &path)?;
            let offset = self.offset;
            self.offset += bytes.len() as u64;
            self.sender
                .send_bulk(&ToCoordinator::Log { fence: self.fence.clone(), offset, bytes })
                .await;
        }
        Ok(())
    }

    /// Uploads the changed files and artefacts, so that they are durable before a receipt names
    /// them.
    async fn send_files(&self, execution: &Execution) -> Result<()> {
        for digest in execution.changed_files.iter().filter_map(|file| file.after) {
            let path = self.attempt_folder.changed().join(digest.to_string());
            ignore_permanent_failure(self.client.upload(&digest, &path, |_| ()).await)?;
        }
        let copy = self.attempt_folder.outgoing();
        for artifact in &execution.artifacts {
            let sent = self.send_artifact(&artifact.digest, &copy).await;
            _ = fs::remove_file(&copy);
            ignore_permanent_failure(sent)?;
        }
        Ok(())
    }

    async fn send_artifact(&self, digest: &Digest, copy: &Path) -> Result<()> {
        block_in_place(|| self.cas.checkout(digest, copy))?;
        self.client.upload(digest, copy, |_| ()).await
    }
}

/// Logs and ignores an upload error that a retry cannot fix. The result is valid without the file,
/// and whoever fetches the file is told that it is missing.
fn ignore_permanent_failure(sent: Result<()>) -> Result<()> {
    match sent {
        Err(problem) if !is_transient(&problem) && problem.code != Code::DiskFull => {
            tracing::warn!("{problem}");
            Ok(())
        }
        sent => sent,
    }
}
