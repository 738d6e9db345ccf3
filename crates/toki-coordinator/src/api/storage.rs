//! The routes for garbage collection and backups, and the task that collects periodically.

use std::{
    convert::Infallible,
    io::{self, BufWriter, Write},
    path::Path,
    sync::Arc,
    time::Duration,
};

use axum::{
    body::Body as Stream,
    http::header::CONTENT_TYPE,
    response::{IntoResponse, Response},
};
use futures_util::stream;
use toki_ledger::BackupWriter;
use toki_model::{Code, Problem, Result};
use toki_wire::{BackupQuery, Collection, CollectionOptions, FullCollection};
use tokio::{
    runtime::Handle,
    sync::mpsc,
    task::{block_in_place, spawn_blocking},
    time::sleep,
};

use super::{
    app::{App, State},
    extract::{Body, Caller, Query},
    failure::Failure,
    slow::{self, flatten},
};
use crate::store::collection::ORPHAN_AFTER;

/// How often a coordinator checks whether a collection is due.
const CHECK_INTERVAL: Duration = Duration::from_secs(60);
/// How long a backup's download may stall. The backup holds a database snapshot open meanwhile.
const STALL_TIMEOUT: Duration = Duration::from_secs(60);

/// Runs a garbage collection.
pub(super) async fn collect(
    app: State,
    Body(CollectionOptions { dry_run }): Body<CollectionOptions>,
) -> Result<Response, Failure> {
    slow::json(spawn_blocking(move || {
        app.reserve.lend(|| {
            let mut collection = app.hub.blobs().collect(dry_run)?;
            app.hub.blobs().collect_orphans(dry_run, &mut collection.leftovers).map(|()| collection)
        })
    }))
    .await
}

/// Streams a backup of the ledger and, unless the query leaves them out, its blobs.
pub(super) async fn back_up(
    app: State,
    caller: Caller,
    Query(query): Query<BackupQuery>,
) -> Result<Response, Failure> {
    block_in_place(|| app.hub.ledger().record_backup(&caller.identity.subject))?;
    let (out, mut chunks) = mpsc::channel(2);
    spawn_blocking(move || {
        let out = BufWriter::with_capacity(64 << 10, BodyWriter(out));
        let mut archive = BackupWriter::new(out, Path::new("the backup"))?;
        let written =
            app.hub.blobs().back_up(query, app.settings.idle_exit.is_some(), &mut archive);
        let written = written.inspect_err(|problem| tracing::warn!("{problem}"));
        // Dropping the writer flushes it.
        archive.finish(written).map(drop)
    });
    let body = stream::poll_fn(move |context| {
        chunks.poll_recv(context).map(|chunk| chunk.map(Ok::<Vec<u8>, Infallible>))
    });
    Ok(([(CONTENT_TYPE, "application/vnd.toki.backup")], Stream::from_stream(body)).into_response())
}

/// A blocking writer that feeds a response's body.
struct BodyWriter(mpsc::Sender<Vec<u8>>);

impl Write for BodyWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let sent = Handle::current().block_on(self.0.send_timeout(bytes.to_vec(), STALL_TIMEOUT));
        sent.map(|()| bytes.len()).map_err(|_| io::Error::other("the client stopped reading"))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Collects garbage periodically. The ledger records when that last happened, so it runs once in
/// each interval however many coordinators there are and however often they restart.
pub(crate) async fn keep_collecting(app: Arc<App>) {
    let interval = app.hub.ledger().policy().retention.interval;
    let round = async || {
        sleep(interval.min(CHECK_INTERVAL)).await;
        let app = Arc::clone(&app);
        flatten(spawn_blocking(move || collect_if_due(&app, interval)).await)
    };
    while let Some(collected) = app.stopping.run_until_cancelled(round()).await {
        if let Err(problem) = collected {
            tracing::warn!("cannot collect: {problem}");
        }
    }
}

fn collect_if_due(app: &App, interval: Duration) -> Result<()> {
    match app.hub.ledger().claim_periodic_task("collection", interval) {
        Ok(false) => Ok(()),
        // A collection is due, and a full disk is no reason to put it off.
        Ok(true) | Err(Problem { code: Code::DiskFull, .. }) => {
            app.reserve.lend(|| collect_and_log(app))
        }
        Err(problem) => Err(problem),
    }
}

fn collect_and_log(app: &App) -> Result<()> {
    let (ledger, store) = (app.hub.ledger(), app.hub.blobs());
    let FullCollection { base, details } = store.collect(false)?;
    let Collection { sources, logs, artifacts, requests, mut leftovers, .. } = base;
    // Search for orphans rarely, because listing a bucket is slow and costs money.
    // The task's name is stored in the ledger.
    if ledger.claim_periodic_task("search for strays", ORPHAN_AFTER)? {
        store.collect_orphans(false, &mut leftovers)?;
    }
    let [sources, logs, artifacts, requests, seeds] =
        [sources, logs, artifacts, requests, details.seeds].map(|usage| usage.deleted.count);
    if sources + logs + artifacts + requests + seeds + leftovers.count > 0 {
        let leftovers = leftovers.count;
        tracing::info!(
            sources,
            logs,
            artifacts,
            requests,
            seeds,
            leftovers,
            "deleted what had expired"
        );
    }
    Ok(())
}
