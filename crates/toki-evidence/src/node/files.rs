//! Turns the journal of `node --test` into records.

use std::{
    collections::BTreeSet,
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
    },
    Test {
        file: PathBuf,
        name: String,
        outcome: TestOutcome,
        duration_us: Option<u64>,
        output: Option<String>,
    },
    Unreported {
        file: PathBuf,
        name: String,
    },
    End {
        entries: usize,
    },
}

pub(super) struct Files<'a> {
    root: &'a Path,
    redactor: &'a Redactor,
    records: &'a mut Records,
    queued: BTreeSet<String>,
    finished: BTreeSet<String>,
    unreported: Vec<(String, String)>,
    /// How many entries came from the reporter.
    entries: usize,
    /// How many it says that it wrote, each time that it says so.
    ends: Vec<usize>,
}

impl<'a> Files<'a> {
    pub(super) fn new(root: &'a Path, redactor: &'a Redactor, records: &'a mut Records) -> Self {
        let (queued, finished, unreported, entries, ends) = Default::default();
        Self { root, redactor, records, queued, finished, unreported, entries, ends }
    }

    pub(super) fn take(&mut self, entry: Entry) {
        let suite = |file: PathBuf| in_repository(self.root, &file);
        self.entries += usize::from(!matches!(entry, Entry::Finished { .. } | Entry::End { .. }));
        match entry {
            Entry::Queued { file } => _ = self.queued.insert(suite(file)),
            Entry::Finished { file } => _ = self.finished.insert(suite(file)),
            Entry::Unreported { file, name } => self.unreported.push((suite(file), name)),
            Entry::End { entries } => self.ends.push(entries),
            Entry::Test { file, name, outcome, duration_us, output } => {
                let output = output.map(|text| Excerpt::of(&plain(text.as_bytes()), self.redactor));
                // A script can put anything in a test's name.
                let test = TestRecord::new(self.redactor.redact(&name), outcome);
                let test = TestRecord { duration_us, output, ..test };
                self.records.add(&suite(file), Durations::Measured, [test]);
            }
        }
    }

    pub(super) fn finish(self, exit: Exit) {
        // Node refuses a bad option or a missing file before it loads any reporter.
        let refused = self.entries == 0 && self.ends.is_empty() && !exit.is_success();
        if self.ends != [self.entries] && !refused {
            self.records.gap("Node did not report to the end of the run");
        }
        for file in self.queued.difference(&self.finished) {
            self.records.gap(format!("{file} ended its process before its tests had finished"));
        }
        for (file, name) in self.unreported.iter().filter(|(file, _)| !self.finished.contains(file))
        {
            let test = TestRecord::new(self.redactor.redact(name), TestOutcome::Missing);
            self.records.add(file, Durations::Measured, [test]);
        }
    }
}

#[cfg(test)]
mod tests {
    use toki_model::Verdict;

    use super::*;

    #[test]
    fn dropping_any_entry_or_doubling_a_report_never_passes() {
        let journal: Vec<Entry> = serde_json::from_str(
            r#"[{"kind":"finished","file":"/r/a.js"}, {"kind":"queued","file":"/r/a.js"},
                {"kind":"test","file":"/r/a.js","name":"one","outcome":"passed"},
                {"kind":"test","file":"/r/a.js","name":"two","outcome":"skipped"},
                {"kind":"end","entries":3}]"#,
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
            if !matches!(entry, Entry::Finished { .. }) {
                assert_eq!(verdict([&journal[..], &[entry]].concat()), Verdict::Incomplete);
            }
        }
    }
}
