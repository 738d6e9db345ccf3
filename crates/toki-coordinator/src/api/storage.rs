//! The routes that collect and back up, and the task that collects by itself.

use std::{
    convert::Infallible,
    io::{self, BufWriter, Write},
    path::Path,
    sync::Arc,
    time::Duration,
};

use axum::{
    Json,
    body::Body as Stream,
    http::header::CONTENT_TYPE,
    response::{IntoResponse, Response},
};
use futures_util::stream;
use toki_ledger::ArchiveWriter;
use toki_model::{Problem, Result};
use toki_wire::{BackupQuery, Collection, CollectionOptions, ErrorDocument, PULSE_INTERVAL};
use tokio::{
    runtime::Handle,
    sync::mpsc,
    task::{JoinError, block_in_place, spawn_blocking},
    time::{sleep, timeout},
};

use super::{
    App, Failure, State,
    extract::{Body, Caller, Query},
};
use crate::store::STRAY_AFTER;

/// How often a coordinator looks whether a collection is due.
const LOOK_INTERVAL: Duration = Duration::from_secs(60);
/// How long a backup's reader may take nothing, while the backup holds the ledger's past open.
const STALL: Duration = Duration::from_secs(60);

/// A long one sends spaces meanwhile, which JSON allows, and then may end in an error document.
pub(super) async fn collect(
    app: State,
    Body(CollectionOptions { dry_run }): Body<CollectionOptions>,
) -> Result<Response, Failure> {
    let mut collecting = spawn_blocking(move || {
        let mut collection = app.hub.blobs().collect(dry_run)?;
        app.hub.blobs().collect_strays(dry_run, &mut collection.leftovers).map(|()| collection)
    });
    if let Ok(joined) = timeout(PULSE_INTERVAL, &mut collecting).await {
        return Ok(Json(flatten(joined)?).into_response());
    }
    let body = stream::unfold(Some(collecting), |collecting| async {
        let mut collecting = collecting?;
        Some(match timeout(PULSE_INTERVAL, &mut collecting).await.map(flatten) {
            Err(_) => (Ok(b" ".to_vec()), Some(collecting)),
            Ok(Ok(collection)) => (serde_json::to_vec(&collection), None),
            Ok(Err(problem)) => (serde_json::to_vec(&ErrorDocument::from(problem)), None),
        })
    });
    Ok(([(CONTENT_TYPE, "application/json")], Stream::from_stream(body)).into_response())
}

pub(super) async fn back_up(
    app: State,
    caller: Caller,
    Query(order): Query<BackupQuery>,
) -> Result<Response, Failure> {
    block_in_place(|| app.hub.ledger().note_backup(&caller.identity.subject))?;
    let (out, mut pieces) = mpsc::channel(2);
    spawn_blocking(move || {
        let out = BufWriter::with_capacity(64 << 10, Pipe(out));
        let mut archive = ArchiveWriter::new(out, Path::new("the backup"))?;
        let written =
            app.hub.blobs().back_up(order, app.settings.idle_exit.is_some(), &mut archive);
        let written = written.inspect_err(|problem| tracing::warn!("{problem}"));
        // Dropping it sends the rest.
        archive.finish(written).map(drop)
    });
    let body = stream::poll_fn(move |context| {
        pieces.poll_recv(context).map(|piece| piece.map(Ok::<Vec<u8>, Infallible>))
    });
    Ok(([(CONTENT_TYPE, "application/vnd.toki.backup")], Stream::from_stream(body)).into_response())
}

struct Pipe(mpsc::Sender<Vec<u8>>);

impl Write for Pipe {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let sent = Handle::current().block_on(self.0.send_timeout(bytes.to_vec(), STALL));
        sent.map(|()| bytes.len()).map_err(|_| io::Error::other("its reader has gone"))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The ledger says whose turn it is, so one coordinator collects however many there are, and
/// however briefly each lives.
pub(crate) async fn keep_collecting(app: Arc<App>) {
    let interval = app.hub.ledger().policy().retention.interval;
    let round = async || {
        sleep(interval.min(LOOK_INTERVAL)).await;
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
    let (ledger, store) = (app.hub.ledger(), app.hub.blobs());
    if !ledger.take_turn("collection", interval)? {
        return Ok(());
    }
    let Collection { sources, logs, artifacts, requests, mut leftovers, .. } =
        store.collect(false)?;
    // Listing a bucket is slow and costs money.
    if ledger.take_turn("search for strays", STRAY_AFTER)? {
        store.collect_strays(false, &mut leftovers)?;
    }
    let [sources, logs, artifacts, requests] =
        [sources, logs, artifacts, requests].map(|holdings| holdings.deleted.count);
    if sources + logs + artifacts + requests + leftovers.count > 0 {
        let leftovers = leftovers.count;
        tracing::info!(sources, logs, artifacts, requests, leftovers, "deleted what had expired");
    }
    Ok(())
}

fn flatten<T>(joined: Result<Result<T>, JoinError>) -> Result<T> {
    joined.map_err(Problem::internal)?
}
