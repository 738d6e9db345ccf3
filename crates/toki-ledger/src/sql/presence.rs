//! The `presence` column of a worker's session.

use std::{fmt, str::FromStr};

/// The connection state of a session. As its deadlines pass, a session moves down this list and is
/// then deleted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Presence {
    /// The worker is connected.
    Attached,
    /// The connection has closed, and the worker is expected back.
    Reconnecting,
    /// The worker has left. New requests do not count on it, but those queued before it left keep
    /// waiting for it.
    Gone,
}

impl Presence {
    const WORDS: [(Self, &str); 3] =
        [(Self::Attached, "attached"), (Self::Reconnecting, "reconnecting"), (Self::Gone, "gone")];
}

impl fmt::Display for Presence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(Self::WORDS[*self as usize].1)
    }
}

impl FromStr for Presence {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        Self::WORDS.iter().find(|(_, word)| *word == text).map(|(presence, _)| *presence).ok_or(())
    }
}
