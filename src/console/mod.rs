//! Prints Toki's own messages and reports. Control characters in text from users, tests and workers
//! are escaped, so that it cannot drive the terminal.

pub(crate) mod experiments;
mod failures;
mod faults;
pub(crate) mod history;
mod markdown;
mod progress;
mod stdout;
mod summary;
mod table;

use std::{fmt::Display, io::Write, time::SystemTime};

use anstyle::{AnsiColor, Style};
use serde::Serialize;
use toki_model::{Code, FaultKind, Problem, Timestamp, status};
use toki_wire::ErrorDocument;

pub(crate) use self::{
    failures::{failure_report, not_run_lines},
    faults::worker_faults,
    markdown::markdown,
    progress::{BlockerNotes, describe_blocker},
    stdout::{lost_output, print},
    summary::{details, outcome, workers},
    table::table,
};

const BAD: Style = AnsiColor::Red.on_default().bold();
const WARNING: Style = AnsiColor::Yellow.on_default().bold();
const GOOD: Style = AnsiColor::Green.on_default().bold();
const LABEL: Style = AnsiColor::Cyan.on_default().bold();

/// The output mode that the command line chose, with methods that print accordingly.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Console {
    /// `--json`: print one JSON document on stdout, and nothing else.
    pub(crate) json: bool,
    /// `--quiet`: print no notes or warnings.
    pub(crate) quiet: bool,
}

impl Console {
    /// Whether notes, warnings and progress bars are printed.
    pub(crate) fn is_chatty(self) -> bool {
        !self.json && !self.quiet
    }

    /// Prints a command's result on stdout: `document` under `--json`, and otherwise `text`.
    pub(crate) fn report(self, document: &impl Serialize, text: impl FnOnce() -> String) {
        let text = if self.json {
            serde_json::to_string(document).expect("documents have only string keys")
        } else {
            text()
        };
        if !text.is_empty() {
            print(format!("{text}\n").as_bytes());
        }
    }

    /// Prints `document` under `--json`, and otherwise `note` as a note. For commands that act
    /// and have no result to show.
    pub(crate) fn done(self, document: &impl Serialize, note: impl Display) {
        self.report(document, String::new);
        self.note(note);
    }

    /// Prints a line of information on stderr, unless the mode is JSON or quiet.
    pub(crate) fn note(self, text: impl Display) {
        self.line(format_args!("{}", plain(&text.to_string())));
    }

    /// Prints a warning on stderr, unless the mode is JSON or quiet.
    pub(crate) fn warn(self, text: impl Display) {
        self.line(format_args!("{WARNING}warning:{WARNING:#} {}", plain(&text.to_string())));
    }

    /// Prints an error: as the document under `--json`, and otherwise on stderr with its hint.
    pub(crate) fn error(self, problem: &Problem) {
        if self.json {
            return self.report(&ErrorDocument::from(problem.clone()), String::new);
        }
        let mut lines = problem.message.lines().map(plain);
        let mut text = format!(
            "{BAD}error:{BAD:#} {} ({})\n",
            lines.next().unwrap_or_default(),
            plain(problem.code.as_str())
        );
        text.extend(lines.map(|line| format!("  {line}\n")));
        _ = writeln!(anstream::stderr(), "{text}{LABEL}hint:{LABEL:#} {}", plain(&problem.hint));
    }

    /// Prints `toki:` and text that the caller has already escaped, unless the mode is JSON or
    /// quiet.
    fn line(self, styled: std::fmt::Arguments<'_>) {
        if self.is_chatty() {
            _ = anstream::stderr()
                .write_all(format!("{LABEL}toki:{LABEL:#} {styled}\n").as_bytes());
        }
    }
}

/// Returns the status with which Toki exits after an error with this code.
pub(crate) fn error_status(code: &Code) -> i32 {
    if code.fault() == FaultKind::CommandLine { status::USAGE } else { status::UNABLE }
}

/// Whether `NO_COLOR` is set and not empty.
pub(crate) fn no_color() -> bool {
    std::env::var_os(crate::variables::NO_COLOR).is_some_and(|value| !value.is_empty())
}

/// Escapes every character that could move the cursor, start a line or reorder the text shown.
pub(crate) fn plain(text: &str) -> String {
    let is_unsafe =
        |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.chars()
        .map(|c| if is_unsafe(c) { c.escape_default().to_string() } else { c.to_string() })
        .collect()
}

/// Escapes text as [`plain`] does, but keeps its line breaks.
pub(crate) fn plain_lines(text: &str) -> String {
    text.lines().map(plain).collect::<Vec<_>>().join("\n")
}

/// Returns a number with its noun: `1 file`, `2 files`.
pub(crate) fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Returns the time since `then` in its largest unit, such as `3h`.
pub(crate) fn age(then: Timestamp) -> String {
    match Timestamp::from(SystemTime::now()).since(then).as_secs() {
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..3600 => format!("{}m", seconds / 60),
        seconds @ ..86_400 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn control_characters_are_escaped() {
        assert_eq!(super::plain("a\x1b[2J\r\nb\u{202e}é"), r"a\u{1b}[2J\r\nb\u{202e}é");
    }
}
