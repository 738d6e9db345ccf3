//! Shortens text. Each part that is removed becomes the marker `[… N bytes …]`.

use std::ops::Range;

const MARKER_START: &str = "[… ";
const MARKER_END: &str = " bytes …]";
/// The starts of the two values that `assert_eq!` and `assert_ne!` print.
const LEFT: &str = "\n  left: ";
const RIGHT: &str = "\n right: ";
/// How many bytes of each part of a panic are kept for one byte of the text around it.
const PANIC_WEIGHT: usize = 16;

/// Shortens `text` to about `limit` bytes by replacing its middle with the number of bytes removed.
pub fn abridge(text: &str, limit: usize) -> String {
    if text.len() <= limit {
        return text.to_owned();
    }
    let head = text.floor_char_boundary(limit / 2);
    let tail = text.ceil_char_boundary(text.len() - limit / 2);
    [&text[..head], &marker(tail - head), &text[tail..]].concat()
}

/// Shortens what a test or a build printed to at most `limit` bytes, or about 100 if that is more.
///
/// It keeps the start, the end and, before those, the panic: its place, its message, and both
/// values of an assertion, including where they first differ. The result can be shortened again,
/// and its markers still count the bytes of the original.
pub fn abridge_output(text: &str, limit: usize) -> String {
    if text.len() <= limit {
        return text.to_owned();
    }
    let (panic, markers) = (Panic::find(text), markers(text).collect::<Vec<_>>());
    let shortened = |width: usize| {
        let mut kept = vec![0..width, text.len() - width..text.len()];
        kept.extend(panic.iter().flat_map(|panic| panic.ranges(width)));
        keep_only(text, kept, &markers)
    };
    shortened(largest_fitting(limit, |width| shortened(width).len() <= limit))
}

/// Returns whether part of `text` was replaced by a marker.
pub fn is_abridged(text: &str) -> bool {
    markers(text).next().is_some()
}

/// Returns the largest number up to `most` that `fits`, by bisection; 0 if it finds none.
pub fn largest_fitting(most: usize, fits: impl Fn(usize) -> bool) -> usize {
    if fits(most) {
        return most;
    }
    let (mut low, mut high) = (0, most);
    while high - low > 1 {
        let middle = low.midpoint(high);
        *(if fits(middle) { &mut low } else { &mut high }) = middle;
    }
    low
}

fn marker(bytes: usize) -> String {
    format!("{MARKER_START}{bytes}{MARKER_END}")
}

/// Returns where each marker in `text` is, and how many bytes it stands for.
fn markers(text: &str) -> impl Iterator<Item = (Range<usize>, usize)> {
    text.match_indices(MARKER_START).filter_map(|(start, _)| {
        let rest = &text[start + MARKER_START.len()..];
        let (digits, rest) = rest.split_at(rest.bytes().take_while(u8::is_ascii_digit).count());
        let end = text.len() - rest.strip_prefix(MARKER_END)?.len();
        Some((start..end, digits.parse().ok()?))
    })
}

/// Replaces all of `text` outside the `kept` ranges, one of which reaches its end. An earlier marker
/// is never split: it joins the gap that touches it.
fn keep_only(text: &str, mut kept: Vec<Range<usize>>, markers: &[(Range<usize>, usize)]) -> String {
    // Each gap has the number of bytes that its earlier markers stand for, beyond their own.
    let hidden = |(range, bytes): &(Range<usize>, usize)| bytes.saturating_sub(range.len());
    let mut gaps: Vec<_> = markers.iter().map(|it| (it.0.clone(), hidden(it))).collect();
    kept.sort_by_key(|range| range.start);
    let mut end = 0;
    for range in kept {
        if range.start > end {
            gaps.push((text.floor_char_boundary(end)..text.ceil_char_boundary(range.start), 0));
        }
        end = end.max(range.end);
    }
    gaps.sort_by_key(|(gap, _)| gap.start);
    gaps.dedup_by(|(next, more), (gap, hidden)| {
        let touches = next.start <= gap.end;
        if touches {
            (gap.end, *hidden) = (gap.end.max(next.end), hidden.saturating_add(*more));
        }
        touches
    });

    let (mut shortened, mut copied) = (String::new(), 0);
    for (gap, hidden) in gaps {
        let marker = marker(gap.len().saturating_add(hidden));
        if marker.len() < gap.len() {
            shortened.extend([&text[copied..gap.start], &marker]);
            copied = gap.end;
        }
    }
    shortened + &text[copied..]
}

