//! What a worker and its supervisor say to each other, in length-prefixed frames.
//!
//! The worker sends its version and a [`Plan`], and then only closes the channel. The supervisor
//! answers `Started` and `Ended`, or `Failed` in place of either.

use std::io::{self, ErrorKind, Read, Write};

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{Report, launch::Plan};

/// Outside Linux, an upgrade can replace the supervisor's file under a running worker.
const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Far more than any system lets a command line and an environment hold.
const LARGEST_FRAME: u32 = 64 << 20;

/// The kinds of error that keep their identity on the way to the worker.
const KINDS: [ErrorKind; 5] = [
    ErrorKind::NotFound,
    ErrorKind::PermissionDenied,
    ErrorKind::InvalidInput,
    ErrorKind::StorageFull,
    ErrorKind::QuotaExceeded,
];

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Message {
    // First, so that every version reads another's refusal.
    Failed {
        kind: Option<usize>,
        text: String,
    },
    Started,
    Ended(Report),
    #[cfg(windows)]
    Output(crate::Stream, Vec<u8>),
}

impl Message {
    /// A supervisor's last words.
    pub(crate) fn last(outcome: io::Result<Report>) -> Self {
        outcome.map_or_else(
            |error| Self::Failed {
                kind: KINDS.iter().position(|kind| *kind == error.kind()),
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

    /// The error for a message that is not the one hoped for.
    pub(crate) fn into_error(self) -> io::Error {
        match self {
            Self::Failed { kind, text } => {
                let kind = kind.and_then(|index| KINDS.get(index));
                io::Error::new(*kind.unwrap_or(&ErrorKind::Other), text)
            }
            other => io::Error::other(format!("the supervisor said {other:?} out of turn")),
        }
    }
}

/// Hands the plan over, and waits until the command has started.
pub(crate) fn order(plan: &Plan, mut to: impl Write, from: impl Read) -> io::Result<()> {
    // A supervisor that stops reading has either said why or died, and the answer shows which.
    match write_frame(&mut to, &VERSION).and_then(|()| write_frame(&mut to, plan)) {
        Err(error) if error.kind() == ErrorKind::ArgumentListTooLong => return Err(error),
        _ => {}
    }
    match Message::receive(from)? {
        Message::Started => Ok(()),
        other => Err(other.into_error()),
    }
}

pub(crate) fn take_order(mut from: impl Read) -> io::Result<Plan> {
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
    let length = u32::try_from(body.len()).ok().filter(|length| *length <= LARGEST_FRAME);
    let length = length.ok_or(ErrorKind::ArgumentListTooLong)?;
    channel.write_all(&[&length.to_le_bytes()[..], &body].concat())
}

fn read_frame<T: DeserializeOwned>(mut channel: impl Read) -> io::Result<T> {
    let mut length = [0; 4];
    channel.read_exact(&mut length)?;
    let length = u32::from_le_bytes(length);
    if length > LARGEST_FRAME {
        return Err(ErrorKind::InvalidData.into());
    }
    let mut body = vec![0; length as usize];
    channel.read_exact(&mut body)?;
    postcard::from_bytes(&body).map_err(io::Error::other)
}
