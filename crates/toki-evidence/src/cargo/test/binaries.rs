//! Turns the journals of `cargo test` into records, one suite after another.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    path::PathBuf,
};

use super::{printed::Printed, suite_run::SuiteRun};
use crate::{
    hook::{BinaryEntry, BuiltSuite, Ended, Source},
    libtest::Report,
    records::{Gap, Records},
};

/// A reader of the journals.
pub(super) struct Binaries<'a> {
    /// The test binaries that Cargo built, and that have neither begun nor been left out.
    expected: BTreeMap<PathBuf, BuiltSuite>,
    /// The names of the suites that were queued, once for each time.
    queued: Vec<String>,
    current: Option<SuiteRun>,
    /// The names of the suites that have begun or been left out.
    settled: HashSet<String>,
    /// Whether a suite ended with a failure.
    has_failed: bool,
    records: &'a mut Records,
}

impl<'a> Binaries<'a> {
    pub(super) fn new(expected: BTreeMap<PathBuf, BuiltSuite>, records: &'a mut Records) -> Self {
        let (queued, settled) = Default::default();
        Self { expected, queued, current: None, settled, has_failed: false, records }
    }

    /// Adds the suites of one journal, which printed this. `entries` reads the journal.
    pub(super) fn read(
        &mut self,
        mut printed: Printed,
        entries: impl FnOnce(&mut dyn FnMut(BinaryEntry)) -> Result<(), Gap>,
    ) {
        // A journal that is not whole explains any later gap.
        if let Err(gap) = entries(&mut |entry| self.take(entry, &mut printed)) {
            self.records.gap(gap);
        }
        self.close(None, &mut printed);
    }

    fn take(&mut self, entry: BinaryEntry, printed: &mut Printed) {
        match (entry, &mut self.current) {
            (BinaryEntry::Queued(suite), None) => self.queued.push(suite),
            (BinaryEntry::LeftOut(entry, executable), None) => {
                self.settle(&entry.suite, executable.as_ref());
                self.records.left_out(entry);
            }
            (BinaryEntry::Portion(suite, portion, executable), None) => {
                if portion.is_empty() {
                    self.settle(&suite, executable.as_ref());
                }
                self.records.portion(&suite, portion);
            }
            (BinaryEntry::Begun(begun), _) => {
                self.close(None, printed);
                self.settle(&begun.suite, begun.executable.as_ref());
                let report = match begun.source {
                    Source::Output(_) => printed.reports.pop_front().unwrap_or_default(),
                    _ => Report::default(),
                };
                self.current = Some(SuiteRun { begun, lines: Vec::new(), report, ended: None });
            }
            (BinaryEntry::Line(line), Some(suite))
                if matches!(suite.begun.source, Source::Log(_)) =>
            {
                suite.lines.push(line);
            }
            (BinaryEntry::Ended(ended), Some(_)) => self.close(Some(ended), printed),
            (BinaryEntry::Gap(reason), _) => self.records.gap(reason),
            _ => self.records.gap("there are results that belong to no test binary"),
        }
    }

    /// Notes that a suite is no longer expected.
    fn settle(&mut self, suite: &str, executable: Option<&PathBuf>) {
        if executable.is_some_and(|path| self.expected.remove(path).is_none()) {
            self.records.gap(format!("{suite} ran without Cargo announcing it"));
        }
        if let Some(place) = self.queued.iter().position(|queued| queued == suite) {
            self.queued.remove(place);
        }
        self.settled.insert(suite.to_owned());
    }

    /// Accounts for the suites that never began. `doctests` is given if the run may have stopped at a
    /// failure, and returns the suites of doctests that it would have run.
    pub(super) fn finish(self, doctests: Option<impl FnOnce() -> Vec<String>>) {
        let binaries = BTreeSet::from_iter(self.expected.into_values().map(|suite| suite.name));
        let queued = self.queued.into_iter().filter(|suite| !binaries.contains(suite));
        let Some(doctests) = doctests.filter(|_| self.has_failed) else {
            for suite in &binaries {
                self.records.gap(format!("the test binary of {suite} gave no results"));
            }
            return queued.for_each(|suite| self.records.gap(format!("{suite} gave no results")));
        };
        let doctests = doctests().into_iter().filter(|suite| !self.settled.contains(suite));
        for suite in binaries.iter().cloned().chain(doctests).chain(queued) {
            self.records.left_by_fail_fast(&suite);
        }
    }

    fn close(&mut self, ended: Option<Ended>, printed: &mut Printed) {
        let Some(suite) = self.current.take() else { return };
        self.has_failed |= ended.as_ref().is_some_and(|ended| !ended.success);
        SuiteRun { ended, ..suite }.record(&mut printed.failures, self.records);
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, sample::Index};
    use toki_model::Verdict;

    use super::*;
    use crate::{
        hook::Begun,
        libtest::{LogLine, Schedule},
        output::Redactor,
    };

    /// The entries of a binary in which these tests pass or are ignored.
    fn entries(suite: &str, ignored: &[bool]) -> Vec<BinaryEntry> {
        let names: Vec<_> =
            (0..ignored.len()).map(|line| format!("a.rs - f (line {line})")).collect();
        let lines = names.iter().zip(ignored).map(|(name, ignored)| {
            let text = format!("{} {name}", if *ignored { "ignored: not\u{a0}yet" } else { "ok" });
            BinaryEntry::Line(LogLine { opened_us: 0, at_us: 0, text })
        });
        let executable = (suite != "doc").then(|| suite.into());
        let schedule = Schedule { threads: 2, shuffled: false };
        let own_harness = (suite == "opaque").then(|| suite.to_owned());
        let source = match own_harness {
            Some(_) => Source::ExitStatus,
            None => Source::Log(executable.as_ref().map(|_| names.clone())),
        };
        let suite = suite.to_owned();
        let begun = BinaryEntry::Begun(Begun {
            suite,
            executable,
            own_harness,
            schedule,
            start: Vec::new(),
            source,
            is_filtered: false,
            passed_before: 0,
            why_ran: None,
        });
        let ended = Ended { success: true, lines: ignored.len(), ..Ended::default() };
        [begun].into_iter().chain(lines).chain([BinaryEntry::Ended(ended)]).collect()
    }

    fn verdict(journal: Vec<BinaryEntry>) -> Verdict {
        Records::verdict_on(|records| {
            let built =
                |name: &str| (name.into(), BuiltSuite { name: name.into(), ..Default::default() });
            let mut binaries = Binaries::new(["unit", "opaque"].map(built).into(), records);
            binaries.read(Printed::new("hooks".as_ref(), &Redactor::default()), |take| {
                journal.into_iter().for_each(take);
                Ok(())
            });
            binaries.finish(Some(Vec::new));
        })
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn dropping_or_doubling_any_entry_never_passes(
            unit in prop::collection::vec(any::<bool>(), 0..4),
            doc in prop::collection::vec(any::<bool>(), 0..4),
            (which, place) in any::<(Index, Index)>(),
        ) {
            let journal = [entries("unit", &unit), entries("opaque", &[]), entries("doc", &doc)].concat();
            let (mut dropped, mut doubled) = (journal.clone(), journal.clone());
            let entry = dropped.remove(which.index(journal.len()));
            doubled.insert(place.index(journal.len() + 1), entry);
            prop_assert_eq!(verdict(journal), Verdict::Passed);
            prop_assert_eq!(verdict(dropped), Verdict::Incomplete);
            prop_assert_eq!(verdict(doubled), Verdict::Incomplete);
        }
    }
}
