//! Records of test failures, and their comparison with other runs under the same conditions.

use super::{AggregateOutcome, RunNumber, TestKey, Try};

/// A test's failure in one run, with what other runs under the same conditions show of that test.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FailureRecord {
    /// The test that failed.
    pub test: TestKey,
    /// How many tries failed.
    pub failures: u32,
    /// A run in which it passed under the same conditions. That is this run if a retry passed.
    pub passed_in: Option<RunNumber>,
    /// Whether it has failed more than once under these conditions.
    pub repeated: bool,
}

impl FailureRecord {
    /// Returns a record for each test that failed or flaked in `run`, sorted by test.
    pub fn all_in(run: RunNumber, tries: &[Try]) -> Vec<Self> {
        let record = |(test, tries): (_, &[Try])| {
            let retries = tries.iter().filter(|it| it.retried).count() as u32;
            let (failures, passed_in) = match AggregateOutcome::of(tries) {
                AggregateOutcome::Flaked => (retries, Some(run)),
                AggregateOutcome::Failed => (retries + 1, None),
                AggregateOutcome::Passed
                | AggregateOutcome::Skipped
                | AggregateOutcome::Missing => return None,
            };
            Some(Self { test, failures, passed_in, repeated: failures > 1 })
        };
        Try::by_test(tries).filter_map(record).collect()
    }

    /// Finds the record of `test` among records that are sorted by test.
    pub fn find(records: &[Self], test: TestKey) -> Option<&Self> {
        records.binary_search_by_key(&test, |record| record.test).ok().map(|at| &records[at])
    }

    /// Updates the record from the tries of another run under the same conditions.
    pub fn compare_with_run(&mut self, other_run: RunNumber, tries: &[Try]) {
        let from = tries.partition_point(|it| it.test < self.test);
        let own = tries[from..].partition_point(|it| it.test == self.test);
        match AggregateOutcome::of(&tries[from..][..own]) {
            AggregateOutcome::Passed | AggregateOutcome::Flaked => {
                self.passed_in = self.passed_in.or(Some(other_run))
            }
            AggregateOutcome::Failed => self.repeated = true,
            AggregateOutcome::Skipped | AggregateOutcome::Missing => {}
        }
    }

    /// Marks this failure as a repeat of an `earlier` one of the same test under the same conditions,
    /// and copies the run in which that test passed, unless this record already has one.
    pub fn mark_as_repeat_of(&mut self, earlier: &Self) {
        self.passed_in = self.passed_in.or(earlier.passed_in);
        self.repeated = true;
    }
}
