//! Parses the report that a harness prints on stdout, in its pretty, terse or JSON format.
//!
//! Tests print to the same stream. So a result can stand in the middle of a line, and a test that
//! starts another test binary nests that one's report, or the beginning of it, in the suite's own.

use serde::Deserialize;
use toki_model::TestOutcome;

use crate::output::{Lines, plain};

/// Bytes of results that one report keeps.
const BUDGET: usize = 64 << 20;

/// What one suite has printed, reduced to its results and summaries.
#[derive(Default)]
pub(crate) struct Report {
    lines: Lines,
    /// The count in each `running N tests` that has no summary yet, the suite's own first.
    open: Vec<usize>,
    /// When the suite's own latest `running N tests` arrived.
    opened_us: Option<u64>,
    /// The sum of the suite's own summaries. rustdoc prints several.
    totals: Totals,
    has_stray_summary: bool,
    /// The names under the latest `failures:`.
    list: Vec<String>,
    is_in_list: bool,
    bytes: usize,
    pub(super) results: Vec<PrintedResult>,
    /// The names that were listed as failures before the suite's own summaries.
    pub(super) failures: Vec<String>,
}

/// The counts in a summary. A benchmark that was measured counts as passed.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Totals {
    pub(crate) passed: usize,
    pub(crate) failed: usize,
    pub(crate) ignored: usize,
}

/// One `test NAME ... OUTCOME`.
pub(super) struct PrintedResult {
    /// The text before the dots, which includes whatever a test printed earlier on that line.
    pub(super) label: String,
    /// None if other output hid it, or if it never came.
    pub(super) outcome: Option<TestOutcome>,
    /// What the test printed, in the JSON format.
    pub(super) output: Option<String>,
    /// Whether it came while a nested report was open.
    pub(super) is_nested: bool,
    pub(super) opened_us: u64,
    pub(super) at_us: u64,
}

/// A line of the JSON format.
#[derive(Default, Deserialize)]
#[serde(default)]
struct JsonEvent {
    r#type: String,
    event: String,
    name: String,
    stdout: Option<String>,
    test_count: usize,
    passed: usize,
    failed: usize,
    ignored: usize,
    measured: usize,
}

impl Totals {
    pub(crate) fn sum(self) -> usize {
        self.passed.saturating_add(self.failed).saturating_add(self.ignored)
    }

    /// Parses `2 passed; 0 failed; 1 ignored; …`, which is written in one piece.
    fn parse(line: &str) -> Option<Self> {
        let count = |word: &str| {
            let before = line.split("; ").find_map(|field| field.strip_suffix(word))?;
            before.rsplit(' ').next()?.parse::<usize>().ok()
        };
        let passed = count(" passed")?.saturating_add(count(" measured").unwrap_or(0));
        Some(Self { passed, failed: count(" failed")?, ignored: count(" ignored")? })
    }
}

impl Report {
    /// Takes stdout that arrived at this time.
    pub(crate) fn push(&mut self, bytes: &[u8], at_us: u64) {
        // A progress bar must not erase a result that shares its line.
        let bytes = Vec::from_iter(bytes.iter().map(|&it| if it == b'\r' { b'\n' } else { it }));
        let mut lines = std::mem::take(&mut self.lines);
        lines.push(&bytes, |line| self.read(&plain(line), at_us));
        self.lines = lines;
    }

    /// Whether this output has the first line of a report.
    pub(crate) fn begins_in(stdout: &str) -> bool {
        stdout.lines().any(|line| count_to_run(line).is_some())
    }

    /// Whether the harness began to run tests.
    pub(super) fn has_begun(&self) -> bool {
        self.opened_us.is_some()
    }

    /// Whether it began to run tests and printed no summary of them.
    pub(super) fn is_cut_short(&self) -> bool {
        !self.open.is_empty()
    }

    /// Returns the suite's counts, if each `running N tests` of its own has one summary of N tests.
    pub(crate) fn totals(&self) -> Option<Totals> {
        (self.has_begun() && !self.is_cut_short() && !self.has_stray_summary).then_some(self.totals)
    }

