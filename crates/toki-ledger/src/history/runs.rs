//! Reads the stored runs that match a query.
//!
//! In SQL, a visible run has the state `'kept'`, `about` is the run's description, `ran` is the number
//! of tests that ran, `roster` is a digest of their keys, and `history_setbacks` holds each run's
//! failure records.

use toki_model::{
    FailureRecord, FullRecordedRun, RecordedRun, RecordedRunDetails, RecordedSuite, RecordedSuites,
    Result, RunNumber, Timestamp,
};
use toki_wire::TestQuery;

use super::packing::Packed;
use crate::sql::{FromRow, Json, Row, Transaction};

/// A published run with its failure records, without its full results.
pub(crate) struct StoredRun {
    pub(super) number: RunNumber,
    pub(crate) run: RecordedRun,
    pub(crate) details: RecordedRunDetails,
    /// The number of tries that it holds.
    pub(super) results: u64,
    /// The number of tests that ran.
    pub(super) ran: u64,
    /// A digest of the set of tests that ran.
    pub(super) test_set: String,
    pub(super) failures: Vec<FailureRecord>,
}

impl FromRow for StoredRun {
    fn from_row(row: &mut Row) -> Result<Self> {
        let (
            number,
            Json(FullRecordedRun { base: run, details }),
            results,
            ran,
            test_set,
            failures,
        ) = FromRow::from_row(row)?;
        let failures = Option::map_or(failures, Vec::new(), |Packed(failures)| failures);
        Ok(Self { number, run, details, results, ran, test_set, failures })
    }
}

/// A cursor over a query's runs, newest first, which reads them in batches.
pub(crate) struct RunCursor<'a> {
    query: &'a TestQuery,
    batch: std::vec::IntoIter<StoredRun>,
    /// The position at which the next batch starts; `None` after the last batch.
    before: Option<(Timestamp, RunNumber)>,
}

impl<'a> RunCursor<'a> {
    pub(crate) fn new(query: &'a TestQuery) -> Self {
        let before = Some((query.until.unwrap_or(Timestamp(i64::MAX)), RunNumber(u64::MAX >> 1)));
        Self { query, batch: Vec::new().into_iter(), before }
    }

    pub(crate) fn next(&mut self, tx: &mut Transaction<'_>) -> Result<Option<StoredRun>> {
        const BATCH: u32 = 128;
        if self.batch.as_slice().is_empty()
            && let Some((at, number)) = self.before
        {
            let TestQuery { project, platform, branch, since, .. } = self.query;
            let batch: Vec<StoredRun> = tx.all(
                "SELECT run, about, results, ran, roster,
                        (SELECT bytes FROM history_setbacks WHERE run = history_runs.run)
                 FROM history_runs
                 WHERE project = $1 AND state = 'kept' AND at >= $2 AND (at, run) < ($3, $4)
                   AND platform = coalesce($5, platform) AND branch = coalesce($6, branch)
                 ORDER BY at DESC, run DESC LIMIT $7",
                &[project, &since.unwrap_or_default(), &at, &number, platform, branch, &BATCH],
            )?;
            self.before = batch.get(BATCH as usize - 1).map(|last| (last.run.at, last.number));
            self.batch = batch.into_iter();
        }
        Ok(self.batch.next())
    }
}

/// Returns the run with this number, or `None` if retention has dropped it.
pub(super) fn find(tx: &mut Transaction<'_>, number: RunNumber) -> Result<Option<RecordedRun>> {
    let sql = "SELECT about FROM history_runs WHERE run = $1 AND state = 'kept'";
    Ok(tx.first(sql, &[&number])?.map(|Json(run)| run))
}

/// Returns a run's suites. One that the first release stored has none.
pub(super) fn suites(tx: &mut Transaction<'_>, number: RunNumber) -> Result<RecordedSuites> {
    let sql = "SELECT suites FROM history_runs WHERE run = $1 AND suites IS NOT NULL";
    let suites = tx.first::<Packed<Vec<RecordedSuite>>>(sql, &[&number])?;
    Ok(suites.into_iter().flat_map(|suites| suites.0).collect())
}
