//! Parses libtest's log.
//!
//! A record is `ok NAME`, `ignored NAME` or `failed NAME`, and the last two may have `: MESSAGE`
//! before the name. Messages are not escaped and can span lines, so only a name ends a record.

use serde::{Deserialize, Serialize};
use toki_model::TestOutcome;

/// A line of the log, with times in microseconds since the harness was started.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct LogLine {
    /// When libtest opened the log, just before its first test. rustdoc runs libtest several times.
    pub(crate) opened_us: u64,
    pub(crate) at_us: u64,
    pub(crate) text: String,
}

/// The result of one test, as the log has it.
#[derive(Debug, PartialEq)]
pub(crate) struct LogRecord {
    pub(crate) name: String,
    pub(crate) outcome: TestOutcome,
    pub(crate) message: Option<String>,
}

/// A parser of the log, line by line.
#[derive(Default)]
pub(crate) struct Log {
    /// The earlier lines of a record that has not ended.
    pending: String,
}

impl Log {
    /// Takes a line, and gives the record that it ends. `name_at_end` finds a test's name there.
    pub(crate) fn read(
        &mut self,
        line: &str,
        name_at_end: impl FnOnce(&str) -> Option<&str>,
    ) -> Option<LogRecord> {
        let line = without_time(line);
        let Some(name) = name_at_end(line) else {
            self.pending.extend([line, "\n"]);
            return None;
        };
        let result = std::mem::take(&mut self.pending) + line[..line.len() - name.len()].trim_end();
        let (word, message) = result.split_once(": ").unzip();
        let outcome = match word.unwrap_or(&result) {
            "ok" => TestOutcome::Passed,
            "ignored" => TestOutcome::Skipped,
            "failed" | "failed (time limit exceeded)" => TestOutcome::Failed,
            benchmark if benchmark.contains(" ns/iter ") => TestOutcome::Passed,
            _ => TestOutcome::Missing,
        };
        Some(LogRecord { name: name.to_owned(), outcome, message: message.map(str::to_owned) })
    }

    /// Whether every line so far belongs to a record.
    pub(crate) fn is_whole(&self) -> bool {
        self.pending.is_empty()
    }
}

/// Takes off the ` <0.001s>` that `--report-time` adds.
fn without_time(line: &str) -> &str {
    let timed = line.strip_suffix("s>").and_then(|line| line.rsplit_once(" <"));
    timed.filter(|(_, time)| time.parse::<f64>().is_ok()).map_or(line, |(record, _)| record)
}

/// The name in a line of the log that `--list` writes.
pub(crate) fn listed_name(line: &str) -> Option<&str> {
    line.strip_prefix("test ").or_else(|| line.strip_prefix("benchmark "))
}

/// The longest ending of a line that follows a space and that `is_name` accepts.
pub(super) fn known_name(line: &str, is_name: impl Fn(&str) -> bool) -> Option<&str> {
    line.match_indices(' ').map(|(at, _)| &line[at + 1..]).find(|ending| is_name(ending))
}

/// The `FILE - ITEM (line N)` that ends a line.
pub(super) fn doctest_name(line: &str) -> Option<&str> {
    let plain = ["ok ", "ignored ", "failed "].iter().find_map(|word| line.strip_prefix(word));
    let after_message = || Some(&line[line[..line.rfind(" - ")?].rfind(' ')? + 1..]);
    plain.or_else(after_message).filter(|name| split_doctest(name).is_some())
}

/// A doctest's name without its line number, and that number.
pub(crate) fn split_doctest(name: &str) -> Option<(&str, u32)> {
    let (item, line) = name.strip_suffix(')')?.rsplit_once(" (line ")?;
    Some((item.strip_suffix(" -").unwrap_or(item), line.parse().ok()?))
}

#[cfg(test)]
mod tests {
    use super::{TestOutcome::*, *};

    fn record(name: &str, outcome: TestOutcome, message: Option<&str>) -> LogRecord {
        LogRecord { name: name.to_owned(), outcome, message: message.map(str::to_owned) }
    }

    #[test]
    fn a_record_may_span_lines_and_carry_a_time() {
        let text =
            "ignored: two\nok lines a\nok b <0.001s>\nfailed: no panic c\n 5 ns/iter (+/- 1) d";
        let mut log = Log::default();
        let read = |line| log.read(line, |line| known_name(line, |name| name.len() == 1));
        let expected = [
            record("a", Skipped, Some("two\nok lines")),
            record("b", Passed, None),
            record("c", Failed, Some("no panic")),
            record("d", Passed, None),
        ];
        assert_eq!(text.lines().filter_map(read).collect::<Vec<_>>(), expected);
        assert!(log.is_whole());
    }

    #[test]
    fn a_doctests_name_is_found_without_a_list() {
        for (line, name) in [
            ("ok my src/a.rs - A<T>::f (line 3)", Some("my src/a.rs - A<T>::f (line 3)")),
            ("failed: no panic at a.rs:4:0 src/a.rs - (line 4)", Some("src/a.rs - (line 4)")),
            ("ok something", None),
        ] {
            assert_eq!(doctest_name(line), name);
        }
    }
}
