//! The newest bytes of a log, which followers read from memory before they are stored.
//!
//! Losing them is harmless: the worker keeps the whole log until the receipt is published.

use std::sync::Arc;

/// The unstored end of a log. Everything before `start` is in the ledger.
#[derive(Debug, Default)]
pub(crate) struct Tail {
    start: u64,
    /// The bytes are shared while they are being stored, so that takes neither a copy nor a lock.
    bytes: Arc<Vec<u8>>,
}

impl Tail {
    pub(crate) fn start(&self) -> u64 {
        self.start
    }

    pub(crate) fn end(&self) -> u64 {
        self.start + self.bytes.len() as u64
    }

    pub(super) fn bytes(&self) -> Arc<Vec<u8>> {
        Arc::clone(&self.bytes)
    }

    /// Returns the bytes from `offset` on; empty if the tail does not hold that offset.
    pub(crate) fn bytes_from(&self, offset: u64) -> &[u8] {
        let skipped =
            offset.checked_sub(self.start).and_then(|skipped| usize::try_from(skipped).ok());
        skipped.and_then(|skipped| self.bytes.get(skipped..)).unwrap_or_default()
    }

    /// Appends the part of `bytes` that is new. Bytes after a gap are ignored: when the worker
    /// reports, it is asked to send again from the gap.
    pub(super) fn extend(&mut self, offset: u64, bytes: &[u8]) {
        let known = self.end().checked_sub(offset).and_then(|known| usize::try_from(known).ok());
        let new = known.and_then(|known| bytes.get(known..)).unwrap_or_default();
        Arc::make_mut(&mut self.bytes).extend(new);
    }

    /// Drops the bytes that are stored, keeping capacity for up to twice what the tail held.
    pub(super) fn stored_up_to(&mut self, length: u64) {
        if length > self.start {
            let (held, left) = (self.bytes.len(), self.bytes_from(length).len());
            let bytes = Arc::make_mut(&mut self.bytes);
            bytes.drain(..held - left);
            bytes.shrink_to(2 * held);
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
        assert_eq!(tail.bytes_from(0), b"abcde");
        tail.stored_up_to(3);
        assert_eq!((tail.bytes_from(2), tail.bytes_from(3)), (&b""[..], &b"de"[..]));
        tail.stored_up_to(9);
        assert_eq!((tail.start(), tail.end()), (9, 9));
    }

    #[test]
    fn its_buffer_is_kept_while_output_flows_and_given_back_afterwards() {
        let mut tail = Tail::default();
        let mut room_after = |length| {
            tail.extend(tail.end(), &vec![0; length]);
            tail.stored_up_to(tail.end());
            tail.bytes.capacity()
        };
        assert!(room_after(4096) >= 4096);
        assert!(room_after(10) < 100);
    }
}
