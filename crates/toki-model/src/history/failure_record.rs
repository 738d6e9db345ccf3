//! A test's failure in one run, and what other runs under the same conditions have said of it.

use std::ops::AddAssign;

use super::{AggregateOutcome, RunNumber, TestKey, Try};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FailureRecord {
    pub test: TestKey,
    /// How many tries failed.
    pub failures: u32,
    /// A run in which it passed under the same conditions: this very one, if it passed on a retry.
    pub passed_in: Option<RunNumber>,
    /// Whether it has failed more than once under these conditions.
    pub repeated: bool,
}

impl FailureRecord {
    /// Those of one run, in the order of their tests.
    pub fn all_in(run: RunNumber, tries: &[Try]) -> Vec<Self> {
        let setback = |(test, tries): (_, &[Try])| {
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
        Try::by_test(tries).filter_map(setback).collect()
    }

    pub fn find(setbacks: &[Self], test: TestKey) -> Option<&Self> {
        setbacks.binary_search_by_key(&test, |setback| setback.test).ok().map(|at| &setbacks[at])
    }

    /// Takes in the tries of another run under the same conditions.
    pub fn hear(&mut self, witness: RunNumber, tries: &[Try]) {
        let from = tries.partition_point(|it| it.test < self.test);
        let own = tries[from..].partition_point(|it| it.test == self.test);
        match AggregateOutcome::of(&tries[from..][..own]) {
            AggregateOutcome::Passed | AggregateOutcome::Flaked => {
                self.passed_in = self.passed_in.or(Some(witness))
            }
            AggregateOutcome::Failed => self.repeated = true,
            AggregateOutcome::Skipped | AggregateOutcome::Missing => {}
        }
    }

    /// Takes over what an earlier failure under the same conditions has heard.
    pub fn follow(&mut self, earlier: &Self) {
        self.passed_in = self.passed_in.or(earlier.passed_in);
        self.repeated = true;
    }
}

/// How hard a run was hit.
#[derive(Clone, Copy, Default)]
pub(super) struct Toll {
    /// Failures that were not for good. Those that always repeat are the source's, and must not
    /// hide a flake among them.
    passing: u64,
    ran: u64,
}

impl Toll {
    pub(super) fn of(setbacks: &[FailureRecord], ran: u64) -> Self {
        let is_passing =
            |setback: &&FailureRecord| setback.passed_in.is_some() || !setback.repeated;
        Self { passing: setbacks.iter().filter(is_passing).count() as u64, ran }
    }

    /// Whether so many failed at once that the machine is to blame: 5 of 12, 15 of 100 or 100 of 5,000.
    pub(super) fn is_outage(&self) -> bool {
        self.passing >= 5 && self.passing * self.passing >= 2 * self.ran
    }
}

impl AddAssign for Toll {
    fn add_assign(&mut self, other: Self) {
        self.passing += other.passing;
        self.ran += other.ran;
    }
}
