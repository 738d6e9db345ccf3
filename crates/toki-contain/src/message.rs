//! The protocol between a worker and its supervisor, in length-prefixed frames.
//!
//! The worker sends its version and a [`LaunchPlan`], and then only closes the channel. The supervisor
//! answers `Started` and `Ended`, or `Failed` in place of either. If the channel closes before the
//! plan, the supervisor starts nothing and exits.

use std::io::{self, ErrorKind, Read, Write};

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{ExitReport, launch::LaunchPlan};

/// The first argument of a supervisor. A `main` that sees it must call [`supervise`](crate::supervise) at once.
pub const SUPERVISE: &str = "__supervise";

/// The version that both sides must share. Outside Linux, an upgrade can replace the supervisor's
/// executable under a running worker.
const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The size limit of a frame in bytes: far more than any system allows a command line and an
/// environment.
const MAX_FRAME_BYTES: u32 = 64 << 20;

/// The error kinds that are preserved on the way to the worker. Any other arrives as `Other`.
const ERROR_KINDS: [ErrorKind; 5] = [
    ErrorKind::NotFound,
    ErrorKind::PermissionDenied,
    ErrorKind::InvalidInput,
    ErrorKind::StorageFull,
    ErrorKind::QuotaExceeded,
];

/// A message from the supervisor to the worker. Variants are encoded by position.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum SupervisorMessage {
    /// The supervisor failed. This is the first variant, so that any version can decode another's
    /// error about the version.
    Failed {
        /// An index into [`ERROR_KINDS`].
        kind: Option<usize>,
        text: String,
    },
    /// The command is running.
    Started,
    /// The command has ended and its process tree is gone.
    Ended(ExitReport),
    /// A chunk of output. On Unix, the worker reads the command's pipes directly.
    #[cfg(windows)]
    Output(crate::Stream, Vec<u8>),
}

impl SupervisorMessage {
    /// Returns the supervisor's final message for the outcome of a run.
    pub(crate) fn from_outcome(outcome: io::Result<ExitReport>) -> Self {
        outcome.map_or_else(
            |error| Self::Failed {
                kind: ERROR_KINDS.iter().position(|kind| *kind == error.kind()),
                text: error.to_string(),
            },
            Self::Ended,
        )
    }

    pub(crate) fn send(&self, channel: impl Write) -> io::Result<()> {
        write_frame(channel, self)
    }

    pub(crate) fn receive(channel: impl Read) -> io::Result<Self> {
        read_frame(channel).map_err(|cause| {
            io::Error::other(format!("the command's supervisor ended without a report: {cause}"))
        })
    }

    /// Converts a `Failed` or an unexpected message into an error.
    pub(crate) fn into_error(self) -> io::Error {
        match self {
            Self::Failed { kind, text } => {
                let kind = kind.and_then(|index| ERROR_KINDS.get(index));
                io::Error::new(*kind.unwrap_or(&ErrorKind::Other), text)
            }
            other => io::Error::other(format!("unexpected message from the supervisor: {other:?}")),
        }
    }
}

/// Sends the plan to the supervisor, and waits until the command has started.
pub(crate) fn send_plan(plan: &LaunchPlan, mut to: impl Write, from: impl Read) -> io::Result<()> {
    // A supervisor that stops reading has either sent an error or died. The read below shows which.
    match write_frame(&mut to, &VERSION).and_then(|()| write_frame(&mut to, plan)) {
        Err(error) if error.kind() == ErrorKind::ArgumentListTooLong => return Err(error),
        _ => {}
    }
    match SupervisorMessage::receive(from)? {
        SupervisorMessage::Started => Ok(()),
        other => Err(other.into_error()),
    }
}

/// Reads the plan in the supervisor. Fails if the worker is another version of Toki.
pub(crate) fn receive_plan(mut from: impl Read) -> io::Result<LaunchPlan> {
    let version: String = read_frame(&mut from)?;
    if version != VERSION {
        return Err(io::Error::other(format!(
            "the executable of this Toki {version} was replaced by {VERSION}; restart the worker"
        )));
    }
    read_frame(from)
}

fn write_frame(mut channel: impl Write, value: &impl Serialize) -> io::Result<()> {
    let body = postcard::to_stdvec(value).map_err(io::Error::other)?;
    let length = u32::try_from(body.len()).ok().filter(|length| *length <= MAX_FRAME_BYTES);
    let length = length.ok_or(ErrorKind::ArgumentListTooLong)?;
    channel.write_all(&[&length.to_le_bytes()[..], &body].concat())
}

fn read_frame<T: DeserializeOwned>(mut channel: impl Read) -> io::Result<T> {
    let mut length = [0; 4];
    channel.read_exact(&mut length)?;
    let length = u32::from_le_bytes(length);
    if length > MAX_FRAME_BYTES {
        return Err(ErrorKind::InvalidData.into());
    }
    let mut body = vec![0; length as usize];
    channel.read_exact(&mut body)?;
    postcard::from_bytes(&body).map_err(io::Error::other)
}
