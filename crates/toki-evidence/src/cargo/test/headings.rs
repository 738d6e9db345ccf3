//! Holds back the lines with which Cargo names a suite, until a tag says what became of the suite.

use std::mem;

use crate::output::plain;

/// How those lines start. With `--verbose`, doctests have both.
const STARTS: [&str; 2] = ["     Running ", "   Doc-tests "];

/// A filter of Cargo's stderr.
#[derive(Default)]
pub(super) struct Headings {
    /// The latest lines, if each is a heading. The last may be unfinished, and turn out to be none.
    held: Vec<u8>,
    /// Where in `held` the current line starts, once it has.
    line_start: Option<usize>,
    is_in_other_line: bool,
}

impl Headings {
    /// Takes stderr, and passes on all but headings that nothing has followed yet.
    pub(super) fn push(&mut self, bytes: &[u8], pass: &mut impl FnMut(&[u8])) {
        // A progress bar ends with a carriage return.
        let is_end = |byte: &u8| matches!(byte, b'\n' | b'\r');
        for piece in bytes.split_inclusive(is_end) {
            let is_whole = piece.last().is_some_and(is_end);
            let start = *self.line_start.get_or_insert(self.held.len());
            self.held.extend(piece);
            self.is_in_other_line = self.is_in_other_line || {
                let line = plain(&self.held[start..]);
                !STARTS.iter().any(|it| line.starts_with(it) || !is_whole && it.starts_with(&line))
            };
            if self.is_in_other_line {
                pass(&mem::take(&mut self.held));
                self.line_start = None;
            }
            if is_whole {
                (self.line_start, self.is_in_other_line) = (None, false);
            }
        }
    }

    /// Returns what is held back.
    pub(super) fn take(&mut self) -> Vec<u8> {
        mem::take(self).held
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_headings_at_the_end_are_held_however_the_stream_is_cut() {
        let before = "     Running `rustc`\n    Building [=> ]\r\x1b[K    Finished\n    Building\r";
        let headings = "\x1b[K\x1b[1m\x1b[92m   Doc-tests\x1b[0m p\n     Running `rustdoc`\n";
        let stream = [before, headings].concat();
        for size in 1..stream.len() {
            let (mut filter, mut passed) = (Headings::default(), Vec::new());
            for chunk in stream.as_bytes().chunks(size) {
                filter.push(chunk, &mut |bytes| passed.extend_from_slice(bytes));
            }
            assert_eq!((&*passed, &*filter.take()), (before.as_bytes(), headings.as_bytes()));
        }
    }
}
