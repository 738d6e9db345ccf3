//! Finds the tests that are flaky or failing.
//!
//! It reads the runs of a period and their failure records. Of the runs that ran the same set of
//! tests, it reads the full results of only one.

use std::{
    cmp::Reverse,
    collections::{HashMap, hash_map::Entry},
    sync::Arc,
};

use toki_model::{
    AggregateOutcome, Breakage, FLAG_LIFETIME, RecordedRun, Result, Summary, TestKey, Timeline,
    TimelineEntry, Timestamp, Try, millis,
};
use toki_wire::{FailingTest, FlakyTest, TestQuery};

use super::{
    indexing,
    limits::{RECENT, limited},
    names, pages,
    runs::{self, RunCursor, StoredRun},
};
use crate::{Ledger, sql::Transaction};

impl Ledger {
    /// Returns the flaky tests, ordered by the lower bound of their failure rate, highest first.
    pub fn flaky_tests(&self, query: &TestQuery) -> Result<Vec<FlakyTest>> {
        self.read_history(|tx| {
            let query = with_period(query, tx.now()?);
            let timeline = timeline(tx, &query, None)?;
            let flakes = timeline.flakes();
            let mut names =
                names::look_up(tx, &query.project, flakes.keys().copied(), query.name.as_deref())?;
            let mut flaky = Vec::new();
            for (key, flake) in flakes {
                let Some(test) = names.remove(&key) else { continue };
                let Some(passed_in) = runs::find(tx, flake.passed_in)? else { continue };
                flaky.push(FlakyTest {
                    test,
                    rate: flake.rate,
                    platforms: flake.platforms.iter().flatten().copied().collect(),
                    recent: recent_outcomes(&timeline, key, |run| {
                        flake.platforms.contains(&run.platform)
                    }),
                    failed_in: flake.failed_in.run.clone(),
                    passed_in,
                });
            }
            let lower_bound = |flaky: &FlakyTest| flaky.rate.interval().0;
            flaky.sort_by(|a, b| {
                lower_bound(b).total_cmp(&lower_bound(a)).then(a.test.cmp(&b.test))
            });
            Ok(limited(flaky, query.limit))
        })
    }

    /// Returns the failing tests, most recently broken first.
    pub fn failing_tests(&self, query: &TestQuery) -> Result<Vec<FailingTest>> {
        self.read_history(|tx| {
            let query = with_period(query, tx.now()?);
            let period = timeline(tx, &query, None)?;
            let mut breakages = period.breakages();
            // A test with no good source within the period may have broken before it.
            let untraced = breakages.iter().filter(|breakage| breakage.last_good.is_none());
            let untraced: Vec<_> = untraced.map(|breakage| breakage.test).collect();
            let all_time;
            if !untraced.is_empty() {
                all_time =
                    timeline(tx, &TestQuery { since: None, ..query.clone() }, Some(&untraced))?;
                for breakage in &mut breakages {
                    all_time.trace(breakage);
                }
            }
            let keys = breakages.iter().map(|breakage| breakage.test);
            let names = names::look_up(tx, &query.project, keys, query.name.as_deref())?;
            let describe = |breakage: Breakage<'_>| {
                let latest = breakage.latest.run.clone();
                Some(FailingTest {
                    test: names.get(&breakage.test)?.clone(),
                    failures: breakage.failures,
                    recent: recent_outcomes(&period, breakage.test, |run| {
                        run.lane() == latest.lane()
                    }),
                    last_good: breakage.last_good.map(|entry| entry.run.clone()),
                    first_bad: breakage.first_bad.run.clone(),
                    latest,
                })
            };
            let mut failing: Vec<_> = breakages.into_iter().filter_map(describe).collect();
            failing.sort_by_cached_key(|it| (Reverse(it.first_bad.at), it.test.clone()));
            Ok(limited(failing, query.limit))
        })
    }

    /// Adds to each failure in `summary` what history knew of that test when the run ended.
    pub fn add_failure_history(&self, summary: &mut Summary) -> Result<()> {
        let failures = &mut summary.result.findings.failures;
        if failures.is_empty() {
            return Ok(());
        }
        let tests: Vec<_> = failures.iter().map(|it| TestKey::of(&it.suite, &it.name)).collect();
        let histories = self.read_history(|tx| {
            let Some(run) = indexing::run_of(tx, &summary.request)? else { return Ok(Vec::new()) };
            let all = TestQuery::all_of(summary.project.clone());
            let query = TestQuery { platform: run.platform, until: Some(run.at), ..all };
            Ok(timeline(tx, &with_period(&query, run.at), Some(&tests))?
                .failure_histories(&run, &tests))
        })?;
        for (failure, history) in failures.iter_mut().zip(histories) {
            failure.reputation = history;
        }
        Ok(())
    }
}

/// Returns the query with a start time: its own, or else [`FLAG_LIFETIME`] before its end.
fn with_period(query: &TestQuery, now: Timestamp) -> TestQuery {
    let end = query.until.map_or(now, |until| until.min(now));
    let lapsed = Timestamp(end.0.saturating_sub_unsigned(millis(FLAG_LIFETIME)));
    TestQuery { since: query.since.or(Some(lapsed)), ..query.clone() }
}

/// Loads the query's runs, leaving out those that were cut short. The timeline can answer for
/// `tests` or, if that is `None`, for every test that failed in it.
fn timeline(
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
    let entry = |StoredRun { number, run, overlapped, ran, test_set, failures, .. }| {
        let test_set = match test_sets.entry(test_set) {
            Entry::Occupied(known) => Arc::clone(known.get()),
            Entry::Vacant(new) => {
                let tries = pages::read_tests(tx, number, &tests)?;
                let ran =
                    Try::by_test(&tries).filter(|(_, tries)| AggregateOutcome::of(tries).has_run());
                Arc::clone(new.insert(ran.map(|(test, _)| test).collect()))
            }
        };
        Ok(TimelineEntry {
            number,
            run,
            overlapped,
            ran,
            tests_run: test_set,
            failure_records: failures,
        })
    };
    stored.into_iter().map(entry).collect::<Result<_>>().map(Timeline)
}

/// Returns the test's latest outcomes in the `wanted` runs, oldest first.
fn recent_outcomes(
    timeline: &Timeline,
    test: TestKey,
    wanted: impl Fn(&RecordedRun) -> bool,
) -> Vec<AggregateOutcome> {
    let mut recent: Vec<_> = timeline.outcomes(test, wanted).take(RECENT).map(|it| it.1).collect();
    recent.reverse();
    recent
}
