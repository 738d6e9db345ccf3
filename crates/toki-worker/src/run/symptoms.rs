//! Notices output that speaks of a full disk. It is only a hint: the disk is measured too.

/// The system's own words, and a linker that died writing to a file which it had mapped.
const SIGNS: [&str; 3] =
    ["No space left on device", "not enough space on the disk", "signal 7 [Bus error]"];
/// Longer than any sign.
const OVERLAP: usize = 32;

#[derive(Default)]
pub(super) struct Symptoms {
    /// The end of what came before, since a sign may be cut anywhere.
    recent: Vec<u8>,
    pub(super) of_full_disk: bool,
}

impl Symptoms {
    pub(super) fn observe(&mut self, bytes: &[u8]) {
        self.recent.extend(bytes);
        self.of_full_disk |=
            SIGNS.iter().any(|sign| memchr::memmem::find(&self.recent, sign.as_bytes()).is_some());
        self.recent.drain(..self.recent.len().saturating_sub(OVERLAP));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sign_is_seen_wherever_it_is_cut() {
        let text = b"error: could not write libshop.rlib: No space left on device (os error 28)";
        for size in 1..text.len() {
            let mut symptoms = Symptoms::default();
            text[..50].chunks(size).for_each(|piece| symptoms.observe(piece));
            assert!(!symptoms.of_full_disk);
            text[50..].chunks(size).for_each(|piece| symptoms.observe(piece));
            assert!(symptoms.of_full_disk);
        }
    }
}
