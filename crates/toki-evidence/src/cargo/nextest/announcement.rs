//! Finds how many tests nextest selected. It says so once, before any test can print.

use crate::output::{Finder, Piece, plain};

/// Bytes within which the sentence ends, colours included.
const LONGEST: usize = 400;

/// `Starting 3 tests across 1 binary (1 test and 2 binaries skipped)`
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Announced {
    pub(super) tests: usize,
    /// Those that are ignored, and those that a filter left out.
    pub(super) skipped: usize,
}

/// It cannot read by line: under a progress bar, nextest pads lines in place of ending them.
pub(super) struct Listener {
    verb: Finder,
    /// The byte before the verb, which tells it from source code that a warning quotes.
    previous: u8,
    sentence: Option<Vec<u8>>,
}

impl Listener {
    pub(super) fn new() -> Self {
        Self { verb: Finder::new("    Starting"), previous: b'\n', sentence: None }
    }

    /// Takes stderr, and gives the announcement once all of it has come.
    pub(super) fn hear(&mut self, bytes: &[u8]) -> Option<Announced> {
        let mut announced = None;
        self.verb.push(bytes, |piece| match piece {
            // After a line's end or padding, or after a colour.
            Piece::Needle(_) if b"\n\r m".contains(&self.previous) => {
                self.sentence = Some(Vec::new())
            }
            Piece::Needle(_) => {}
            Piece::Other(bytes) => {
                self.previous = bytes.last().copied().unwrap_or(self.previous);
                let Some(sentence) = &mut self.sentence else { return };
                sentence.extend(&bytes[..bytes.len().min(LONGEST - sentence.len())]);
                let text = plain(sentence);
                if let Some(end) = text.find("  ").into_iter().chain(text.find(['\r', '\n'])).min()
                {
                    announced = announced.or(parse(text[..end].trim_start()));
                    self.sentence = None;
                }
            }
        });
        announced
    }
}

fn parse(sentence: &str) -> Option<Announced> {
    let count = |text: &str| {
        let (number, noun) = text.split_once(' ')?;
        number.parse().ok().filter(|_| noun.starts_with("test"))
    };
    let (tests, rest) = sentence.split_once(" across ")?;
    let skipped = rest.split_once('(').and_then(|(_, skipped)| count(skipped));
    Some(Announced { tests: count(tests)?, skipped: skipped.unwrap_or(0) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_counts_tests_and_not_binaries_however_the_stream_is_cut() {
        for (stderr, tests, skipped) in [
            (
                "\"    Starting 9 tests across 9 binaries\n    Starting 1 test across 1 binary\n",
                1,
                0,
            ),
            ("    Starting 0 tests across 0 binaries (4 binaries skipped)\n", 0, 0),
            (
                "\x1b[1m    Starting\x1b[0m 3 tests across 1 binary (2 tests skipped)      Running",
                3,
                2,
            ),
        ] {
            for size in 1..stderr.len() {
                let mut listener = Listener::new();
                let heard = stderr.as_bytes().chunks(size).find_map(|chunk| listener.hear(chunk));
                assert_eq!(heard, Some(Announced { tests, skipped }));
            }
        }
    }
}
