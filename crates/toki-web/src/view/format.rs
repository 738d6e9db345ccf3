//! Formats numbers, times and names for display.

use std::{
    fmt::Display,
    time::{SystemTime, UNIX_EPOCH},
};

use maud::{Markup, html};
use toki_model::{ObjectId, RequestId, SourceId, TestId, Timestamp};
use toki_wire::ListedRequest;

use super::url;

/// Returns whether a character could hide or reorder the text around it.
pub(crate) fn is_control_or_bidi(character: char) -> bool {
    character.is_control() || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Returns a user's text on one line, with control and direction characters as escape sequences.
pub(crate) fn printable(text: impl Display) -> String {
    let escape = |it: char| {
        if is_control_or_bidi(it) { it.escape_default().collect() } else { String::from(it) }
    };
    text.to_string().chars().map(escape).collect()
}

/// Renders a message that may have several lines, for an element of the class `sentence`.
pub(crate) fn paragraph(text: &str) -> Markup {
    message(&text.lines().map(printable).collect::<Vec<_>>().join("\n"))
}

/// Formats a whole number with thousands separators: `12,345`.
pub(crate) fn number(whole: impl Display) -> String {
    let mut digits = whole.to_string();
    for at in (1..digits.len().saturating_sub(2)).rev().step_by(3) {
        digits.insert(at, ',');
    }
    digits
}

/// Formats a number with its noun: `1 line`, `2,000 lines`.
pub(crate) fn count(whole: impl Display, noun: &str) -> String {
    let number = number(whole);
    format!("{number} {noun}{}", if number == "1" { "" } else { "s" })
}

pub(crate) fn size(bytes: u64) -> String {
    bytesize::ByteSize(bytes).to_string()
}

/// Formats a duration in microseconds, in the unit that suits it.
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

/// Formats a duration in milliseconds, in the unit that suits it.
pub(crate) fn millis(ms: u64) -> String {
    if ms < 1000 { format!("{ms} ms") } else { micros(ms.saturating_mul(1000)) }
}

/// Formats a fraction of 1 as a percentage, with one decimal below 10%.
pub(crate) fn percent(share: f64) -> String {
    let percent = share * 100.0;
    format!("{percent:.*}%", usize::from((0.05..9.95).contains(&percent)))
}

pub(crate) fn now() -> Timestamp {
    SystemTime::now().into()
}

/// Formats a past time relative to now: `5 min ago`.
pub(crate) fn ago(then: Timestamp) -> String {
    match now().since(then).as_secs() {
        ..60 => "just now".to_owned(),
        seconds @ 60..3600 => format!("{} min ago", seconds / 60),
        seconds @ 3600..86_400 => format!("{} h ago", seconds / 3600),
        seconds => format!("{} ago", count(seconds / 86_400, "day")),
    }
}

/// Like [`ago`], as a `<time>` element that shows the exact time on hover.
pub(crate) fn time(then: Timestamp) -> Markup {
    const YEAR_10000: Timestamp = Timestamp(253_402_300_799_000);
    let instant = UNIX_EPOCH + then.min(YEAR_10000).since(Timestamp(0));
    html! { time datetime=(humantime::format_rfc3339_seconds(instant)) { (ago(then)) } }
}

/// Returns a prefix of a request's id that is long enough to give to any command.
pub(crate) fn short(id: &RequestId) -> &str {
    &id.as_str()[..RequestId::PREFIX.len() + 8]
}

/// Renders a link to a request, named by its short id.
pub(crate) fn request(id: &RequestId) -> Markup {
    html! { a href=(url::request(id)) { code { (short(id)) } } }
}

/// Renders a request's branch, if it has one, as a link to that branch's requests.
pub(crate) fn branch(request: &ListedRequest) -> Markup {
    html! {
        @if let Some(branch) = &request.branch {
            a.branch href=(url::with_query("/", &[("branch", branch)])) { (printable(branch)) }
        }
    }
}

/// Renders a request's commit, if it has one, as a link to that commit's requests.
pub(crate) fn commit(request: &ListedRequest) -> Markup {
    html! {
        @if let Some(commit) = &request.commit {
            a.commit href=(url::with_query("/", &[("text", commit)])) {
                (revision(Some(commit), None, request.uncommitted))
            }
        }
    }
}

/// Renders a short commit id, or the source's digest if there is no commit.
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

/// Renders a test's name as a link, with its suite below.
pub(crate) fn test(TestId { suite, name }: &TestId, href: &str) -> Markup {
    html! {
        a.name data-row href=(href) { (printable(name)) }
        span.below { (printable(suite)) }
    }
}

/// Renders one of Toki's own messages, in which backticks enclose code.
pub(crate) fn message(text: &str) -> Markup {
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
