//! Reads what tests print on the command's own streams, as they do with `--no-capture`.
//!
//! nextest then records no output, and runs one test at a time, so their summaries come in the
//! order of its events.

use toki_model::{Stream, TestOutcome, TestRecord};

use super::summaries::{Found, Summaries};
use crate::{
    libtest::Failures,
    output::{Lines, Redactor, plain},
};

/// A reader of the command's streams.
pub(super) struct Uncaptured {
    summaries: Summaries,
    stderr: Lines,
    failures: Failures,
}

/// What the streams held, while it is being matched with tests.
pub(super) struct Printed {
    found: Found,
    /// How many summaries belong to earlier tests.
    claimed: usize,
    /// How many tries are known to have ended badly, perhaps before their summary.
    allowed_unfinished: usize,
    /// Whether a test passed by its exit status alone.
    has_unproven_pass: bool,
    failures: Failures,
}

impl Uncaptured {
    pub(super) fn new(redactor: &Redactor) -> Self {
        let (summaries, stderr) = Default::default();
        Self { summaries, stderr, failures: Failures::new(redactor) }
    }

    pub(super) fn observe(&mut self, stream: Stream, bytes: &[u8]) {
        match stream {
            Stream::Stdout => {
                self.summaries.push(bytes);
                self.failures.observe(stream, bytes);
            }
            // An empty line in place of nextest's own ends the panic message before it.
            Stream::Stderr => self.stderr.push(bytes, |line| {
                let line = if is_status(&plain(line)) { &[] } else { line };
                self.failures.observe(stream, &[line, b"\n"].concat());
            }),
        }
    }

    pub(super) fn finish(self) -> Printed {
        let Self { summaries, failures, .. } = self;
        Printed {
            found: summaries.finish(),
            claimed: 0,
            allowed_unfinished: 0,
            has_unproven_pass: false,
            failures,
        }
    }
}

impl Printed {
    /// Returns the outcome in the next summary of the test `name` that is no failure.
    pub(super) fn claim_summary(&mut self, name: &str) -> Option<TestOutcome> {
        let rest = &self.found.finished[self.claimed..];
        let at = rest.iter().position(|it| it.outcome != TestOutcome::Failed && it.is_of(name))?;
        self.claimed += at + 1;
        Some(rest[at].outcome)
    }

    /// Returns the next failure message of the test `name`.
    pub(super) fn claim_failure(&mut self, name: &str) -> Option<String> {
        let mut failed = [TestRecord::new(name, TestOutcome::Failed)];
        self.failures.attach(&mut failed);
        failed[0].output.take()
    }

    /// Notes a try that may have left a heading without a summary.
    pub(super) fn allow_unfinished(&mut self) {
        self.allowed_unfinished += 1;
    }

    /// Notes a test that passed with no summary, as its harness may never print one.
    pub(super) fn pass_without_summary(&mut self) {
        self.has_unproven_pass = true;
    }

    /// Returns whether such a test may have printed a heading, and ended before its summary.
    pub(super) fn has_unexplained_heading(&self) -> bool {
        self.has_unproven_pass && self.found.unfinished() > self.allowed_unfinished
    }
}

/// Returns whether this is one of nextest's lines like `  TRY 2 FAIL [   0.004s] shop adds`.
fn is_status(line: &str) -> bool {
    const WIDTH: usize = 12;
    line.split_once(" [")
        .is_some_and(|(status, _)| status.len() == WIDTH && !status.contains(char::is_lowercase))
}
