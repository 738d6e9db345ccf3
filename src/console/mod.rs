//! What Toki itself prints. Text from users, tests and workers is never more than text here.

pub(crate) mod history;
mod progress;
mod stdout;
mod summary;
mod table;

use std::{fmt::Display, io::Write, time::SystemTime};

use anstyle::{AnsiColor, Style};
use serde::Serialize;
use toki_model::{Problem, Timestamp};
use toki_wire::ErrorDocument;

pub(crate) use self::{
    stdout::{lost_output, print},
    summary::{details, outcome},
    table::table,
};

const BAD: Style = AnsiColor::Red.on_default().bold();
const DOUBTFUL: Style = AnsiColor::Yellow.on_default().bold();
const GOOD: Style = AnsiColor::Green.on_default().bold();
const OURS: Style = AnsiColor::Cyan.on_default().bold();

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Console {
    pub(crate) json: bool,
    pub(crate) quiet: bool,
}

impl Console {
    /// Whether Toki's own lines are wanted.
    pub(crate) fn is_chatty(self) -> bool {
        !self.json && !self.quiet
    }

    /// What a command was asked for: `document` under `--json`, and otherwise `text`.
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

    /// As [`Console::report`], for a command whose text is only a remark on what it did.
    pub(crate) fn done(self, document: &impl Serialize, remark: impl Display) {
        self.report(document, String::new);
        self.note(remark);
    }

    pub(crate) fn note(self, text: impl Display) {
        self.line(format_args!("{}", plain(&text.to_string())));
    }

    pub(crate) fn warn(self, text: impl Display) {
        self.line(format_args!("{DOUBTFUL}warning:{DOUBTFUL:#} {}", plain(&text.to_string())));
    }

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
        _ = writeln!(anstream::stderr(), "{text}{OURS}hint:{OURS:#} {}", plain(&problem.hint));
    }

    fn line(self, styled: std::fmt::Arguments<'_>) {
        if self.is_chatty() {
            _ = anstream::stderr().write_all(format!("{OURS}toki:{OURS:#} {styled}\n").as_bytes());
        }
    }
}

pub(crate) fn no_color() -> bool {
    std::env::var_os(crate::variables::NO_COLOR).is_some_and(|value| !value.is_empty())
}

/// Spells out whatever could move the cursor, start a line or reorder what is shown.
pub(crate) fn plain(text: &str) -> String {
    let is_unsafe =
        |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.chars()
        .map(|c| if is_unsafe(c) { c.escape_default().to_string() } else { c.to_string() })
        .collect()
}

pub(crate) fn plain_lines(text: &str) -> String {
    text.lines().map(plain).collect::<Vec<_>>().join("\n")
}

/// `1 file`, `2 files`.
pub(crate) fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// How long ago it was, in its largest unit.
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
    fn users_text_cannot_steer_the_terminal() {
        assert_eq!(super::plain("a\x1b[2J\r\nb\u{202e}é"), r"a\u{1b}[2J\r\nb\u{202e}é");
    }
}