/// Where the parts of a Rust panic are in a text.
struct Panic {
    /// From `thread 'NAME' panicked at` to the values, or to the end of the text if there are none.
    message: Range<usize>,
    /// The two values of an assertion, each with its label, and the length of their common start.
    values: Option<([Range<usize>; 2], usize)>,
}

impl Panic {
    /// Finds the last failed comparison or, if there is none, the last panic.
    fn find(text: &str) -> Option<Self> {
        let start_of_last = |text: &str| {
            let at = text.rfind(" panicked at ")?;
            Some(text[..at].rfind('\n').unwrap_or(0))
        };
        let labels = text.rfind(RIGHT).and_then(|right| Some((text[..right].rfind(LEFT)?, right)));
        let Some((left, right)) = labels else {
            return Some(Self { message: start_of_last(text)?..text.len(), values: None });
        };
        // Nothing marks the end of a value, so the right one is taken to have as many lines.
        let lines = text[left..right].matches('\n').count();
        let end =
            text[right..].match_indices('\n').nth(lines).map_or(text.len(), |it| right + it.0 + 1);
        let [first, second] = [&text[left + LEFT.len()..right], &text[right + RIGHT.len()..end]];
        let common = first.bytes().zip(second.bytes()).take_while(|(a, b)| a == b).count();
        Some(Self {
            message: start_of_last(&text[..left]).unwrap_or(left)..left,
            values: Some(([left..right, right..end], LEFT.len() + common)),
        })
    }

    /// Returns the ranges to keep when `width` bytes are kept at each end of the text.
    fn ranges(&self, width: usize) -> Vec<Range<usize>> {
        let (Range { start, end }, share) = (self.message.clone(), width * PANIC_WEIGHT);
        let mut ranges = Vec::new();
        ranges.push(start.saturating_sub(width)..end.min(start + share));
        if let Some((values, common)) = &self.values {
            for &Range { start, end } in values {
                let difference = start + common;
                ranges.push(start..end.min(start + LEFT.len() + share / 2));
                let around = difference.saturating_sub(share / 4).max(start);
                ranges.push(around..end.min(difference + share / 4));
            }
        }
        ranges.retain(|range| !range.is_empty());
        ranges
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*};

    use super::*;

    const PANIC: &str =
        "thread 't' (7) panicked at src/lib.rs:3:5:\nassertion `left == right` failed";

    /// Returns the length of the text that `abridged` was made from.
    fn original_length(abridged: &str) -> usize {
        markers(abridged).fold(abridged.len(), |sum, (range, bytes)| sum + bytes - range.len())
    }

    #[test]
    fn an_assertion_stays_whole_while_the_output_around_it_is_cut() {
        let (noise, value) = ("noise\n".repeat(5000), "v".repeat(600));
        let assertion = format!("\n{PANIC}{LEFT}1{value}{RIGHT}2{value}\n");
        let short = abridge_output(&format!("first\n{noise}{assertion}{noise}last"), 2000);
        assert!(short.contains(&assertion), "{short}");
        assert!(short.starts_with("first\n") && short.ends_with("\nlast"), "{short}");
    }

    #[test]
    fn long_values_keep_their_first_difference_however_often_they_are_cut() {
        let same = "é, ".repeat(5000);
        let mut text = format!("{PANIC}{LEFT}[{same}apple{same}]{RIGHT}[{same}pear{same}]");
        for limit in [20_000, 2000, 500] {
            text = abridge_output(&text, limit);
            for part in [PANIC, "  left: [é", "é, appleé", " right: [é", "é, pearé"] {
                assert!(text.contains(part), "{part} is not in {text}");
            }
        }
    }

    #[test]
    fn a_panic_in_the_middle_is_kept() {
        let noise = "noise\n".repeat(5000);
        let panic = "\nthread 'main' panicked at build.rs:1:13:\nno schema\n";
        assert!(abridge_output(&format!("{noise}{panic}{noise}"), 300).contains(panic));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn output_fits_keeps_both_labels_and_counts_every_byte(
            parts in vec(("é|x|\n|🦀|\\[… |\n  left: |\n right: | panicked at ", 1..200_usize), 0..8),
            limits in vec(0..1500_usize, 1..4),
        ) {
            let text: String = parts.iter().map(|(part, times)| part.repeat(*times)).collect();
            let has_values = |text: &str| text.rfind(RIGHT).is_some_and(|at| text[..at].contains(LEFT));
            let mut short = text.clone();
            for limit in limits {
                short = abridge_output(&short, limit);
                prop_assert!(short.len() <= limit.max(100), "{short}");
                prop_assert_eq!(original_length(&short), text.len());
                prop_assert_eq!(is_abridged(&short), short != text);
                prop_assert_eq!(has_values(&short), has_values(&text));
            }
        }
    }
}
