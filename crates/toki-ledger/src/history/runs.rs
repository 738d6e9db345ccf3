//! Finds the runs that a query looks at.

use toki_model::{FailureRecord, RecordedRun, Result, RunNumber, Timestamp};
use toki_wire::TestQuery;

use super::packing::Packed;
use crate::sql::{FromRow, Json, Row, Transaction};

pub(super) struct Kept {
    pub(super) number: RunNumber,
    pub(super) run: RecordedRun,
    pub(super) results: u64,
    pub(super) ran: u64,
    /// Equal for runs in which the same tests ran.
    pub(super) roster: String,
    pub(super) setbacks: Vec<FailureRecord>,
}

impl FromRow for Kept {
    fn from_row(row: &mut Row) -> Result<Self> {
        let (number, Json(run), results, ran, roster, setbacks) = FromRow::from_row(row)?;
        let setbacks = Option::map_or(setbacks, Vec::new(), |Packed(setbacks)| setbacks);
        Ok(Self { number, run, results, ran, roster, setbacks })
    }
}

/// A query's runs, newest first, read as they are asked for.
pub(super) struct Runs<'a> {
    query: &'a TestQuery,
    batch: std::vec::IntoIter<Kept>,
    /// Where the next batch starts; none after the last.
    before: Option<(Timestamp, RunNumber)>,
}

impl<'a> Runs<'a> {
    pub(super) fn of(query: &'a TestQuery) -> Self {
        let before = Some((query.until.unwrap_or(Timestamp(i64::MAX)), RunNumber(u64::MAX >> 1)));
        Self { query, batch: Vec::new().into_iter(), before }
    }

    pub(super) fn next(&mut self, tx: &mut Transaction<'_>) -> Result<Option<Kept>> {
        const BATCH: u32 = 128;
        if self.batch.as_slice().is_empty()
            && let Some((at, number)) = self.before
        {
            let TestQuery { project, platform, branch, since, .. } = self.query;
            let batch: Vec<Kept> = tx.all(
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

/// None once retention has dropped it.
pub(super) fn find(tx: &mut Transaction<'_>, number: RunNumber) -> Result<Option<RecordedRun>> {
    let sql = "SELECT about FROM history_runs WHERE run = $1 AND state = 'kept'";
    Ok(tx.first(sql, &[&number])?.map(|Json(run)| run))
}
