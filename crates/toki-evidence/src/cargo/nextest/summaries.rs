//! Finds in a test's stdout whether its harness ran to its end.
//!
//! nextest passes any test that exits 0. libtest and its imitations print `running 1 test` first
//! and a summary last, so a process that exits halfway leaves a heading without a summary. A test
//! may start other harnesses, whose headings and summaries nest within its own. Those may end
//! halfway on purpose, as the child of rusty-fork does.

use std::mem;

use toki_model::TestOutcome;

use crate::output::{Lines, plain};

/// The headings and summaries in a stream.
#[derive(Default)]
pub(super) struct Summaries {
    lines: Lines,
    found: Found,
}

/// What a whole stream held.
#[derive(Default)]
pub(super) struct Found {
    /// The runs of a harness that have no summary, outermost first.
    unfinished: Vec<Labels>,
    /// The others, in the order in which they ended.
    pub(super) finished: Vec<Finished>,
    /// Whether a heading came after the last summary.
    ends_unfinished: bool,
    /// Whether the last line with any text was `ok`, which ends a label of an earlier line.
    is_after_ok: bool,
}

/// A run of a harness that came to its summary.
pub(super) struct Finished {
    labels: Labels,
    pub(super) outcome: TestOutcome,
}

/// The first and the last `test NAME` of a run. On one thread libtest prints it before the test's
/// own output, and on several after it.
type Labels = Vec<String>;

impl Summaries {
    pub(super) fn push(&mut self, bytes: &[u8]) {
        self.lines.push(bytes, |line| self.found.take(&plain(line)));
    }

    pub(super) fn finish(mut self) -> Found {
        self.lines.finish(|line| self.found.take(&plain(line)));
        self.found
    }
}

impl Found {
    pub(super) fn in_output(stdout: &[u8]) -> Self {
        let mut summaries = Summaries::default();
        summaries.push(stdout);
        summaries.finish()
    }

    /// Returns how many headings have no summary.
    pub(super) fn unfinished(&self) -> usize {
        self.unfinished.len()
    }

    /// Returns the outcome that the process of the test `name` shows, unless it has no heading.
    pub(super) fn outcome(&self, name: &str) -> Option<TestOutcome> {
        let last = self.finished.last();
        if self.unfinished.is_empty() {
            return last.map(|outermost| outermost.outcome);
        }
        // Either the test or a harness that it started ended halfway.
        let own = last.filter(|last| !self.ends_unfinished && last.is_of(name));
        Some(own.map_or(TestOutcome::Missing, |own| own.outcome))
    }

    fn take(&mut self, line: &str) {
        if line.is_empty() {
            return;
        }
        let is_after_ok = mem::replace(&mut self.is_after_ok, line == "ok");
        if is_heading(line) {
            self.unfinished.push(Labels::new());
            self.ends_unfinished = true;
        } else if let Some(outcome) = summary(line) {
            // That `ok` is not of a run without a label, so such a run has ended halfway.
            let labelled = self.unfinished.iter().rposition(|labels| !labels.is_empty());
            if let Some(at) = labelled.filter(|_| is_after_ok) {
                self.unfinished.truncate(at + 1);
            }
            self.finished.extend(self.unfinished.pop().map(|labels| Finished { labels, outcome }));
            self.ends_unfinished = false;
        } else if let Some((label, labels)) = label(line).zip(self.unfinished.last_mut()) {
            labels.truncate(1);
            labels.push(label.to_owned());
        }
    }
}

impl Finished {
    /// Returns whether this was a run of the test `name`.
    pub(super) fn is_of(&self, name: &str) -> bool {
        self.labels.iter().any(|label| names(label, name))
    }
}

/// Returns the lines of a test's stdout that are not its harness's report on it.
pub(super) fn own_lines<'a>(stdout: &'a str, name: &str) -> impl Iterator<Item = &'a str> {
    stdout.lines().filter_map(move |line| {
        let line = match label(line).filter(|label| names(label, name)) {
            Some(_) => line.split_once(" ... ")?.1,
            None => line,
        };
        let is_report = is_heading(line)
            || summary(line).is_some()
            || ["", "ok", "FAILED", "failures:"].contains(&line)
            || line.strip_prefix("    ") == Some(name)
            || line.strip_prefix("---- ").is_some_and(|rest| rest.starts_with(name));
        (!is_report).then_some(line)
    })
}

fn is_heading(line: &str) -> bool {
    let words = line.strip_prefix("running ").and_then(|rest| rest.split_once(' '));
    matches!(words, Some((count, "test" | "tests")) if count.parse::<usize>().is_ok())
}

