//! Delivers an attempt's log as it grows, and then its files and its report.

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

use crate::{connection::Outlet, run::AttemptFolder};

const PIECE: u64 = 256 << 10;

/// Works under one lease on one connection. Dropping it stops it.
pub(crate) struct Uploader {
    outcome: watch::Sender<Option<Arc<Outcome>>>,
    _task: AbortOnDropHandle<()>,
}

impl Uploader {
    pub(crate) fn start(
        client: Client,
        cas: Cas,
        outlet: Outlet,
        papers: AttemptFolder,
        fence: Fence,
        offset: u64,
    ) -> Self {
        let (outcome, due) = watch::channel(None);
        let task = tokio::spawn(async move {
            let round = Round { client, cas, outlet, papers, fence, offset };
            let outlet = round.outlet.clone();
            if let Err(problem) = round.deliver(due).await {
                tracing::warn!("{problem}");
                outlet.hang_up().await;
            }
        });
        Self { outcome, _task: AbortOnDropHandle::new(task) }
    }

    pub(crate) fn report(&self, outcome: &Arc<Outcome>) {
        self.outcome.send_replace(Some(Arc::clone(outcome)));
    }
}

struct Round {
    client: Client,
    cas: Cas,
    outlet: Outlet,
    papers: AttemptFolder,
    fence: Fence,
    offset: u64,
}

impl Round {
    /// One report is enough: a connection loses nothing without closing.
    async fn deliver(mut self, mut due: watch::Receiver<Option<Arc<Outcome>>>) -> Result<()> {
        let mut length = self.papers.log_length.subscribe();
        let mut is_readable = true;
        let outcome = loop {
            // In this order: once there is an outcome, the log has stopped growing.
            let outcome = due.borrow_and_update().clone();
            let log_length = *length.borrow_and_update();
            // Connecting again would not mend the file, and the result must not wait for it.
            if is_readable && let Err(problem) = self.send_log(log_length).await {
                tracing::warn!("the log stays cut short: {problem}");
                is_readable = false;
            }
            if let Some(outcome) = outcome {
                break outcome;
            }
            tokio::select! {
                _ = length.changed() => {}
                Ok(()) = due.changed() => {}
            }
        };
        if let Outcome::Finished(execution) = &*outcome {
            self.send_files(execution).await?;
        }
        let (outcome, log_length) = (Outcome::clone(&outcome), self.offset);
        self.outlet.carry(&ToCoordinator::Report { fence: self.fence, outcome, log_length }).await;
        tracing::debug!(step = "reported");
        Ok(())
    }

    async fn send_log(&mut self, length: u64) -> Result<()> {
        if self.offset >= length {
            return Ok(());
        }
        let path = self.papers.log();
        let mut file = File::open(&path).at("read", &path)?;
        file.seek(SeekFrom::Start(self.offset)).at("read", &path)?;
        while self.offset < length {
            let mut bytes = vec![0; (length - self.offset).min(PIECE) as usize];
            file.read_exact(&mut bytes).at("read", &path)?;
            let offset = self.offset;
            self.offset += bytes.len() as u64;
            self.outlet
                .carry(&ToCoordinator::Log { fence: self.fence.clone(), offset, bytes })
                .await;
        }
        Ok(())
    }

    /// They are durable on the coordinator before the receipt names them.
    async fn send_files(&self, execution: &Execution) -> Result<()> {
        for digest in execution.changed_files.iter().filter_map(|file| file.after) {
            let path = self.papers.changed().join(digest.to_string());
            unless_hopeless(self.client.upload(&digest, &path, |_| ()).await)?;
        }
        let copy = self.papers.outgoing();
        for artifact in &execution.artifacts {
            let sent = self.send_artifact(&artifact.digest, &copy).await;
            _ = fs::remove_file(&copy);
            unless_hopeless(sent)?;
        }
        Ok(())
    }

    async fn send_artifact(&self, digest: &Digest, copy: &Path) -> Result<()> {
        block_in_place(|| self.cas.checkout(digest, copy))?;
        self.client.upload(digest, copy, |_| ()).await
    }
}

/// The result stands without a file that can never be sent, and whoever fetches that is told.
fn unless_hopeless(sent: Result<()>) -> Result<()> {
    match sent {
        Err(problem) if !is_transient(&problem) && problem.code != Code::DiskFull => {
            tracing::warn!("{problem}");
            Ok(())
        }
        sent => sent,
    }
}
