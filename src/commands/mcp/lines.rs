//! Splits a log into colourless lines of bounded length, with paths from the repository's root.

use std::{mem, path::Path};

use anstream::adapter::StripBytes;
use toki_model::Stream;
use toki_run::LogEntry;

use crate::output::PathRewriter;

/// A line of more bytes than this counts as several, so that all of it can be paged through.
const MAX_LINE: usize = 2000;

/// Reads one attempt's log as lines, from stdout and stderr in the order that they were completed.
#[derive(Default)]
pub(super) struct LineReader {
    stdout: LineBuffer,
    stderr: LineBuffer,
}

/// The filters and the incomplete last line of one stream.
#[derive(Default)]
struct LineBuffer {
    colour_filter: StripBytes,
    paths: Option<PathRewriter>,
    line: Vec<u8>,
}

impl LineReader {
    /// Returns the lines that these next entries complete.
    pub(super) fn read(&mut self, entries: Vec<LogEntry>) -> Vec<String> {
        let mut lines = Vec::new();
        for entry in entries {
            match entry {
                LogEntry::Location(location) => {
                    for buffer in [&mut self.stdout, &mut self.stderr] {
                        buffer.paths = Some(PathRewriter::new(&location.root, Path::new("."), 0));
                    }
                }
                LogEntry::Output(Stream::Stdout, bytes) => {
                    self.stdout.write(&bytes, false, &mut lines);
                }
                LogEntry::Output(Stream::Stderr, bytes) => {
                    self.stderr.write(&bytes, false, &mut lines);
                }
                LogEntry::Note(note) => lines.push(format!("toki: {note}")),
            }
        }
        lines
    }

    /// Returns what is left of each stream after its last newline.
    pub(super) fn unfinished(self) -> Vec<String> {
        let mut lines = Vec::new();
        for mut buffer in [self.stdout, self.stderr] {
            buffer.write(&[], true, &mut lines);
            if !buffer.line.is_empty() {
                lines.push(buffer.take());
            }
        }
        lines
    }
}

impl LineBuffer {
    /// Adds to `lines` those that `bytes` complete. A long line is cut between characters.
    fn write(&mut self, bytes: &[u8], is_last: bool, lines: &mut Vec<String>) {
        let mut bytes: Vec<u8> = self.colour_filter.strip_next(bytes).flatten().copied().collect();
        if let Some(paths) = &mut self.paths {
            bytes = paths.rewrite(&bytes, is_last);
        }
        for byte in bytes {
            let continues_character = byte & 0xc0 == 0x80 && self.line.len() < MAX_LINE + 3;
            if byte == b'\n' || (self.line.len() >= MAX_LINE && !continues_character) {
                lines.push(self.take());
            }
            if byte != b'\n' {
                self.line.push(byte);
            }
        }
    }

    /// Takes the buffered line, without text that a carriage return has overwritten, such as
    /// Cargo's progress bar.
    fn take(&mut self) -> String {
        let line = mem::take(&mut self.line);
        let line = String::from_utf8_lossy(&line);
        line.trim_end_matches('\r').rsplit('\r').next().unwrap_or_default().to_owned()
    }
}
