//! Detects "disk full" errors in a command's output. That is only a hint: free space is checked
//! too.

/// The error texts of Unix and Windows, and of a linker that died writing to a memory-mapped file.
const PATTERNS: [&str; 3] =
    ["No space left on device", "not enough space on the disk", "signal 7 [Bus error]"];
/// How many bytes are carried over between chunks. It is longer than any pattern.
const OVERLAP: usize = 32;

/// A streaming search of a command's stderr for [`PATTERNS`].
#[derive(Default)]
pub(super) struct DiskFullDetector {
    /// The end of the earlier output, since a pattern may be split between chunks.
    recent: Vec<u8>,
    pub(super) found: bool,
}

impl DiskFullDetector {
    /// Searches the next chunk of output.
    pub(super) fn observe(&mut self, bytes: &[u8]) {
        self.recent.extend(bytes);
        self.found |= PATTERNS
            .iter()
            .any(|sign| memchr::memmem::find(&self.recent, sign.as_bytes()).is_some());
        self.recent.drain(..self.recent.len().saturating_sub(OVERLAP));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_is_found_wherever_the_output_is_split() {
        let text = b"error: could not write libshop.rlib: No space left on device (os error 28)";
        for size in 1..text.len() {
            let mut detector = DiskFullDetector::default();
            for chunk in text[..50].chunks(size) {
                detector.observe(chunk);
            }
            assert!(!detector.found);
            for chunk in text[50..].chunks(size) {
                detector.observe(chunk);
            }
            assert!(detector.found);
        }
    }
}
