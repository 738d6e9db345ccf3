//! Numbers, times and names, as people read them.

use std::{
    fmt::Display,
    time::{SystemTime, UNIX_EPOCH},
};

use maud::{Markup, html};
use toki_model::{ObjectId, RequestId, SourceId, TestId, Timestamp};

/// Whether it could hide or reorder the text around it.
pub(crate) fn is_deceptive(character: char) -> bool {
    character.is_control() || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// A user's text on one line, with all that is deceptive spelt out.
pub(crate) fn plain(text: impl Display) -> String {
    let spell =
        |it: char| if is_deceptive(it) { it.escape_default().collect() } else { String::from(it) };
    text.to_string().chars().map(spell).collect()
}

/// `12,345`.
pub(crate) fn number(whole: impl Display) -> String {
    let mut digits = whole.to_string();
    for at in (1..digits.len().saturating_sub(2)).rev().step_by(3) {
        digits.insert(at, ',');
    }
    digits
}

/// `1 line`, `2,000 lines`.
pub(crate) fn count(whole: impl Display, noun: &str) -> String {
    let number = number(whole);
    format!("{number} {noun}{}", if number == "1" { "" } else { "s" })
}

pub(crate) fn size(bytes: u64) -> String {
    bytesize::ByteSize(bytes).to_string()
}

pub(crate) fn micros(us: u64) -> String {
    let seconds = us / 1_000_000;
    match us {
        ..1_000 => format!("{us} µs"),
        1_000..9_950 => format!("{:.1} ms", us as f64 / 1e3),
        9_950..999_500 => format!("{:.0} ms", us as f64 / 1e3),
        999_500..9_995_000 => format!("{:.2} s", us as f64 / 1e6),
        9_995_000..60_000_000 => format!("{:.1} s", us as f64 / 1e6),
        60_000_000..3_600_000_000 => format!("{} min {} s", seconds / 60, seconds % 60),
        _ => format!("{} h {} min", seconds / 3600, seconds / 60 % 60),
    }
}

pub(crate) fn millis(ms: u64) -> String {
    if ms < 1000 { format!("{ms} ms") } else { micros(ms.saturating_mul(1000)) }
}

pub(crate) fn percent(share: f64) -> String {
    let percent = share * 100.0;
    format!("{percent:.*}%", usize::from((0.05..9.95).contains(&percent)))
}

pub(crate) fn now() -> Timestamp {
    SystemTime::now().into()
}

/// `5 min ago`.
pub(crate) fn ago(then: Timestamp) -> String {
    match now().since(then).as_secs() {
        ..60 => "just now".to_owned(),
        seconds @ 60..3600 => format!("{} min ago", seconds / 60),
        seconds @ 3600..86_400 => format!("{} h ago", seconds / 3600),
        seconds => format!("{} ago", count(seconds / 86_400, "day")),
    }
}

/// As [`ago`], with the instant for whoever points at it.
pub(crate) fn time(then: Timestamp) -> Markup {
    const YEAR_10000: Timestamp = Timestamp(253_402_300_799_000);
    let instant = UNIX_EPOCH + then.min(YEAR_10000).since(Timestamp(0));
    html! { time datetime=(humantime::format_rfc3339_seconds(instant)) { (ago(then)) } }
}

/// Enough of an id for every command to take it.
pub(crate) fn short(id: &RequestId) -> &str {
    &id.as_str()[..RequestId::PREFIX.len() + 8]
}

/// A commit, or else the source's own digest.
pub(crate) fn revision(
    commit: Option<&ObjectId>,
    source: Option<SourceId>,
    uncommitted: bool,
) -> Markup {
    html! {
        @match (commit, source) {
            (Some(commit), _) => {
                code title=(commit) { (format!("{commit:.10}")) }
                @if uncommitted { span.quiet { " + edits" } }
            }
            (None, Some(source)) => code title=(source) { (source.digest.short()) },
            (None, None) => span.quiet { "unknown" },
        }
    }
}

/// A test's name above its suite's.
pub(crate) fn test(TestId { suite, name }: &TestId, href: &str) -> Markup {
    html! {
        a.name data-row href=(href) { (plain(name)) }
        span.below { (plain(suite)) }
    }
}

/// Toki's own prose, in which backticks mark code.
pub(crate) fn prose(text: &str) -> Markup {
    html! {
        @for (at, part) in text.split('`').enumerate() {
            @if at % 2 == 1 { code { (part) } } @else { (part) }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_round_into_the_right_unit() {
        assert_eq!([0, 999, 1000, 1_234_567].map(number), ["0", "999", "1,000", "1,234,567"]);
        assert_eq!(
            [999, 9_960, 999_600, 61_000_000, 7_260_000_000].map(micros),
            ["999 µs", "10 ms", "1.00 s", "1 min 1 s", "2 h 1 min"]
        );
    }
}
