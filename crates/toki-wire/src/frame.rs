//! The framing that logs and event streams share: a tag, a little-endian `u32` length, and bytes.

const HEADER: usize = 5;

/// Appends one frame to `out`.
pub(crate) fn write(tag: u8, body: &[u8], out: &mut Vec<u8>) {
    let length = u32::try_from(body.len()).expect("no frame comes near 4 GiB");
    out.push(tag);
    out.extend(length.to_le_bytes());
    out.extend(body);
}

/// A decoder for frames whose bytes arrive in pieces of any size.
#[derive(Debug, Default)]
pub(crate) struct Reader {
    buffer: Vec<u8>,
    consumed: usize,
}

impl Reader {
    pub(crate) fn push(&mut self, bytes: &[u8]) {
        self.buffer.drain(..std::mem::take(&mut self.consumed));
        self.buffer.extend(bytes);
    }

    /// Returns the tag and body of the next complete frame.
    pub(crate) fn next(&mut self) -> Option<(u8, &[u8])> {
        let (&[tag, length @ ..], rest) =
            self.buffer[self.consumed..].split_first_chunk::<HEADER>()?;
        let body = rest.get(..u32::from_le_bytes(length) as usize)?;
        self.consumed += HEADER + body.len();
        Some((tag, body))
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*};

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn frames_survive_being_cut_anywhere(
            frames in vec((any::<u8>(), vec(any::<u8>(), 0..20)), 0..8),
            cut in 1..12_usize,
        ) {
            let mut bytes = Vec::new();
            for (tag, body) in &frames {
                write(*tag, body, &mut bytes);
            }
            let (mut reader, mut read) = (Reader::default(), Vec::new());
            for piece in bytes.chunks(cut) {
                reader.push(piece);
                while let Some((tag, body)) = reader.next() {
                    read.push((tag, body.to_vec()));
                }
            }
            prop_assert_eq!(read, frames);
        }
    }
}
