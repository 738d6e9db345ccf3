//! Picks out the lines of a stream that have a prefix, and passes on all others without delay.

use std::mem;

use super::plain;

/// A splitter of a stream into the lines that have a prefix, and the rest.
pub(crate) struct LineMatcher {
    /// How a matching line begins, colours aside.
    prefix: &'static str,
    held: Vec<u8>,
    /// The current line began otherwise.
    is_other: bool,
}

/// A part of a stream.
pub(crate) enum Line<'a> {
    /// Some or all of a line without the prefix.
    Other(&'a [u8]),
    /// A whole line, with its end.
    Matching(&'a [u8]),
}

impl LineMatcher {
    pub(crate) fn new(prefix: &'static str) -> Self {
        Self { prefix, held: Vec::new(), is_other: false }
    }

    pub(crate) fn push(&mut self, bytes: &[u8], mut take: impl FnMut(Line<'_>)) {
        for part in bytes.split_inclusive(|byte| *byte == b'\n') {
            let ends = part.ends_with(b"\n");
            if self.is_other {
                take(Line::Other(part));
            } else {
                self.held.extend(part);
                // Enough for the prefix and its colours.
                let start = plain(&self.held[..self.held.len().min(64)]);
                if start.starts_with(self.prefix) {
                    if ends {
                        take(Line::Matching(&self.release()));
                    }
                } else if ends || !self.prefix.starts_with(&start) {
                    take(Line::Other(&self.release()));
                    self.is_other = true;
                }
            }
            self.is_other &= !ends;
        }
    }

    /// What was held back, for when the matcher is no longer needed.
    pub(crate) fn release(&mut self) -> Vec<u8> {
        mem::take(&mut self.held)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn only_whole_lines_with_the_prefix_match(chunks in prop::collection::vec("[ab\n]{0,5}", 0..8)) {
            let (mut matcher, mut passed) = (LineMatcher::new("ab"), Vec::new());
            for chunk in &chunks {
                matcher.push(chunk.as_bytes(), |line| if let Line::Other(bytes) = line {
                    passed.extend_from_slice(bytes);
                });
            }
            passed.extend(matcher.release());
            let whole = chunks.concat();
            let kept = whole.split_inclusive('\n').filter(|line| !(line.starts_with("ab") && line.ends_with('\n')));
            prop_assert_eq!(passed, kept.collect::<String>().into_bytes());
        }
    }
}
