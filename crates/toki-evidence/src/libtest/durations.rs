//! Infers how long each test took from when the results arrived.

use std::collections::HashMap;

use toki_model::{TestOutcome, TestRecord};

use super::Schedule;

/// The arrival of a test's result, with times in microseconds.
pub(super) struct Arrival {
    /// The test's place among the records.
    pub(super) test: usize,
    /// When the harness began to run tests. rustdoc does so several times.
    pub(super) opened_us: u64,
    pub(super) at_us: u64,
}

/// Gives each test whose result arrived a duration, where one follows. `sort` puts places among the
/// records into the order in which the harness starts those tests.
pub(super) fn infer_durations(
    tests: &mut [TestRecord],
    arrivals: &[Arrival],
    Schedule { threads, shuffled }: Schedule,
    sort: impl Fn(&[TestRecord], &mut [usize]),
) {
    for batch in arrivals.chunk_by(|a, b| a.opened_us == b.opened_us) {
        // When a run is cut short, tests that never reported held threads too.
        let whole_run = batch.len() == arrivals.len();
        let mut started: Vec<_> = match whole_run && threads > 1 {
            true => (0..tests.len()).collect(),
            false => batch.iter().map(|arrival| arrival.test).collect(),
        };
        if threads > 1 {
            if shuffled && started.len() > threads {
                continue;
            }
            sort(tests, &mut started);
        }
        // The harness starts one test for each thread, and then another whenever a result arrives.
        let turns: HashMap<_, _> = started.into_iter().zip(0usize..).collect();
        for arrival in batch {
            let start = match turns[&arrival.test].checked_sub(threads) {
                None => Some(arrival.opened_us),
                Some(earlier) => batch.get(earlier).map(|earlier| earlier.at_us),
            };
            let test = &mut tests[arrival.test];
            let duration = start.and_then(|start| arrival.at_us.checked_sub(start));
            test.duration_us = duration.filter(|_| test.outcome != TestOutcome::Skipped);
        }
    }
}
