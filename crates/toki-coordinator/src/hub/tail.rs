//! The newest bytes of a log, which followers read before they are stored.
//!
//! Losing them is harmless: the worker's spool is the truth until the receipt is published.

/// All before `start` is in the ledger.
#[derive(Debug, Default)]
pub(crate) struct Tail {
    start: u64,
    bytes: Vec<u8>,
}

impl Tail {
    pub(crate) fn start(&self) -> u64 {
        self.start
    }

    pub(crate) fn end(&self) -> u64 {
        self.start + self.bytes.len() as u64
    }

    /// Empty unless it holds `offset`.
    pub(crate) fn from(&self, offset: u64) -> &[u8] {
        let skipped =
            offset.checked_sub(self.start).and_then(|skipped| usize::try_from(skipped).ok());
        skipped.and_then(|skipped| self.bytes.get(skipped..)).unwrap_or_default()
    }

    /// Takes what is new of these bytes. After a gap it takes nothing: the worker is sent back to
    /// the gap when it reports.
    pub(super) fn extend(&mut self, offset: u64, bytes: &[u8]) {
        let known = self.end().checked_sub(offset).and_then(|known| usize::try_from(known).ok());
        self.bytes.extend(known.and_then(|known| bytes.get(known..)).unwrap_or_default());
    }

    /// Drops what the ledger now has.
    pub(super) fn stored_up_to(&mut self, length: u64) {
        if length > self.start {
            self.bytes = self.from(length).to_vec();
            self.start = length;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn doubled_overlapping_and_early_bytes_leave_one_log() {
        let mut tail = Tail::default();
        for (offset, bytes) in [(0, "abc"), (0, "abc"), (5, "fg"), (2, "cde"), (1, "b")] {
            tail.extend(offset, bytes.as_bytes());
        }
        assert_eq!(tail.from(0), b"abcde");
        tail.stored_up_to(3);
        assert_eq!((tail.from(2), tail.from(3)), (&b""[..], &b"de"[..]));
        tail.stored_up_to(9);
        assert_eq!((tail.start(), tail.end()), (9, 9));
    }
}
