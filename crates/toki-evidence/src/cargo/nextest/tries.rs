//! Turns the journal of a nextest run, in which each try of a test is a process, into records.

use std::collections::{BTreeMap, BTreeSet};

use toki_model::{Durations, Exit, FailedTry, TestId, TestOutcome, TestRecord};

use super::announcement::Announced;
use crate::{hook::TryEntry, records::Records};

pub(super) struct Tries<'a> {
    stress: bool,
    /// Every test of every binary, and whether it is ignored.
    listed: BTreeMap<TestId, bool>,
    started: BTreeMap<TestId, Started>,
    records: &'a mut Records,
}

/// A test and its latest try.
struct Started {
    record: TestRecord,
    /// The try's process, until it has ended.
    running: Option<u32>,
}

impl<'a> Tries<'a> {
    pub(super) fn new(stress: bool, records: &'a mut Records) -> Self {
        Self { stress, listed: BTreeMap::new(), started: BTreeMap::new(), records }
    }

    pub(super) fn take(&mut self, entry: TryEntry) {
        match entry {
            TryEntry::Listed { suite, names, ignored } => {
                for name in names {
                    *self.listed.entry(TestId::new(&suite, name)).or_default() |= ignored;
                }
            }
            TryEntry::Begun { test, process } => {
                let mut record = TestRecord::new("", TestOutcome::Missing);
                if let Some(mut earlier) = self.started.remove(&test) {
                    let repeated = earlier.running == Some(process);
                    earlier.fail_if_running();
                    let TestRecord { outcome, duration_us, output, retried, .. } = earlier.record;
                    record.retried = retried;
                    match outcome {
                        TestOutcome::Failed if !repeated => {
                            record.retried.push(FailedTry { duration_us, output });
                        }
                        TestOutcome::Passed if self.stress => {}
                        _ => self.records.gap(format!("{test} did not report exactly once")),
                    }
                }
                self.started.insert(test, Started { record, running: Some(process) });
            }
            TryEntry::Ended { test, outcome, duration_us, output } => {
                match self.started.get_mut(&test).filter(|started| started.running.is_some()) {
                    Some(Started { record, running }) => {
                        (record.outcome, record.duration_us) = (outcome, Some(duration_us));
                        (record.output, *running) = (output, None);
                    }
                    None => self.records.gap(format!("{test} did not report exactly once")),
                }
            }
            TryEntry::Gap(reason) => self.records.gap(reason),
        }
    }

    pub(super) fn finish(self, announced: Option<Announced>, exit: Exit) {
        let Self { mut listed, started, records, .. } = self;
        let failed = exit.exit_code.is_some_and(|code| code != 0);
        let unstarted = announced.and_then(|said| said.tests.checked_sub(started.len()));
        listed.retain(|test, _| !started.contains_key(test));
        if announced.is_none() && started.is_empty() && failed {
            return records.fail_build_if(true);
        }
        for (TestId { suite, name }, mut started) in started {
            if failed {
                started.fail_if_running();
            }
            records.add(&suite, Durations::Measured, [TestRecord { name, ..started.record }]);
        }
        let Some((announced, unstarted)) = announced.zip(unstarted) else {
            return records.gap("nextest did not say how many tests it selected");
        };

        // Only nextest knows what its filters select. The rest can be named if none took effect.
        let ignored: BTreeSet<_> =
            listed.iter().filter(|(_, ignored)| **ignored).map(|(test, _)| test).collect();
        if ignored.len() != announced.skipped || listed.len() != ignored.len() + unstarted {
            return records.add_nameless(unstarted);
        }
        for test in listed.keys() {
            let outcome =
                if ignored.contains(test) { TestOutcome::Skipped } else { TestOutcome::Missing };
            if failed && outcome == TestOutcome::Missing {
                records.left_by_fail_fast(&test.suite);
            }
            records.add(&test.suite, Durations::Measured, [TestRecord::new(&test.name, outcome)]);
        }
    }
}

impl Started {
    /// nextest ends a try by killing its whole process group, the hook included.
    fn fail_if_running(&mut self) {
        if self.running.take().is_some() {
            self.record.outcome = TestOutcome::Failed;
            self.record.output =
                Some("the test was killed, as nextest does after a time-out".to_owned());
        }
    }
}

#[cfg(test)]
mod tests {
    use toki_model::Verdict;

    use super::*;

    #[test]
    fn dropping_or_doubling_any_entry_never_passes() {
        let passing = |(name, process): (&str, _)| {
            let (test, outcome) = (TestId::new("s", name), TestOutcome::Passed);
            let begun = TryEntry::Begun { test: test.clone(), process };
            [begun, TryEntry::Ended { test, outcome, duration_us: 1, output: None }]
        };
        let journal = [("a", 1), ("b", 2)].map(passing).concat();
        let verdict = |journal: Vec<TryEntry>| {
            Records::verdict_on(|records| {
                let mut tries = Tries::new(false, records);
                journal.into_iter().for_each(|entry| tries.take(entry));
                tries.finish(Some(Announced { tests: 2, skipped: 0 }), Exit::exited(0));
            })
        };
        assert_eq!(verdict(journal.clone()), Verdict::Passed);
        for which in 0..journal.len() {
            let mut dropped = journal.clone();
            let entry = dropped.remove(which);
            assert_eq!(verdict(dropped), Verdict::Incomplete);
            for place in 0..=journal.len() {
                let mut doubled = journal.clone();
                doubled.insert(place, entry.clone());
                assert_eq!(verdict(doubled), Verdict::Incomplete);
            }
        }
    }
}
