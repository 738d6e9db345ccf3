//! Answers queries about tests' recent results and durations.

use std::{cmp::Reverse, collections::HashMap};

use toki_model::{
    AggregateOutcome, Code, Problem, RecordedRun, Result, Slowdown, TestId, TestKey, TestOutcome,
    Try, median,
};
use toki_wire::{TestOverview, TestQuery, TestResult};

use super::{
    limits::{MAX_LOOKUPS, RECENT, limited},
    names, pages,
    runs::RunCursor,
};
use crate::{Ledger, sql::Transaction};

/// The number of results after which a listing stops reading older runs, so that its cost does not
/// grow with history. The runs that it reads are its *window*.
const WINDOW: u64 = 400_000;
/// The least and the most that one run counts towards [`WINDOW`], which therefore holds 12 to 1,000 runs.
const RUN_COST: (u64, u64) = (WINDOW / 1000, WINDOW / 12);

const DEFAULT_RESULTS: u32 = 50;
const DEFAULT_SLOWEST: u32 = 20;

/// One test's results within the window, newest first. Runs are identified by their index in the
/// window.
#[derive(Default)]
struct TestWindow {
    last_run: usize,
    recent: Vec<AggregateOutcome>,
    /// The run of the test's latest timed pass, and its durations in runs of comparable speed.
    timed: Option<(usize, Vec<u64>)>,
}

impl Ledger {
    /// Returns an overview of each test that matches the query, sorted by name.
    pub fn list_tests(&self, query: &TestQuery) -> Result<Vec<TestOverview>> {
        let mut tests = self.read_history(|tx| overviews(tx, query))?;
        tests.sort_unstable_by(|a, b| a.test.cmp(&b.test));
        Ok(limited(tests, query.limit))
    }

    /// Returns the slowest tests and any others that have become slower, slowest first.
    pub fn slow_tests(&self, query: &TestQuery) -> Result<Vec<TestOverview>> {
        let mut tests = self.read_history(|tx| overviews(tx, query))?;
        let time = |it: &TestOverview| it.slower.map(|slower| slower.after_us).or(it.median_us);
        tests.retain(|test| time(test).is_some());
        tests
            .sort_unstable_by(|a, b| (Reverse(time(a)), &a.test).cmp(&(Reverse(time(b)), &b.test)));
        let slowest = query.limit.unwrap_or(DEFAULT_SLOWEST);
        let shown = (0..).zip(tests).filter(|(rank, it)| *rank < slowest || it.slower.is_some());
        Ok(shown.map(|(_, test)| test).collect())
    }

    /// Returns every try of the tests that the query names, newest first.
    pub fn test_results(&self, query: &TestQuery) -> Result<Vec<TestResult>> {
        let limit = query.limit.unwrap_or(DEFAULT_RESULTS);
        self.read_history(|tx| {
            let named = resolve(tx, query)?;
            let mut keys: Vec<_> = named.keys().copied().collect();
            keys.sort_unstable();
            let (mut runs, mut results) = (RunCursor::new(query), Vec::new());
            while results.len() < limit as usize
                && let Some(stored) = runs.next(tx)?
            {
                let result = |Try { test, outcome, retried, duration_us }| {
                    let (test, run) = (named[&test].clone(), stored.run.clone());
                    TestResult { test, outcome, retried, duration_us, run }
                };
                results.extend(
                    pages::read_tests(tx, stored.number, &keys)?.into_iter().rev().map(result),
                );
            }
            Ok(limited(results, Some(limit)))
        })
    }
}

/// Returns the tests with exactly the query's name or, if there are none, those that contain it.
/// Fails if none or too many match.
fn resolve(tx: &mut Transaction<'_>, query: &TestQuery) -> Result<HashMap<TestKey, TestId>> {
    let name = query.name.as_deref().unwrap_or_default();
    let named = names::named(tx, &query.project, name)?;
    match named.len() {
        0 => Err(Problem::new(
            Code::NotFound,
            format!("the history of {} has no test that matches {name:?}", query.project),
            "see `toki tests list`",
        )),
        1..=MAX_LOOKUPS => Ok(named),
        many => Err(Problem::new(
            Code::AmbiguousTest,
            format!("{many} tests match {name:?}"),
            "give more of `SUITE NAME`; `toki tests list NAME` shows those that match",
        )),
    }
}

fn overviews(tx: &mut Transaction<'_>, query: &TestQuery) -> Result<Vec<TestOverview>> {
    let (mut runs, mut window, mut read) = (RunCursor::new(query), Vec::new(), 0);
    let mut by_test = HashMap::<TestKey, TestWindow>::new();
    while read < WINDOW
        && let Some(stored) = runs.next(tx)?
    {
        read += stored.results.clamp(RUN_COST.0, RUN_COST.1);
        let last_run = window.len();
        window.push(stored.run);
        let alike: Vec<_> = window.iter().map(|run| run.is_paced_like(&window[last_run])).collect();
        for (test, tries) in Try::by_test(&pages::all(tx, stored.number)?) {
            let results =
                by_test.entry(test).or_insert(TestWindow { last_run, ..TestWindow::default() });
            results.add_run(tries, &window, &alike);
        }
    }
    let mut names =
        names::look_up(tx, &query.project, by_test.keys().copied(), query.name.as_deref())?;
    let overview = |(test, TestWindow { last_run, mut recent, timed })| {
        let mut durations_us = timed.map(|(_, durations)| durations).unwrap_or_default();
        recent.reverse();
        durations_us.reverse();
        Some(TestOverview {
            test: names.remove(&test)?,
            last_run_at: window[last_run].at,
            recent,
            median_us: median(&durations_us),
            slower: Slowdown::find(&durations_us),
            durations_us,
        })
    };
    Ok(by_test.into_iter().filter_map(overview).collect())
}

impl TestWindow {
    /// Adds the test's `tries` from the window's last run. `alike` says which runs are of
    /// comparable speed to that one.
    fn add_run(&mut self, tries: &[Try], window: &[RecordedRun], alike: &[bool]) {
        let run = window.len() - 1;
        if self.recent.len() < RECENT {
            self.recent.push(AggregateOutcome::of(tries));
        }
        let passes = tries.iter().filter(|it| it.outcome == TestOutcome::Passed);
        let longest = passes.filter_map(|pass| pass.duration_us).max();
        match (longest.filter(|_| !window[run].cut_short), &mut self.timed) {
            (Some(us), None) => self.timed = Some((run, vec![us])),
            (Some(us), Some((first, all))) if alike[*first] && all.len() < RECENT => all.push(us),
            _ => {}
        }
    }
}
