//! The tags that hooks print on stderr for the collector, when suites are left out or run at once.
//!
//! They share one stream with Cargo's own messages, so they arrive in order with those.

use std::path::Path;

use serde::{Deserialize, Serialize};
use toki_model::Stream;

/// A tag. A number is a suite's place in the queue.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Tag {
    /// The suite runs now.
    Starts,
    /// The suite has run, and may not have ended its last line.
    Finished,
    /// The suite does not run.
    LeftOut,
    /// The suite was put in the queue.
    Queued(usize),
    /// What follows is that suite's output on this stream.
    From(usize, Stream),
    /// What follows is the command's own stderr again.
    FromCommand,
    /// No other suite is running or will start.
    Last(usize),
    Ended(usize),
}

impl Tag {
    /// The byte that ends a tag.
    pub(crate) const END: u8 = 0x1f;

    /// Returns the bytes that begin a tag. They hold the random name of the hooks' folder, so a Toki
    /// that a test starts has others.
    pub(crate) fn start(folder: &Path) -> Vec<u8> {
        [b"\x1d", folder.file_name().unwrap_or_default().as_encoded_bytes()].concat()
    }

    /// Returns the tag as it is printed.
    pub(crate) fn bytes(self, folder: &Path) -> Vec<u8> {
        let json = serde_json::to_vec(&self).expect("a tag has no map");
        [Self::start(folder), json, vec![Self::END]].concat()
    }
}