/// Returns what comes before the dots in `test NAME ... ok`.
fn label(line: &str) -> Option<&str> {
    let label = line.split_once(" ... ")?.0.trim_end();
    label.contains("test ").then(|| label.strip_suffix(" - should panic").unwrap_or(label))
}

fn names(label: &str, name: &str) -> bool {
    label.strip_suffix(name).is_some_and(|before| before.ends_with(' '))
}

/// Reads `. 1 passed; 0 failed; 0 ignored; 0 measured; 3 filtered out`. libtest writes that part of
/// its summary in one piece, and a thread that a test has left may print on either side of it.
fn summary(line: &str) -> Option<TestOutcome> {
    let start = line[..line.rfind(" passed; ")?].rfind(". ")? + ". ".len();
    let mut parts = line[start..].split("; ");
    let [passed, failed, ignored, measured, _] =
        [" passed", " failed", " ignored", " measured", " filtered out"]
            .map(|noun| parts.next()?.split_once(noun)?.0.parse::<usize>().ok());
    Some(match (passed?.max(measured?), failed?, ignored?) {
        (_, 1.., _) => TestOutcome::Failed,
        (1.., _, _) => TestOutcome::Passed,
        (_, _, 1..) => TestOutcome::Skipped,
        _ => TestOutcome::Missing,
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use toki_model::TestOutcome::*;

    use super::*;

    fn run(name: &str, printed: &str, counts: &str) -> String {
        format!(
            "\nrunning 1 test\ntest {name} ... {printed}ok\n\n\
             test result: ok. {counts}; 0 measured; 2 filtered out; finished in 0.00s\n\n"
        )
    }

    const PASS: &str = "1 passed; 0 failed; 0 ignored";

    #[test]
    fn the_outermost_summary_gives_the_outcome() {
        let failed_child = run("child", "", "0 passed; 1 failed; 0 ignored");
        for (stdout, expected) in [
            (run("a", &failed_child, PASS), Some(Passed)),
            (run("a", "", "0 passed; 0 failed; 1 ignored"), Some(Skipped)),
            (run("a", "", "0 passed; 0 failed; 0 ignored"), Some(Missing)),
            (failed_child, Some(Failed)),
            (run("a", "", PASS).replace("result: ok", "result: tick\noktick\n50%"), Some(Passed)),
            (run("a", "", PASS).replace("filtered out", "filtered outtick. \n"), Some(Passed)),
            ("checked 3 files\n".to_owned(), None),
        ] {
            assert_eq!(Found::in_output(stdout.as_bytes()).outcome("a"), expected, "{stdout}");
        }
    }

    #[test]
    fn a_harness_that_the_test_started_may_end_halfway() {
        const HEADING: &str = "\nrunning 1 test\n";
        let outcome = |stdout: &str| Found::in_output(stdout.as_bytes()).outcome("a");
        let on_one_thread = run("a", HEADING, PASS);
        let on_several = HEADING.to_owned() + &run("a", "", PASS);
        for stdout in [on_one_thread, on_several] {
            assert_eq!(outcome(&stdout), Some(Passed), "{stdout}");
            assert_eq!(outcome(&(stdout + HEADING)), Some(Missing));
        }
        assert_eq!(outcome(&(HEADING.to_owned() + &run("child", "", PASS))), Some(Missing));
    }

    #[test]
    fn a_run_is_named_whatever_its_test_printed() {
        let stdout = "running 1 test\ntest other ... \nno endtest a::b - should panic ... ok\n\
                      test result: ok. 1 passed; 0 failed; 0 ignored; 0 measured; 0 filtered out";
        let found = Found::in_output(stdout.as_bytes());
        assert!(found.finished[0].is_of("a::b") && !found.finished[0].is_of("b"));
        assert_eq!(Vec::from_iter(own_lines(&run("a", "said\n", PASS), "a")), ["said"]);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn output_that_stops_before_the_last_summary_never_passes(
            children in 0..3_usize,
            cut: prop::sample::Index,
            size in 1..40_usize,
        ) {
            let stdout = run("a", &run("child", "", PASS).repeat(children), PASS);
            let outcome = |stdout: &str| {
                let mut summaries = Summaries::default();
                stdout.as_bytes().chunks(size).for_each(|chunk| summaries.push(chunk));
                summaries.finish().outcome("a")
            };
            prop_assert_eq!(outcome(&stdout), Some(Passed));
            let end = cut.index(stdout.rfind("test result").unwrap());
            prop_assert_ne!(outcome(&stdout[..end]), Some(Passed));
        }
    }
}
