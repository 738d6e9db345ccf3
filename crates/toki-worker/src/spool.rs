//! An attempt's log file on the worker's disk, which is the authoritative copy until the receipt is
//! published.

use std::{
    collections::VecDeque,
    fs::File,
    io::{Seek, SeekFrom, Write},
    path::{Path, PathBuf},
};

use toki_model::{IoContext, Result};
use toki_wire::LogFrame;
use tokio::sync::watch;

/// The most bytes that are kept from the end of a log that passes its size limit.
const MAX_TAIL: u64 = 8 << 20;

/// The writer of an attempt's log. It writes frames as they arrive. Past the size limit, or once
/// the disk is full, it buffers the newest frames in memory and writes them in [`Spool::finish`].
pub(crate) struct Spool {
    file: File,
    path: PathBuf,
    length: watch::Sender<u64>,
    head_limit: u64,
    tail_limit: u64,
    /// The buffered frames, oldest first.
    tail: VecDeque<Vec<u8>>,
    tail_bytes: u64,
    /// How many bytes were dropped between the head and the tail.
    left_out: u64,
    /// What [`Spool::warn`] has written.
    warnings: Vec<String>,
}

impl Spool {
    /// Creates a log of about `limit` bytes at most. `length` is updated to the number of bytes
    /// that are ready to read.
    pub(crate) fn create(path: &Path, limit: u64, length: watch::Sender<u64>) -> Result<Self> {
        let tail_limit = (limit / 4).min(MAX_TAIL);
        Ok(Self {
            file: File::create(path).at("write", path)?,
            path: path.to_owned(),
            length,
            head_limit: limit - tail_limit,
            tail_limit,
            tail: VecDeque::new(),
            tail_bytes: 0,
            left_out: 0,
            warnings: Vec::new(),
        })
    }

    /// Appends a frame to the file, or else to the buffered tail.
    pub(crate) fn push(&mut self, frame: &LogFrame<'_>) {
        let frame = frame.encode();
        let in_head =
            self.tail.is_empty() && *self.length.borrow() + frame.len() as u64 <= self.head_limit;
        if in_head && self.write(&frame).is_ok() {
            return;
        }
        self.tail_bytes += frame.len() as u64;
        self.tail.push_back(frame);
        while self.tail_bytes > self.tail_limit && self.tail.len() > 1 {
            let dropped = self.tail.pop_front().map_or(0, |frame| frame.len() as u64);
            self.tail_bytes -= dropped;
            self.left_out += dropped;
        }
    }

    /// Appends a warning as a note, and keeps it for the receipt.
    pub(crate) fn warn(&mut self, warning: String) {
        self.push(&LogFrame::Note(&warning));
        self.warnings.push(warning);
    }

    /// Writes the buffered tail, after a note of how many bytes were dropped. Returns every warning
    /// in the log, that note included.
    pub(crate) fn finish(mut self) -> Result<Vec<String>> {
        if self.left_out > 0 {
            let note =
                format!("the log is too long to keep: {} bytes are left out here", self.left_out);
            self.write(&LogFrame::Note(&note).encode())?;
            self.warnings.push(note);
        }
        std::mem::take(&mut self.tail).iter().try_for_each(|frame| self.write(frame))?;
        Ok(self.warnings)
    }

    /// Appends one frame. A partly written frame is not counted, and the next one overwrites it.
    fn write(&mut self, frame: &[u8]) -> Result<()> {
        let start = *self.length.borrow();
        if let Err(error) = self.file.write_all(frame) {
            _ = self.file.set_len(start).and_then(|()| self.file.seek(SeekFrom::Start(start)));
            return Err(error).at("write", &self.path);
        }
        self.length.send_replace(start + frame.len() as u64);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use toki_model::Stream;
    use toki_wire::LogReader;

    use super::*;

    #[test]
    fn a_log_past_the_limit_keeps_its_head_and_tail_and_says_so() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("log");
        let mut spool = Spool::create(&path, 48, watch::Sender::new(0)).unwrap();
        for letter in b'a'..=b'z' {
            spool.push(&LogFrame::Output(Stream::Stdout, &[letter]));
        }
        spool.finish().unwrap();

        let mut text = String::new();
        LogReader::default().read(&std::fs::read(path).unwrap(), |frame| match frame {
            LogFrame::Output(_, bytes) => text += str::from_utf8(bytes).unwrap(),
            LogFrame::Note(note) => text += &format!("[{note}]"),
            LogFrame::Place(_) => {}
        });
        assert_eq!(text, "abcdef[the log is too long to keep: 108 bytes are left out here]yz");
    }
}
