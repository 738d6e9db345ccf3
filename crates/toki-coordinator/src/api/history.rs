//! The routes for test history, and the task that indexes and prunes it.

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
use toki_model::{Code, FullSummary, Problem, Repeats, RequestId, Result};
use toki_wire::{FailingTest, FlakyTest, Ingested, TestOverview, TestQuery, TestResult};
use tokio::{
    runtime::Handle,
    task::{block_in_place, spawn_blocking},
    time::{sleep, timeout},
};

use super::{
    app::{App, JsonResult, State},
    extract::{Query, ReportQuery, invalid},
};

/// How often history is indexed and pruned. Queries do not depend on it: each first indexes what is
/// waiting.
const MAINTENANCE_INTERVAL: Duration = Duration::from_secs(5);
/// How long a report's upload may stall.
const STALL_TIMEOUT: Duration = Duration::from_secs(60);

/// Returns an overview of a project's tests.
pub(super) async fn list(
    app: State,
    Query(query): Query<TestQuery>,
) -> JsonResult<Vec<TestOverview>> {
    Ok(Json(block_in_place(|| app.hub.ledger().list_tests(&query))?))
}

/// Returns every try of one test, newest first.
pub(super) async fn results(
    app: State,
    Query(query): Query<TestQuery>,
) -> JsonResult<Vec<TestResult>> {
    Ok(Json(block_in_place(|| app.hub.ledger().test_results(&query))?))
}

/// Returns the flaky tests.
pub(super) async fn flaky(
    app: State,
    Query(query): Query<TestQuery>,
) -> JsonResult<Vec<FlakyTest>> {
    Ok(Json(block_in_place(|| app.hub.ledger().flaky_tests(&query))?))
}

/// Returns the failing tests.
pub(super) async fn failing(
    app: State,
    Query(query): Query<TestQuery>,
) -> JsonResult<Vec<FailingTest>> {
    Ok(Json(block_in_place(|| app.hub.ledger().failing_tests(&query))?))
}

/// Returns the slowest tests, and those that have become slower.
pub(super) async fn slow(
    app: State,
    Query(query): Query<TestQuery>,
) -> JsonResult<Vec<TestOverview>> {
    Ok(Json(block_in_place(|| app.hub.ledger().slow_tests(&query))?))
}

/// Adds the JUnit XML report in the body to test history.
pub(super) async fn ingest(
    app: State,
    ReportQuery(context, options): ReportQuery,
    body: Body,
) -> JsonResult<Ingested> {
    let mut report = ReportReader::new(body, app.settings.max_report);
    // `block_in_place` would deadlock, because this same task receives the body.
    let ingested = spawn_blocking(move || {
        let mut import = app.hub.ledger().start_import(context.project.clone());
        let max_depth = app.settings.max_report_depth;
        toki_junit::read(&mut report, max_depth, |suite, case| import.add(suite, case))?;
        if options.repeats == Some(Repeats::Retries) {
            import.join_retries();
        }
        import.finish(context, report.hasher.finalize().into())
    });
    Ok(Json(ingested.await.map_err(Problem::internal)??))
}

/// A blocking reader over a request's body, which hashes it and enforces the size limit.
struct ReportReader {
    chunks: Option<BodyDataStream>,
    chunk: Bytes,
    hasher: blake3::Hasher,
    /// The size that the sender declared, or 0.
    size: u64,
    limit: u64,
}

impl ReportReader {
    fn new(body: Body, limit: u64) -> Self {
        let size = body.size_hint().lower();
        let chunks = Some(body.into_data_stream());
        Self { chunks, chunk: Bytes::new(), hasher: blake3::Hasher::new(), size, limit }
    }

    fn next_chunk(&mut self) -> Result<Option<Bytes>> {
        let Some(mut chunks) = self.chunks.take() else { return Ok(None) };
        let chunk = Handle::current().block_on(timeout(STALL_TIMEOUT, chunks.next()));
        let chunk = chunk.map_err(|_| invalid("the report stopped arriving"))?;
        let chunk = chunk.transpose().map_err(invalid)?;
        self.chunks = chunk.is_some().then_some(chunks);
        Ok(chunk)
    }

    /// Fetches the next chunk if the current one is used up, and checks the size limit.
    fn refill(&mut self) -> Result<()> {
        while self.chunk.is_empty()
            && let Some(chunk) = self.next_chunk()?
        {
            self.hasher.update(&chunk);
            self.chunk = chunk;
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

impl Read for ReportReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.refill().map_err(io::Error::other)?;
        let length = buffer.len().min(self.chunk.len());
        buffer[..length].copy_from_slice(&self.chunk.split_to(length));
        Ok(length)
    }
}

impl App {
    /// Returns a request's summary with its failures' history. If history cannot be read, the
    /// summary is returned without it.
    pub(super) fn summary(&self, id: &RequestId) -> Result<FullSummary> {
        let mut summary = self.hub.ledger().summary(id)?;
        self.add_failure_history(&mut summary);
        Ok(summary)
    }

    /// Adds what history knows of a summary's failures. A problem with that is only logged.
    pub(super) fn add_failure_history(&self, summary: &mut FullSummary) {
        if let Err(problem) = self.hub.ledger().add_failure_history(summary) {
            tracing::warn!("{problem}");
        }
    }
}

/// Periodically indexes receipts and prunes history. It is a separate task, so that it never delays
/// a sweep.
pub(crate) async fn maintain_history(app: Arc<App>) {
    let (ledger, mut last) = (app.hub.ledger(), Ok(()));
    while app.stopping.run_until_cancelled(sleep(MAINTENANCE_INTERVAL)).await.is_some() {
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
