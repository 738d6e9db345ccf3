//! Cuts a stream into lines, for reading only.

use anstream::adapter::strip_bytes;

/// Bytes of a line that are kept.
const MAX_LINE: usize = 1 << 20;

/// A splitter of a stream into lines.
#[derive(Default)]
pub(crate) struct Lines {
    partial: Vec<u8>,
    /// The last byte was a carriage return.
    returned: bool,
}

impl Lines {
    /// Gives `take` each line that `bytes` completes, without its end. As on a terminal, text after
    /// a carriage return replaces what came before, such as a progress bar.
    pub(crate) fn push(&mut self, mut bytes: &[u8], mut take: impl FnMut(&[u8])) {
        while let Some(first) = bytes.first() {
            if self.returned && !matches!(first, b'\r' | b'\n') {
                self.partial.clear();
            }
            let end = memchr::memchr2(b'\n', b'\r', bytes).unwrap_or(bytes.len());
            self.partial.extend(&bytes[..end.min(MAX_LINE - self.partial.len())]);
            self.returned = bytes.get(end) == Some(&b'\r');
            if bytes.get(end) == Some(&b'\n') {
                take(&self.partial);
                self.partial.clear();
            }
            bytes = bytes.get(end + 1..).unwrap_or_default();
        }
    }

    /// Gives `take` the last line, if it has no end.
    pub(crate) fn finish(self, take: impl FnOnce(&[u8])) {
        if !self.partial.is_empty() {
            take(&self.partial);
        }
    }
}

/// Output as text, with no colours or other terminal controls.
pub(crate) fn plain(bytes: &[u8]) -> String {
    let text = String::from_utf8_lossy(bytes);
    String::from_utf8_lossy(&strip_bytes(text.as_bytes()).into_vec()).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_progress_bar_and_colours_leave_no_trace_however_the_stream_is_cut() {
        let stream = b"Building [=> ]\r\x1b[K\x1b[31merror\x1b[0m: \xff\r\n\nlast";
        for size in 1..stream.len() {
            let (mut lines, mut seen) = (Lines::default(), Vec::new());
            stream.chunks(size).for_each(|chunk| lines.push(chunk, |line| seen.push(plain(line))));
            lines.finish(|line| seen.push(plain(line)));
            assert_eq!(seen, ["error: \u{fffd}", "", "last"]);
        }
    }
}
