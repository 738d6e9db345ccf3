//! The routes for test history, and the task that keeps it up.

use std::{
    io::{self, Read},
    sync::Arc,
    time::Duration,
};

use axum::{
    Json,
    body::{Body, BodyDataStream, Bytes, HttpBody},
};
use futures_util::StreamExt;
use toki_model::{Code, Problem, RequestId, Result, Summary};
use toki_wire::{
    FailingTest, FlakyTest, Ingested, ReportContext, TestOverview, TestQuery, TestResult,
};
use tokio::{
    runtime::Handle,
    task::{block_in_place, spawn_blocking},
    time::{sleep, timeout},
};

use super::{
    Answer, App, State,
    extract::{Query, invalid},
};

/// Queries do not wait for this: each first indexes what is left.
const UPKEEP_INTERVAL: Duration = Duration::from_secs(5);
/// How long a report's sender may say nothing.
const SILENCE: Duration = Duration::from_secs(60);

pub(super) async fn list(app: State, Query(query): Query<TestQuery>) -> Answer<Vec<TestOverview>> {
    Ok(Json(block_in_place(|| app.hub.ledger().list_tests(&query))?))
}

pub(super) async fn results(app: State, Query(query): Query<TestQuery>) -> Answer<Vec<TestResult>> {
    Ok(Json(block_in_place(|| app.hub.ledger().test_results(&query))?))
}

pub(super) async fn flaky(app: State, Query(query): Query<TestQuery>) -> Answer<Vec<FlakyTest>> {
    Ok(Json(block_in_place(|| app.hub.ledger().flaky_tests(&query))?))
}

pub(super) async fn failing(
    app: State,
    Query(query): Query<TestQuery>,
) -> Answer<Vec<FailingTest>> {
    Ok(Json(block_in_place(|| app.hub.ledger().failing_tests(&query))?))
}

pub(super) async fn slow(app: State, Query(query): Query<TestQuery>) -> Answer<Vec<TestOverview>> {
    Ok(Json(block_in_place(|| app.hub.ledger().slow_tests(&query))?))
}

pub(super) async fn ingest(
    app: State,
    Query(context): Query<ReportContext>,
    body: Body,
) -> Answer<Ingested> {
    let mut report = Report::new(body, app.settings.max_report);
    // Not in place: this very task is the one that receives the body.
    let ingested = spawn_blocking(move || {
        let mut intake = app.hub.ledger().intake(context.project.clone());
        let max_depth = app.settings.max_report_depth;
        let read = toki_junit::read(&mut report, max_depth, |suite, case| intake.add(suite, case));
        read.and_then(|()| intake.finish(context, report.hasher.finalize().into()))
    });
    Ok(Json(ingested.await.map_err(Problem::internal)??))
}

/// A body as a blocking reader, which hashes what passes.
struct Report {
    pieces: Option<BodyDataStream>,
    piece: Bytes,
    hasher: blake3::Hasher,
    /// As the sender states it, if it does.
    size: u64,
    limit: u64,
}

impl Report {
    fn new(body: Body, limit: u64) -> Self {
        let size = body.size_hint().lower();
        let pieces = Some(body.into_data_stream());
        Self { pieces, piece: Bytes::new(), hasher: blake3::Hasher::new(), size, limit }
    }

    fn next_piece(&mut self) -> Result<Option<Bytes>> {
        let Some(mut pieces) = self.pieces.take() else { return Ok(None) };
        let piece = Handle::current().block_on(timeout(SILENCE, pieces.next()));
        let piece = piece.map_err(|_| invalid("the report stopped arriving"))?;
        let piece = piece.transpose().map_err(invalid)?;
        self.pieces = piece.is_some().then_some(pieces);
        Ok(piece)
    }

    fn refill(&mut self) -> Result<()> {
        while self.piece.is_empty()
            && let Some(piece) = self.next_piece()?
        {
            self.hasher.update(&piece);
            self.piece = piece;
        }
        if self.size.max(self.hasher.count()) <= self.limit {
            return Ok(());
        }
        Err(Problem::new(
            Code::ReportTooLarge,
            format!("the report is larger than this coordinator's limit of {} bytes", self.limit),
            "leave the tests' output out of it, or raise `toki coordinator --max-report`",
        ))
    }
}

impl Read for Report {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.refill().map_err(io::Error::other)?;
        let length = buffer.len().min(self.piece.len());
        buffer[..length].copy_from_slice(&self.piece.split_to(length));
        Ok(length)
    }
}

impl App {
    /// The summary, with what history says of its failures. A run's result never hangs on that.
    pub(super) fn summary(&self, id: &RequestId) -> Result<Summary> {
        let mut summary = self.hub.ledger().summary(id)?;
        if let Err(problem) = self.hub.ledger().remark_on(&mut summary) {
            tracing::warn!("{problem}");
        }
        Ok(summary)
    }
}

/// Indexes receipts and applies retention. It is a task of its own, so that no sweep waits for it.
pub(crate) async fn keep_up(app: Arc<App>) {
    let (ledger, mut last) = (app.hub.ledger(), Ok(()));
    while app.stopping.run_until_cancelled(sleep(UPKEEP_INTERVAL)).await.is_some() {
        let done = block_in_place(|| {
            ledger.index_receipts()?;
            while !app.stopping.is_cancelled() && ledger.prune_history()? {}
            Ok::<_, Problem>(())
        });
        if let Some(problem) = done.as_ref().err().filter(|_| done != last) {
            tracing::warn!("test history is not up to date: {problem}");
        }
        last = done;
    }
}
