//! Turns the journal of `cargo test` into records, one suite after another.

use std::{
    collections::{BTreeMap, HashSet, VecDeque},
    path::PathBuf,
};

use super::suite_run::SuiteRun;
use crate::{
    hook::{BinaryEntry, BuiltSuite, Ended, Source},
    libtest::{Failures, Report},
    records::{Gap, Records},
};

/// A reader of the journal.
pub(super) struct Binaries<'a> {
    /// The test binaries that Cargo built and that have not begun.
    expected: BTreeMap<PathBuf, BuiltSuite>,
    /// The reports of the suites that are judged by their output and have not begun.
    reports: VecDeque<Report>,
    current: Option<SuiteRun>,
    begun: HashSet<String>,
    /// Whether the latest suite ended with a failure.
    has_failed_last: bool,
    failures: &'a mut Failures,
    records: &'a mut Records,
}

impl<'a> Binaries<'a> {
    pub(super) fn new(
        expected: BTreeMap<PathBuf, BuiltSuite>,
        reports: VecDeque<Report>,
        failures: &'a mut Failures,
        records: &'a mut Records,
    ) -> Self {
        let begun = HashSet::new();
        Self { expected, reports, current: None, begun, has_failed_last: false, failures, records }
    }

    pub(super) fn take(&mut self, entry: BinaryEntry) {
        match (entry, &mut self.current) {
            (BinaryEntry::Begun(begun), _) => {
                self.close(None);
                let executable = begun.executable.as_ref();
                if executable.is_some_and(|path| self.expected.remove(path).is_none()) {
                    self.records.gap(format!("{} ran without Cargo announcing it", begun.suite));
                }
                let report = match begun.source {
                    Source::Output(_) => self.reports.pop_front().unwrap_or_default(),
                    _ => Report::default(),
                };
                self.begun.insert(begun.suite.clone());
                self.current = Some(SuiteRun { begun, lines: Vec::new(), report, ended: None });
            }
            (BinaryEntry::Line(line), Some(suite))
                if matches!(suite.begun.source, Source::Log(_)) =>
            {
                suite.lines.push(line);
            }
            (BinaryEntry::Ended(ended), Some(_)) => self.close(Some(ended)),
            (BinaryEntry::Gap(reason), _) => self.records.gap(reason),
            _ => self.records.gap("there are results that belong to no test binary"),
        }
    }

    /// Accounts for the suites that never began. `read` says whether the journal was whole, which
    /// explains any other gap. `doctests` is given if Cargo may have stopped at a failure, and
    /// returns the suites of doctests that it would have run.
    pub(super) fn finish(
        mut self,
        read: Result<(), Gap>,
        doctests: Option<impl FnOnce() -> Vec<String>>,
    ) {
        read.unwrap_or_else(|gap| self.records.gap(gap));
        self.close(None);
        let mut binaries = Vec::from_iter(self.expected.into_values().map(|suite| suite.name));
        binaries.sort();
        let Some(doctests) = doctests.filter(|_| self.has_failed_last) else {
            for suite in binaries {
                self.records.gap(format!("the test binary of {suite} gave no results"));
            }
            return;
        };
        let doctests = doctests().into_iter().filter(|suite| !self.begun.contains(suite));
        for suite in binaries.into_iter().chain(doctests) {
            self.records.left_by_fail_fast(&suite);
        }
    }

    fn close(&mut self, ended: Option<Ended>) {
        let Some(suite) = self.current.take() else { return };
        self.has_failed_last = ended.as_ref().is_some_and(|ended| !ended.success);
        SuiteRun { ended, ..suite }.record(self.failures, self.records);
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, sample::Index};
    use toki_model::Verdict;

    use super::*;
    use crate::{
        hook::{Begun, OwnHarness},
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
        let own_harness = (suite == "opaque")
            .then(|| OwnHarness { target: suite.to_owned(), is_filtered: false });
        let source = match own_harness {
            Some(_) => Source::ExitStatus,
            None => Source::Log(executable.as_ref().map(|_| names.clone())),
        };
        let suite = suite.to_owned();
        let begun = BinaryEntry::Begun(Begun { suite, executable, own_harness, schedule, source });
        let ended = Ended { success: true, lines: ignored.len(), ..Ended::default() };
        [begun].into_iter().chain(lines).chain([BinaryEntry::Ended(ended)]).collect()
    }

    fn verdict(journal: Vec<BinaryEntry>) -> Verdict {
        Records::verdict_on(|records| {
            let mut failures = Failures::new(&Redactor::default());
            let built =
                |name: &str| (name.into(), BuiltSuite { name: name.into(), own_harness: None });
            let expected = ["unit", "opaque"].map(built).into();
            let mut binaries = Binaries::new(expected, VecDeque::new(), &mut failures, records);
            journal.into_iter().for_each(|entry| binaries.take(entry));
            binaries.finish(Ok(()), Some(Vec::new));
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
