//! The format of an attempt's log: tagged frames, addressed by byte offset from worker to reader.
//!
//! A reader skips tags that it does not know, so new kinds of frame need no new version.

use serde::{Deserialize, Serialize};
use toki_model::Stream;

use crate::frame;

const LOCATION: u8 = 0;
const STDOUT: u8 = 1;
const STDERR: u8 = 2;
const NOTE: u8 = 3;

/// One frame of an attempt's log.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LogFrame<'a> {
    /// Where the command ran. It is the first frame.
    Place(RunLocation),
    /// Bytes that the command wrote to one of its output streams.
    Output(Stream, &'a [u8]),
    /// A message from Toki itself, such as that output was left out.
    Note(&'a str),
}

/// Where and how a command ran, so that a reader can rewrite its output for the local checkout.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RunLocation {
    /// The version of the log's format.
    pub version: u32,
    /// The repository's root on the worker.
    pub root: String,
    /// How many folders above the root also correspond to the client's folders.
    pub above: u8,
    /// Whether the command's standard output was a terminal.
    pub stdout_terminal: bool,
    /// Whether the command's standard error was a terminal.
    pub stderr_terminal: bool,
}

impl RunLocation {
    /// The version of the log's format that this release writes.
    pub const VERSION: u32 = 1;
}

impl LogFrame<'_> {
    /// Encodes the frame as it is stored in a log.
    pub fn encode(&self) -> Vec<u8> {
        let mut out = Vec::new();
        match self {
            Self::Place(location) => frame::write(LOCATION, &crate::json(location), &mut out),
            Self::Output(Stream::Stdout, bytes) => frame::write(STDOUT, bytes, &mut out),
            Self::Output(Stream::Stderr, bytes) => frame::write(STDERR, bytes, &mut out),
            Self::Note(text) => frame::write(NOTE, text.as_bytes(), &mut out),
        }
        out
    }
}

/// A decoder for one attempt's log, which must be fed from the log's start.
#[derive(Debug, Default)]
pub struct LogReader(frame::Reader);

impl LogReader {
    /// Adds the next `bytes` of the log, and calls `each` with every frame that they complete.
    pub fn read(&mut self, bytes: &[u8], mut each: impl FnMut(LogFrame<'_>)) {
        self.0.push(bytes);
        while let Some((tag, body)) = self.0.next() {
            let frame = match tag {
                LOCATION => serde_json::from_slice(body).ok().map(LogFrame::Place),
                STDOUT => Some(LogFrame::Output(Stream::Stdout, body)),
                STDERR => Some(LogFrame::Output(Stream::Stderr, body)),
                NOTE => str::from_utf8(body).ok().map(LogFrame::Note),
                _ => None,
            };
            if let Some(frame) = frame {
                each(frame);
            }
        }
    }
}
