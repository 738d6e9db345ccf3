//! The runs of a period, with the outcome of each test in them.

use std::sync::Arc;

use super::{AggregateOutcome, FailureRecord, FullRecordedRun, RecordedRun, RunNumber, TestKey};
use crate::Timestamp;

/// One run in a [`Timeline`]. A test that ran in it and has no failure record passed.
#[derive(Clone, Debug)]
pub struct TimelineEntry {
    /// The run's sequence number in history.
    pub number: RunNumber,
    /// Its source, platform and other conditions.
    pub run: FullRecordedRun,
    /// How many tests passed or failed.
    pub ran: u64,
    /// The tests that ran, sorted by key. It may hold only those that the timeline is asked about.
    pub tests_run: Arc<[TestKey]>,
    /// The tests that failed or flaked, sorted by key.
    pub failure_records: Vec<FailureRecord>,
}

impl TimelineEntry {
    /// Returns the outcome of `test` in this run, or `None` if it did not run.
    pub(super) fn outcome(&self, test: TestKey) -> Option<AggregateOutcome> {
        match FailureRecord::find(&self.failure_records, test) {
            Some(record) if record.passed_in == Some(self.number) => Some(AggregateOutcome::Flaked),
            Some(_) => Some(AggregateOutcome::Failed),
            None => self.tests_run.binary_search(&test).ok().map(|_| AggregateOutcome::Passed),
        }
    }
}

/// The runs of a period, newest first, without those that were cut short.
#[derive(Clone, Debug)]
pub struct Timeline(pub Vec<TimelineEntry>);

impl Timeline {
    /// Drops the failures that `test` had up to the time `until`, as if it had not run then.
    pub fn dismiss(&mut self, test: TestKey, until: Timestamp) {
        for entry in self.0.iter_mut().filter(|entry| entry.run.at <= until) {
            if let Ok(at) = entry.failure_records.binary_search_by_key(&test, |it| it.test) {
                entry.failure_records.remove(at);
                entry.tests_run =
                    entry.tests_run.iter().copied().filter(|it| *it != test).collect();
            }
        }
    }

    /// Returns the test's outcome in each run that is `wanted` and ran it, newest first.
    pub fn outcomes(
        &self,
        test: TestKey,
        wanted: impl Fn(&RecordedRun) -> bool,
    ) -> impl Iterator<Item = (&TimelineEntry, AggregateOutcome)> {
        let entries = self.0.iter().filter(move |entry| wanted(&entry.run));
        entries.filter_map(move |entry| Some((entry, entry.outcome(test)?)))
    }
}
