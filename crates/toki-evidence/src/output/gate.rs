//! Stops the lines of a stream that begin in a certain way, and lets all others flow.

use std::mem;

use super::plain;

pub(crate) struct Gate {
    /// How a line to stop begins, colours aside.
    opening: &'static str,
    held: Vec<u8>,
    /// The current line began otherwise.
    flowing: bool,
}

pub(crate) enum Passage<'a> {
    Flowing(&'a [u8]),
    /// A whole line, with its end.
    Stopped(&'a [u8]),
}

impl Gate {
    pub(crate) fn new(opening: &'static str) -> Self {
        Self { opening, held: Vec::new(), flowing: false }
    }

    pub(crate) fn push(&mut self, bytes: &[u8], mut take: impl FnMut(Passage<'_>)) {
        for part in bytes.split_inclusive(|byte| *byte == b'\n') {
            let ends = part.ends_with(b"\n");
            if self.flowing {
                take(Passage::Flowing(part));
            } else {
                self.held.extend(part);
                // Enough for the opening and its colours.
                let start = plain(&self.held[..self.held.len().min(64)]);
                if start.starts_with(self.opening) {
                    if ends {
                        take(Passage::Stopped(&self.release()));
                    }
                } else if ends || !self.opening.starts_with(&start) {
                    take(Passage::Flowing(&self.release()));
                    self.flowing = true;
                }
            }
            self.flowing &= !ends;
        }
    }

    /// What was held back, for when the gate is no longer needed.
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
        fn only_whole_lines_with_the_opening_are_stopped(chunks in prop::collection::vec("[ab\n]{0,5}", 0..8)) {
            let (mut gate, mut flowed) = (Gate::new("ab"), Vec::new());
            for chunk in &chunks {
                gate.push(chunk.as_bytes(), |passage| if let Passage::Flowing(bytes) = passage {
                    flowed.extend_from_slice(bytes);
                });
            }
            flowed.extend(gate.release());
            let whole = chunks.concat();
            let kept = whole.split_inclusive('\n').filter(|line| !(line.starts_with("ab") && line.ends_with('\n')));
            prop_assert_eq!(flowed, kept.collect::<String>().into_bytes());
        }
    }
}
