//! Indexes the test results of published receipts into history. This happens after publication, in
//! separate transactions.
//!
//! In SQL, `about` is a run's description, a [`FullRecordedRun`].

use toki_model::{
    Digest, Digester, ExecutionPayload, FullReceipt, FullRecordedRun, Problem, RecordedRun,
    RecordedRunDetails, RecordedSuites, RequestId, Result, RunDetails, RunNumber, TestKey, TestRun,
    Verdict,
};

use super::timings;
use crate::{
    Ledger,
    requests::StoredRequest,
    sql::{Json, Transaction},
};

/// Queues the request's receipt for indexing. This is all that publication does for history.
pub(crate) fn enqueue(tx: &mut Transaction<'_>, id: &RequestId) -> Result<()> {
    tx.run("INSERT INTO history_backlog (request) VALUES ($1)", &[id])
}

impl Ledger {
    /// Adds to history the test results of every receipt that is queued by now. Concurrent calls
    /// share the work.
    ///
    /// A receipt that cannot be read fails one call, and is skipped from then on.
    pub fn index_receipts(&self) -> Result<()> {
        let last = "SELECT max(seq) FROM history_backlog WHERE problem IS NULL";
        let first = "SELECT request FROM history_backlog WHERE problem IS NULL AND seq <= $1
                     ORDER BY seq LIMIT 1";
        let Some(last) = self.read(|tx| tx.one::<Option<u64>>(last, &[]))? else { return Ok(()) };
        loop {
            let _indexing = self.indexing.lock();
            match self.read(|tx| tx.first(first, &[&last]))? {
                Some(id) => self.index_receipt(&id)?,
                None => return Ok(()),
            }
        }
    }

    /// Indexes any queued receipts and then runs `work`, so that it sees every finished run.
    pub(super) fn read_history<T>(
        &self,
        work: impl FnOnce(&mut Transaction<'_>) -> Result<T>,
    ) -> Result<T> {
        self.index_receipts()?;
        self.read(work)
    }

    fn index_receipt(&self, id: &RequestId) -> Result<()> {
        let payload = FullReceipt::read(&self.payload(id)?).or_else(|problem| {
            let aside = "UPDATE history_backlog SET problem = $2 WHERE request = $1";
            self.write(|tx| tx.run(aside, &[id, &problem.message]))?;
            let message = format!("{id} is left out of test history: {}", problem.message);
            Err(Problem { message, ..problem })
        })?;
        if let Some(tests) = &payload.evidence.run {
            let base = recorded_run(&payload, tests, self.read(|tx| StoredRequest::load(tx, id))?);
            let run = FullRecordedRun { base, details: recorded_details(&payload, tests) };
            let mut import = self.start_import(payload.asked.project.clone());
            for (suite, record) in tests.records() {
                import.add(suite, record)?;
                import.suite_of.insert(TestKey::of(suite, &record.name), TestKey::of_suite(suite));
            }
            import.store(&run, &RecordedSuites::of_receipt(&payload, tests), fingerprint(id))?;
        }
        self.write(|tx| {
            timings::store(tx, &payload)?;
            tx.run("DELETE FROM history_backlog WHERE request = $1", &[id])
        })
    }
}

/// Returns the run that was made from the request's receipt, if it has been indexed.
pub(super) fn run_of(
    tx: &mut Transaction<'_>,
    id: &RequestId,
) -> Result<Option<(RunNumber, RecordedRun)>> {
    let sql = "SELECT run, about FROM history_runs WHERE fingerprint = $1";
    Ok(tx.first(sql, &[&fingerprint(id)])?.map(|(number, Json(run))| (number, run)))
}

/// Returns the key that identifies a receipt's run. A request has at most one receipt.
fn fingerprint(id: &RequestId) -> Digest {
    Digester::new("toki.receipt/v1").field(id.as_str()).finish()
}

/// Returns the description of a receipt's run that history stores.
fn recorded_run(
    payload: &ExecutionPayload,
    tests: &TestRun,
    stored_request: StoredRequest,
) -> RecordedRun {
    RecordedRun {
        at: payload.published_at,
        ingested: false,
        request: Some(payload.asked.request.clone()),
        attempt: payload.attempts.last().map(|attempt| attempt.id.clone()),
        run_id: None,
        source: Some(payload.source.identity),
        commit: payload.source.commit.clone(),
        uncommitted: payload.source.uncommitted,
        branch: stored_request.origin.branch,
        platform: Some(payload.platform.platform),
        configuration: tests.configuration.id().and_then(|id| id.short().parse().ok()),
        machine: Some(tests.machine.clone()),
        cut_short: payload.was_cut_short(),
    }
}

/// Returns the later fields of that description.
fn recorded_details(receipt: &FullReceipt, tests: &TestRun) -> RecordedRunDetails {
    let RunDetails { overlapped, parallel, shards, not_run, suites, .. } = &receipt.details;
    let has_ended_well = match receipt.evidence.verdict {
        Some(Verdict::Passed | Verdict::NoTests) => true,
        // Only Cargo and nextest say which suites a failure kept from running.
        Some(Verdict::Failed) => !tests.build_failed && !receipt.details.setups.is_empty(),
        _ => false,
    };
    RecordedRunDetails {
        overlapped: *overlapped || *parallel || !shards.is_empty(),
        command: Some(receipt.asked.command_digest()),
        complete: has_ended_well
            && tests.gaps.is_empty()
            && not_run.is_empty()
            && suites.values().all(|suite| !suite.failed_itself),
    }
}
