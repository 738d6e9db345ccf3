//! Finds out whether a test has been renamed or deleted since it last ran.

use std::collections::{HashMap, hash_map::Entry};

use toki_model::{RecordedSuites, Result, RunNumber, TestId, TestKey, Timeline, TimelineEntry};

use super::{pages, runs};
use crate::sql::Transaction;

/// A search of one timeline for runs that lack a test although they would have had it.
pub(super) struct RemovedTests<'a> {
    timeline: &'a Timeline,
    /// The suites of the runs that have been looked at.
    suites: HashMap<RunNumber, RecordedSuites>,
}

impl<'a> RemovedTests<'a> {
    pub(super) fn new(timeline: &'a Timeline) -> Self {
        Self { timeline, suites: HashMap::new() }
    }

    /// Returns whether the test, which ran in `last`, is gone from that lane. The newest later run
    /// with the same configuration decides, if it ran the same command to its end, or all of the suite.
    pub(super) fn since(
        &mut self,
        tx: &mut Transaction<'_>,
        last: &TimelineEntry,
        key: TestKey,
        test: &TestId,
    ) -> Result<bool> {
        let suite = TestKey::of_suite(&test.suite);
        let later = self.timeline.later_changes(last).into_iter();
        for entry in later.filter(|entry| entry.run.configuration == last.run.configuration) {
            let details = entry.run.details;
            let has_repeated_command =
                details.complete && details.command == last.run.details.command;
            if has_repeated_command
                || self.of(tx, entry.number)?.get(suite).is_some_and(|it| it.is_whole)
            {
                return Ok(pages::read_tests(tx, entry.number, &[key])?.is_empty());
            }
        }
        Ok(false)
    }

    fn of(&mut self, tx: &mut Transaction<'_>, run: RunNumber) -> Result<&RecordedSuites> {
        Ok(match self.suites.entry(run) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(runs::suites(tx, run)?),
        })
    }
}
