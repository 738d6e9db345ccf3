//! Turns the journal of `cargo test` into records, one test binary after another.

use std::{collections::BTreeSet, path::PathBuf};

use toki_model::{Durations, TestOutcome, TestRecord};

use crate::{
    hook::{Begun, BinaryEntry, Ended, Kind},
    libtest::{self, Failures, LogLine},
    records::{Gap, Records},
};

pub(super) struct Binaries<'a> {
    /// The executables that Cargo built and that have not begun.
    expected: BTreeSet<PathBuf>,
    current: Option<(Begun, Vec<LogLine>)>,
    failures: &'a mut Failures,
    records: &'a mut Records,
}

impl<'a> Binaries<'a> {
    pub(super) fn new(
        expected: BTreeSet<PathBuf>,
        failures: &'a mut Failures,
        records: &'a mut Records,
    ) -> Self {
        Self { expected, current: None, failures, records }
    }

    pub(super) fn take(&mut self, entry: BinaryEntry) {
        match (entry, &mut self.current) {
            (BinaryEntry::Begun(begun), _) => {
                self.close(None);
                if begun.executable.as_ref().is_some_and(|path| !self.expected.remove(path)) {
                    self.records.gap(format!("{} ran without Cargo announcing it", begun.suite));
                }
                self.current = Some((begun, Vec::new()));
            }
            (BinaryEntry::Line(line), Some((_, lines))) => lines.push(line),
            (BinaryEntry::Ended(ended), Some(_)) => self.close(Some(ended)),
            (BinaryEntry::Gap(reason), _) => self.records.gap(reason),
            (_, None) => self.records.gap("there are results that belong to no test binary"),
        }
    }

    /// `read` says whether the journal was whole, which explains any other gap.
    pub(super) fn finish(mut self, read: Result<(), Gap>) {
        read.unwrap_or_else(|gap| self.records.gap(gap));
        self.close(None);
        for executable in self.expected {
            let name = executable.file_name().unwrap_or_default().display();
            self.records.gap(format!("the test binary {name} gave no results"));
        }
    }

    fn close(&mut self, ended: Option<Ended>) {
        let Some((Begun { suite, kind, executable }, lines)) = self.current.take() else { return };
        let line_count = lines.len();
        let (tests, durations, understood) = match kind {
            Kind::Opaque { name, filtered } => {
                (vec![opaque(name, filtered, ended.as_ref())], Durations::Measured, true)
            }
            Kind::Libtest { listed, schedule } => {
                let (mut tests, understood) = libtest::results(listed, lines, schedule);
                self.failures.attach(&mut tests);
                if executable.is_none() {
                    libtest::stabilize_doctests(&mut tests);
                }
                (tests, Durations::Inferred, understood)
            }
        };
        let cut_short = tests.iter().any(|test| test.outcome == TestOutcome::Missing);
        self.records.add(&suite, durations, tests);
        let fault = match ended {
            None => "did not finish".to_owned(),
            Some(Ended { lines, .. }) if lines != line_count || !understood => {
                "reported a test twice, or one that it had not listed".to_owned()
            }
            // With no list of doctests, only rustdoc's own exit says that there were no more.
            Some(Ended { status, signalled, .. })
                if cut_short || signalled && executable.is_none() =>
            {
                format!("ended ({status}) before all of its tests had reported")
            }
            Some(_) => return,
        };
        self.records.gap(format!("{suite} {fault}"));
    }
}

/// A target with its own harness is one test. Under a filter, its success may mean that it ran
/// nothing.
fn opaque(name: String, filtered: bool, ended: Option<&Ended>) -> TestRecord {
    let Some(ended) = ended else { return TestRecord::new(name, TestOutcome::Missing) };
    let (outcome, output) = match ended.success {
        true if filtered => (TestOutcome::Skipped, None),
        true => (TestOutcome::Passed, None),
        false => (TestOutcome::Failed, Some(format!("{}; its output is in the log", ended.status))),
    };
    TestRecord { duration_us: Some(ended.duration_us), output, ..TestRecord::new(name, outcome) }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, sample::Index};
    use toki_model::Verdict;

    use super::*;
    use crate::{libtest::Schedule, output::Redactor};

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
        let kind = match suite {
            "opaque" => Kind::Opaque { name: suite.to_owned(), filtered: false },
            _ => Kind::Libtest { listed: executable.as_ref().map(|_| names.clone()), schedule },
        };
        let begun = BinaryEntry::Begun(Begun { suite: suite.to_owned(), executable, kind });
        let ended = Ended { success: true, lines: ignored.len(), ..Ended::default() };
        [begun].into_iter().chain(lines).chain([BinaryEntry::Ended(ended)]).collect()
    }

    fn verdict(journal: Vec<BinaryEntry>) -> Verdict {
        Records::verdict_on(|records| {
            let mut failures = Failures::new(&Redactor::default());
            let mut binaries =
                Binaries::new(["unit".into(), "opaque".into()].into(), &mut failures, records);
            journal.into_iter().for_each(|entry| binaries.take(entry));
            binaries.finish(Ok(()));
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
