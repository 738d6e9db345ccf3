//! Feeds receipts into history, after they have been published and apart from that.

use toki_model::{
    Digest, Digester, ExecutionPayload, Problem, RecordedRun, RequestId, Result, TestRun,
};

use crate::{
    Ledger,
    admission::Filed,
    sql::{Json, Transaction},
};

/// All that publishing a receipt does for history.
pub(crate) fn enqueue(tx: &mut Transaction<'_>, id: &RequestId) -> Result<()> {
    tx.run("INSERT INTO history_backlog (request) VALUES ($1)", &[id])
}

impl Ledger {
    /// Puts the results of every receipt so far into history. Any number may do so at once.
    ///
    /// A receipt that cannot be read fails one call, and is then set aside.
    pub fn index_receipts(&self) -> Result<()> {
        let waiting = "SELECT request FROM history_backlog WHERE problem IS NULL ORDER BY seq";
        self.read(|tx| tx.all(waiting, &[]))?.iter().try_for_each(|id| self.index_receipt(id))
    }

    /// Reads a history that has every run that has ended.
    pub(super) fn consult<T>(
        &self,
        work: impl FnOnce(&mut Transaction<'_>) -> Result<T>,
    ) -> Result<T> {
        self.index_receipts()?;
        self.read(work)
    }

    fn index_receipt(&self, id: &RequestId) -> Result<()> {
        let payload = ExecutionPayload::read(&self.payload(id)?).or_else(|problem| {
            let aside = "UPDATE history_backlog SET problem = $2 WHERE request = $1";
            self.write(|tx| tx.run(aside, &[id, &problem.message]))?;
            let message = format!("{id} is left out of test history: {}", problem.message);
            Err(Problem { message, ..problem })
        })?;
        if let Some(tests) = &payload.evidence.run {
            let run = recorded(&payload, tests, self.read(|tx| Filed::load(tx, id))?);
            let mut intake = self.intake(payload.asked.project.clone());
            tests.records().try_for_each(|(suite, record)| intake.add(suite, record))?;
            intake.store(&run, fingerprint(id))?;
        }
        self.write(|tx| tx.run("DELETE FROM history_backlog WHERE request = $1", &[id]))
    }
}

/// The run that the request's receipt became.
pub(super) fn run_of(tx: &mut Transaction<'_>, id: &RequestId) -> Result<Option<RecordedRun>> {
    let sql = "SELECT about FROM history_runs WHERE fingerprint = $1";
    Ok(tx.first(sql, &[&fingerprint(id)])?.map(|Json(run)| run))
}

/// A request has at most one receipt.
fn fingerprint(id: &RequestId) -> Digest {
    Digester::new("toki.receipt/v1").field(id.as_str()).finish()
}

fn recorded(payload: &ExecutionPayload, tests: &TestRun, filed: Filed) -> RecordedRun {
    RecordedRun {
        at: payload.published_at,
        ingested: false,
        request: Some(payload.asked.request.clone()),
        attempt: payload.attempts.last().map(|attempt| attempt.id.clone()),
        run_id: None,
        source: Some(payload.source.identity),
        commit: payload.source.commit.clone(),
        uncommitted: payload.source.uncommitted,
        branch: filed.origin.branch,
        platform: Some(payload.platform.platform),
        configuration: tests.configuration.id().and_then(|id| id.short().parse().ok()),
        machine: Some(tests.machine.clone()),
        cut_short: payload.was_cut_short(),
    }
}
