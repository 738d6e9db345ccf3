//! An attempt's log: tagged frames, addressed by byte offset from the worker's spool to the reader.
//!
//! A reader skips tags that it does not know, so new kinds of frame need no new version.

use serde::{Deserialize, Serialize};
use toki_model::Stream;

use crate::frame;

const PLACE: u8 = 0;
const STDOUT: u8 = 1;
const STDERR: u8 = 2;
const NOTE: u8 = 3;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LogFrame<'a> {
    /// Comes first.
    Place(RunLocation),
    Output(Stream, &'a [u8]),
    /// Toki's own remark, such as that output was left out.
    Note(&'a str),
}

/// Where and how the command ran, so that a reader can show its output as if it had run there.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RunLocation {
    /// The log's format.
    pub version: u32,
    /// The repository's root on the worker.
    pub root: String,
    /// How many folders above the root also mirror the client's.
    pub above: u8,
    /// Whether the command wrote this stream to a terminal.
    pub stdout_terminal: bool,
    pub stderr_terminal: bool,
}

impl RunLocation {
    pub const VERSION: u32 = 1;
}

impl LogFrame<'_> {
    pub fn encode(&self) -> Vec<u8> {
        let mut out = Vec::new();
        match self {
            Self::Place(place) => frame::write(PLACE, &crate::json(place), &mut out),
            Self::Output(Stream::Stdout, bytes) => frame::write(STDOUT, bytes, &mut out),
            Self::Output(Stream::Stderr, bytes) => frame::write(STDERR, bytes, &mut out),
            Self::Note(text) => frame::write(NOTE, text.as_bytes(), &mut out),
        }
        out
    }
}

/// Reads one attempt's log from its start.
#[derive(Debug, Default)]
pub struct LogReader(frame::Reader);

impl LogReader {
    /// Hands `each` every frame that these next bytes complete.
    pub fn read(&mut self, bytes: &[u8], mut each: impl FnMut(LogFrame<'_>)) {
        self.0.push(bytes);
        while let Some((tag, body)) = self.0.next() {
            let frame = match tag {
                PLACE => serde_json::from_slice(body).ok().map(LogFrame::Place),
                STDOUT => Some(LogFrame::Output(Stream::Stdout, body)),
                STDERR => Some(LogFrame::Output(Stream::Stderr, body)),
                NOTE => str::from_utf8(body).ok().map(LogFrame::Note),
                _ => None,
            };
            frame.into_iter().for_each(&mut each);
        }
    }
}
