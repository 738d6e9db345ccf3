//! Reads a log as plain lines of bounded length, with paths from the repository's root.

use std::{mem, path::Path};

use anstream::adapter::StripBytes;
use toki_model::{AttemptId, Stream};
use toki_wire::{LogFrame, LogReader, Progress};

use crate::follow::Rewriter;

/// A longer line counts as several, so that all of it can be paged through.
const LONGEST: usize = 2000;

#[derive(Default)]
pub(super) struct Lines {
    attempt: Option<AttemptId>,
    reader: LogReader,
    stdout: Flow,
    stderr: Flow,
}

#[derive(Default)]
struct Flow {
    colours: StripBytes,
    paths: Option<Rewriter>,
    line: Vec<u8>,
}

impl Lines {
    /// True if another attempt's log starts here.
    pub(super) fn follow(&mut self, progress: &Progress) -> bool {
        let is_new = self.attempt != progress.attempt;
        if is_new {
            *self = Self { attempt: progress.attempt.clone(), ..Self::default() };
        }
        is_new
    }

    /// Hands `each` the lines that these next bytes complete.
    pub(super) fn read(&mut self, bytes: &[u8], mut each: impl FnMut(String)) {
        self.reader.read(bytes, |frame| match frame {
            LogFrame::Place(place) => {
                for flow in [&mut self.stdout, &mut self.stderr] {
                    flow.paths = Some(Rewriter::new(&place.root, Path::new("."), 0));
                }
            }
            LogFrame::Output(Stream::Stdout, bytes) => self.stdout.write(bytes, false, &mut each),
            LogFrame::Output(Stream::Stderr, bytes) => self.stderr.write(bytes, false, &mut each),
            LogFrame::Note(note) => each(format!("toki: {note}")),
        });
    }

    /// The lines that have no end.
    pub(super) fn unfinished(self) -> Vec<String> {
        let mut lines = Vec::new();
        for mut flow in [self.stdout, self.stderr] {
            flow.write(&[], true, &mut |line| lines.push(line));
            lines.extend((!flow.line.is_empty()).then(|| flow.take()));
        }
        lines
    }
}

impl Flow {
    fn write(&mut self, bytes: &[u8], last: bool, each: &mut impl FnMut(String)) {
        let mut bytes: Vec<u8> = self.colours.strip_next(bytes).flatten().copied().collect();
        if let Some(paths) = &mut self.paths {
            bytes = paths.rewrite(&bytes, last);
        }
        for byte in bytes {
            let continues_character = byte & 0xc0 == 0x80 && self.line.len() < LONGEST + 3;
            if byte == b'\n' || (self.line.len() >= LONGEST && !continues_character) {
                each(self.take());
            }
            if byte != b'\n' {
                self.line.push(byte);
            }
        }
    }

    /// What a carriage return has drawn over, such as Cargo's progress bar, is left out.
    fn take(&mut self) -> String {
        let line = mem::take(&mut self.line);
        let line = String::from_utf8_lossy(&line);
        line.trim_end_matches('\r').rsplit('\r').next().unwrap_or_default().to_owned()
    }
}
