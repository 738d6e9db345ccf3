//! Finds fixed bytes in a stream, and holds back only what may be their beginning.

use std::mem;

use memchr::memmem;

/// A search for one byte string in a stream.
pub(crate) struct Finder {
    needle: Vec<u8>,
    held: Vec<u8>,
}

/// A part of a stream.
pub(crate) enum Piece<'a> {
    Other(&'a [u8]),
    Needle(&'a [u8]),
}

impl Finder {
    /// An empty needle is never found.
    pub(crate) fn new(needle: impl Into<Vec<u8>>) -> Self {
        Self { needle: needle.into(), held: Vec::new() }
    }

    pub(crate) fn push(&mut self, bytes: &[u8], mut take: impl FnMut(Piece<'_>)) {
        if self.needle.is_empty() {
            return take(Piece::Other(bytes));
        }
        self.held.extend(bytes);
        let mut rest = &self.held[..];
        while let Some(at) = memmem::find(rest, &self.needle) {
            take(Piece::Other(&rest[..at]));
            take(Piece::Needle(&self.needle));
            rest = &rest[at + self.needle.len()..];
        }
        let begun = (1..self.needle.len()).rfind(|length| rest.ends_with(&self.needle[..*length]));
        let begun = begun.unwrap_or(0);
        take(Piece::Other(&rest[..rest.len() - begun]));
        self.held.drain(..self.held.len() - begun);
    }

    /// Passes on everything but the needle.
    pub(crate) fn strip(&mut self, bytes: &[u8], mut pass: impl FnMut(&[u8])) {
        self.push(bytes, |piece| {
            if let Piece::Other(bytes) = piece {
                pass(bytes);
            }
        });
    }

    /// What was held back, for when the stream has ended.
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
        fn stripping_in_chunks_is_stripping_the_whole(
            needle in "[ab]{1,4}",
            chunks in prop::collection::vec("[abc]{0,5}", 0..8),
        ) {
            let (mut finder, mut passed) = (Finder::new(needle.clone()), Vec::new());
            for chunk in &chunks {
                finder.strip(chunk.as_bytes(), |bytes| passed.extend_from_slice(bytes));
            }
            let held = finder.release();
            prop_assert!(needle.as_bytes().starts_with(&held));
            prop_assert_eq!([passed, held].concat(), chunks.concat().replace(&needle, "").into_bytes());
        }
    }
}
