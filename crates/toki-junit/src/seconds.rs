//! Parses a number of seconds as any locale prints it.

/// Returns the duration in microseconds, or `None` if the text is not a duration. An unreadable
/// duration is no reason to refuse a test result.
///
/// The last of `.` and `,` is the decimal mark unless it repeats, so `1,234` is just over a second.
pub(crate) fn to_micros(text: &str) -> Option<u64> {
    let seconds = text.parse::<f64>().ok().or_else(|| {
        let mark = text.chars().rfind(|c| matches!(c, '.' | ','));
        let mark = mark.filter(|&mark| text.matches(mark).count() == 1);
        let digits = text.trim().trim_end_matches('s').chars().filter_map(|c| match c {
            _ if Some(c) == mark => Some('.'),
            '.' | ',' | '\'' | '’' => None,
            _ => Some(c).filter(|c| !c.is_whitespace()),
        });
        digits.collect::<String>().parse().ok()
    })?;
    (0.0..1e9).contains(&seconds).then(|| (seconds * 1e6).round() as u64)
}

#[cfg(test)]
mod tests {
    use super::to_micros;

    #[test]
    fn every_locales_spelling_gives_the_same_duration() {
        for text in
            ["2503.1", "2503,1", "2,503.1", "2.503,1", "2\u{a0}503,1", " 2503.1s", "2.5031e3"]
        {
            assert_eq!(to_micros(text), Some(2_503_100_000), "{text}");
        }
        assert_eq!(to_micros("0,013"), Some(13_000));
        assert_eq!(to_micros("1,000,000"), Some(1_000_000_000_000));
    }

    #[test]
    fn other_text_is_not_a_duration() {
        for text in ["", "-3", "NaN", "inf", "soon", "1e300", "5ms"] {
            assert_eq!(to_micros(text), None, "{text}");
        }
    }
}