    fn read(&mut self, line: &str, at_us: u64) {
        if line.is_empty() {
            return;
        }
        let json = line.find(r#"{ "type": "#).and_then(|at| serde_json::from_str(&line[at..]).ok());
        let listed = line.strip_prefix("    ").filter(|_| self.is_in_list);
        self.is_in_list = listed.is_some() || line == "failures:";
        if let Some(name) = listed {
            if self.has_room_for(name) {
                self.list.push(name.to_owned());
            }
        } else if line == "failures:" {
            self.list.clear();
        } else if let Some(event) = json {
            self.read_json(event, at_us);
        } else if let Some(count) = count_to_run(line) {
            self.begin(count, at_us);
        } else if let Some(totals) = Totals::parse(line) {
            self.end(totals);
        } else if line.contains(" ... ") {
            let pieces = || line.split(" ... ");
            for (label, after) in pieces().zip(pieces().skip(1)) {
                self.add(label.to_owned(), outcome_in(after), None, at_us);
            }
        } else if let Some(last) = self.results.last_mut().filter(|last| last.outcome.is_none()) {
            // On one thread, a test's output comes between its name and its outcome.
            (last.outcome, last.at_us) = (outcome_in(line), at_us);
        }
    }

    fn read_json(&mut self, json: JsonEvent, at_us: u64) {
        let outcome = match (&*json.r#type, &*json.event) {
            ("suite", "started") => return self.begin(json.test_count, at_us),
            ("suite", _) => {
                let passed = json.passed.saturating_add(json.measured);
                return self.end(Totals { passed, failed: json.failed, ignored: json.ignored });
            }
            ("test", "ok") | ("bench", _) => TestOutcome::Passed,
            ("test", "failed") => TestOutcome::Failed,
            ("test", "ignored") => TestOutcome::Skipped,
            _ => return,
        };
        let output = json.stdout.filter(|_| outcome == TestOutcome::Failed);
        self.add(format!("test {}", json.name), Some(outcome), output, at_us);
    }

    fn begin(&mut self, count: usize, at_us: u64) {
        if self.open.is_empty() {
            self.opened_us = Some(at_us);
        }
        self.open.push(count);
    }

    /// Closes the innermost report of that many tests, and those inside it that never ended.
    fn end(&mut self, totals: Totals) {
        let list = std::mem::take(&mut self.list);
        match self.open.iter().rposition(|count| *count == totals.sum()) {
            Some(0) => {
                self.open.clear();
                self.failures.extend(list);
                self.totals = Totals {
                    passed: self.totals.passed.saturating_add(totals.passed),
                    failed: self.totals.failed.saturating_add(totals.failed),
                    ignored: self.totals.ignored.saturating_add(totals.ignored),
                };
            }
            Some(nested) => self.open.truncate(nested),
            None => self.has_stray_summary |= self.open.is_empty(),
        }
    }

    fn add(
        &mut self,
        label: String,
        outcome: Option<TestOutcome>,
        output: Option<String>,
        at_us: u64,
    ) {
        let Some(opened_us) = self.opened_us.filter(|_| self.is_cut_short()) else { return };
        if label.contains("test ") && self.has_room_for(&label) {
            let is_nested = self.open.len() > 1;
            let output = output.filter(|output| self.has_room_for(output));
            self.results.push(PrintedResult {
                label,
                outcome,
                output,
                is_nested,
                opened_us,
                at_us,
            });
        }
    }

    /// Counts this text against the budget, if it fits.
    fn has_room_for(&mut self, text: &str) -> bool {
        let bytes = self.bytes + text.len() + size_of::<PrintedResult>();
        if bytes <= BUDGET {
            self.bytes = bytes;
        }
        bytes <= BUDGET
    }
}

/// Returns the count in `running 3 tests`, which `(shuffle seed: 7)` may follow.
fn count_to_run(line: &str) -> Option<usize> {
    let (count, rest) = line.strip_prefix("running ")?.split_once(' ')?;
    let noun = rest.split_once(" (").map_or(rest, |(noun, _)| noun);
    count.parse().ok().filter(|_| ["test", "tests"].contains(&noun))
}

/// Returns the outcome that is the whole of this text, but for a time or a reason.
fn outcome_in(text: &str) -> Option<TestOutcome> {
    let is = |word| {
        text.strip_prefix(word).is_some_and(|rest: &str| {
            rest.is_empty() || [" <", " (", ", "].iter().any(|start| rest.starts_with(start))
        })
    };
    if is("ok") || text.starts_with("bench: ") {
        Some(TestOutcome::Passed)
    } else if is("FAILED") {
        Some(TestOutcome::Failed)
    } else {
        is("ignored").then_some(TestOutcome::Skipped)
    }
}
