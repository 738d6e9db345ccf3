//! Loads the runs of a period with their failure records.
//!
//! Of the runs that ran the same set of tests, it reads the full results of only one.

use std::{
    collections::{HashMap, hash_map::Entry},
    sync::Arc,
};

use toki_model::{
    AggregateOutcome, FLAG_LIFETIME, FullRecordedRun, RecordedRun, Result, TestKey, Timeline,
    TimelineEntry, Timestamp, Try, millis,
};
use toki_wire::TestQuery;

use super::{
    pages,
    runs::{self, RunCursor, StoredRun},
};
use crate::{requests::StoredRequest, sql::Transaction};

/// Returns the query with a start time: its own, or else [`FLAG_LIFETIME`] before its end.
pub(super) fn with_period(query: &TestQuery, now: Timestamp) -> TestQuery {
    let end = query.until.map_or(now, |until| until.min(now));
    let lapsed = Timestamp(end.0.saturating_sub_unsigned(millis(FLAG_LIFETIME)));
    TestQuery { since: query.since.or(Some(lapsed)), ..query.clone() }
}

/// Loads the query's runs, leaving out those that were cut short. The timeline can answer for
/// `tests` or, if that is `None`, for every test that failed in it.
pub(super) fn timeline(
    tx: &mut Transaction<'_>,
    query: &TestQuery,
    tests: Option<&[TestKey]>,
) -> Result<Timeline> {
    let (mut runs, mut stored) = (RunCursor::new(query), Vec::new());
    while let Some(next) = runs.next(tx)? {
        if !next.run.cut_short {
            stored.push(next);
        }
    }
    let failed = stored.iter().flat_map(|stored| &stored.failures).map(|failure| failure.test);
    let mut tests = tests.map_or_else(|| failed.collect(), <[_]>::to_vec);
    tests.sort_unstable();
    tests.dedup();

    let mut test_sets = HashMap::<String, Arc<[TestKey]>>::new();
    let entry = |StoredRun { number, run, details, ran, test_set, failures, .. }| {
        let test_set = match test_sets.entry(test_set) {
            Entry::Occupied(known) => Arc::clone(known.get()),
            Entry::Vacant(new) => {
                let tries = pages::read_tests(tx, number, &tests)?;
                let ran =
                    Try::by_test(&tries).filter(|(_, tries)| AggregateOutcome::of(tries).has_run());
                Arc::clone(new.insert(ran.map(|(test, _)| test).collect()))
            }
        };
        let run = FullRecordedRun { base: run, details };
        let mut entry =
            TimelineEntry { number, run, ran, tests_run: test_set, failure_records: failures };
        drop_loose_comparisons(tx, &mut entry).map(|()| entry)
    };
    let mut timeline = Timeline(stored.into_iter().map(entry).collect::<Result<_>>()?);
    let sql = "SELECT test, at FROM history_dismissals WHERE project = $1 AND at >= $2";
    for (test, at) in tx.all(sql, &[&query.project, &query.since.unwrap_or_default()])? {
        timeline.dismiss(test, at);
    }
    Ok(timeline)
}

/// Unlinks the failures that the first release stored from the passes of other commands. It compared
/// runs that may have been built or started differently.
fn drop_loose_comparisons(tx: &mut Transaction<'_>, entry: &mut TimelineEntry) -> Result<()> {
    for record in entry.failure_records.iter_mut().filter(|_| entry.run.was_compared_loosely()) {
        let Some(other) = record.passed_in.filter(|it| *it != entry.number) else { continue };
        let other = runs::find(tx, other)?.unwrap_or_default();
        if !have_same_command(tx, &entry.run, &other)? {
            record.passed_in = None;
        }
    }
    Ok(())
}

/// Returns whether both runs' requests are still stored, and have the same command and variables.
pub(super) fn have_same_command(
    tx: &mut Transaction<'_>,
    one: &RecordedRun,
    other: &RecordedRun,
) -> Result<bool> {
    let (Some(first), Some(second)) = (&one.request, &other.request) else { return Ok(false) };
    let requests = StoredRequest::find(tx, first)?.zip(StoredRequest::find(tx, second)?);
    Ok(one.configuration == other.configuration
        && requests.is_some_and(|(a, b)| a.has_same_command(&b)))
}
