//! Turns the journal of `node --test` into records.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use serde::Deserialize;
use toki_model::{Durations, Exit, TestOutcome, TestRecord};

use crate::{
    diagnostics::in_repository,
    output::{Excerpt, Redactor, plain},
    records::Records,
};

/// As `journal.cjs` describes it.
#[derive(Clone, Debug, Deserialize)]
#[serde(tag = "kind", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub(super) enum Entry {
    Queued {
        file: PathBuf,
    },
    Finished {
        file: PathBuf,
        sent: Vec<(PathBuf, usize)>,
    },
    Test {
        file: PathBuf,
        name: String,
        outcome: TestOutcome,
        duration_us: Option<u64>,
        output: Option<String>,
    },
    FailedItself {
        file: PathBuf,
    },
    Crashed {
        file: PathBuf,
    },
    LeftOut {
        file: PathBuf,
        name: String,
    },
    End(End),
}

/// What the parent knows when the run ends.
#[derive(Clone, Debug, Default, Deserialize)]
pub(super) struct End {
    entries: usize,
    received: Vec<(PathBuf, usize)>,
    unreported: Vec<(PathBuf, String)>,
}

/// The results of a run, while its journals are being read.
pub(super) struct Files<'a> {
    root: &'a Path,
    redactor: &'a Redactor,
    records: &'a mut Records,
    queued: BTreeSet<String>,
    finished: BTreeSet<String>,
    crashed: BTreeSet<String>,
    /// How many results the files' processes sent, by the file that defines the tests.
    sent: BTreeMap<String, usize>,
    /// How often each test was left out, and how often it reported, by file and name.
    tests: BTreeMap<(String, String), (usize, usize)>,
    /// How many entries came from the parent.
    entries: usize,
    /// The parent's last word, of which there may be earlier ones.
    end: Option<End>,
}

impl<'a> Files<'a> {
    pub(super) fn new(root: &'a Path, redactor: &'a Redactor, records: &'a mut Records) -> Self {
        let (queued, finished, crashed, sent, tests, entries, end) = Default::default();
        Self { root, redactor, records, queued, finished, crashed, sent, tests, entries, end }
    }

    pub(super) fn take(&mut self, entry: Entry) {
        let suite = |file: PathBuf| in_repository(self.root, &file);
        self.entries += usize::from(!matches!(
            entry,
            Entry::Finished { .. } | Entry::FailedItself { .. } | Entry::Crashed { .. }
        ));
        match entry {
            Entry::Queued { file } => _ = self.queued.insert(suite(file)),
            Entry::Finished { file, sent } => {
                self.finished.insert(suite(file));
                for (file, count) in sent {
                    *self.sent.entry(suite(file)).or_default() += count;
                }
            }
            Entry::FailedItself { file } => self.records.fail_suite(&suite(file)),
            Entry::Crashed { file } => _ = self.crashed.insert(suite(file)),
            Entry::End(end) => self.end = Some(end),
            Entry::LeftOut { file, name } => {
                self.tests.entry((suite(file), name)).or_default().0 += 1
            }
            Entry::Test { file, name, outcome, duration_us, output } => {
                let output = output.map(|text| Excerpt::of(&plain(text.as_bytes()), self.redactor));
                // A script can put anything in a test's name.
                let test = TestRecord::new(self.redactor.redact(&name), outcome);
                let test = TestRecord { duration_us, output, ..test };
                let file = suite(file);
                if TestRecord::stands_for_suite(&name) {
                    self.records.fail_suite(&file);
                }
                self.records.add(&file, Durations::Measured, [test]);
                self.tests.entry((file, name)).or_default().1 += 1;
            }
        }
    }

    pub(super) fn finish(self, exit: Exit) {
        let Self { root, redactor, records, queued, finished, sent: mut lost, tests, .. } = self;
        for file in self.crashed.intersection(&queued).filter(|_| !exit.is_success()) {
            records.fail_suite(file);
        }
        let mut passed_before = BTreeMap::<_, usize>::new();
        for ((file, name), (left_out, reported)) in tests.into_iter().filter(|(_, it)| it.0 > 0) {
            if left_out + reported > 1 {
                records.gap(format!(
                    "{file} has a new test with the name of one that had passed, {name:?}, and \
                     --failed left it out; run the command again"
                ));
            }
            *passed_before.entry(file).or_default() += left_out;
        }
        for (file, count) in passed_before {
            records.passed_before(&file, count);
        }
        // Node refuses a bad option or a missing file before it reports anything.
        let refused = self.entries == 0 && !exit.is_success();
        let Some(end) = self.end.filter(|end| end.entries + 1 == self.entries) else {
            if !refused {
                records.gap("Node did not report to the end of the run");
            }
            return;
        };
        let unfinished: BTreeSet<_> = queued.difference(&finished).collect();
        for file in &unfinished {
            records.gap(format!("{file} ended its process before its tests had finished"));
        }
        for (file, received) in &end.received {
            if let Some(count) = lost.get_mut(&in_repository(root, file)) {
                *count = count.saturating_sub(*received);
            }
        }
        lost.retain(|_, count| *count > 0);
        for (file, count) in &lost {
            records.gap(format!(
                "{count} of the results of {file} never reached Node's test runner, as happens \
                 with `--test-force-exit` or when a test replaces `process.stdout.write`"
            ));
        }
        // Node also queues tests that a filter then leaves out, so these count only with a gap.
        for (file, name) in &end.unreported {
            let file = in_repository(root, file);
            let may_be_imported = !queued.contains(&file) && !unfinished.is_empty();
            if lost.contains_key(&file) || unfinished.contains(&file) || may_be_imported {
                let test = TestRecord::new(redactor.redact(name), TestOutcome::Missing);
                records.add(&file, Durations::Measured, [test]);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use toki_model::Verdict;

    use super::*;

    #[test]
    fn dropping_or_doubling_any_entry_never_passes() {
        let journal: Vec<Entry> = serde_json::from_str(
            r#"[{"kind":"finished","file":"/r/a.js","sent":[["/r/a.js",2]]},
                {"kind":"queued","file":"/r/a.js"},
                {"kind":"test","file":"/r/a.js","name":"one","outcome":"passed"},
                {"kind":"test","file":"/r/a.js","name":"two","outcome":"skipped"},
                {"kind":"end","entries":3,"received":[["/r/a.js",2]],"unreported":[]}]"#,
        )
        .unwrap();
        let verdict = |journal: Vec<Entry>| {
            Records::verdict_on(|records| {
                let redactor = Redactor::default();
                let mut files = Files::new(Path::new("/r"), &redactor, records);
                journal.into_iter().for_each(|entry| files.take(entry));
                files.finish(Exit::exited(0));
            })
        };
        assert_eq!(verdict(journal.clone()), Verdict::Passed);
        for which in 0..journal.len() {
            let mut dropped = journal.clone();
            let entry = dropped.remove(which);
            assert_eq!(verdict(dropped), Verdict::Incomplete);
            assert_eq!(verdict([&journal[..], &[entry]].concat()), Verdict::Incomplete);
        }
    }
}
