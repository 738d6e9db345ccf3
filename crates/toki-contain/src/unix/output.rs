//! Reads a command's two streams, in the order in which they were written as far as that is known.

use std::{
    collections::VecDeque,
    fs::File,
    io::{self, ErrorKind, Read},
    os::fd::{AsRawFd, OwnedFd},
    time::Duration,
};

use mio::{Events, Interest, Poll, Token, unix::SourceFd};
use rustix::{
    fs::{Mode, OFlags},
    pty::{self, OpenptFlags},
    termios::{self, OptionalActions, OutputModes, Winsize},
};

use crate::{Stream, Terminal};

const STREAMS: [Stream; 2] = [Stream::Stdout, Stream::Stderr];
/// The poll token of the descriptor that ends [`CommandOutput::relay_until`].
const STOP_TOKEN: Token = Token(STREAMS.len());

/// The size of one read in bytes, which is the usual capacity of a pipe.
const CHUNK: usize = 64 << 10;

/// The most chunks that are read from a stream after the command has ended. It is more than any pipe
/// holds, and only matters if a process outside the tree is still writing.
const MAX_FINAL_CHUNKS: usize = 256;

/// The pipes or pseudo-terminals of a command's standard output and standard error.
#[derive(Debug)]
pub(super) struct CommandOutput {
    channels: [Channel; 2],
    /// Unlike `poll`, epoll and kqueue list descriptors in the order in which they became ready.
    poll: Poll,
}

impl CommandOutput {
    pub(super) fn open(terminal: Option<Terminal>) -> io::Result<Self> {
        let channels = [
            Channel::open(terminal.filter(|terminal| terminal.stdout))?,
            Channel::open(terminal.filter(|terminal| terminal.stderr))?,
        ];
        let output = Self { channels, poll: Poll::new()? };
        for stream in STREAMS {
            output.watch(&output.channel(stream).reader, Token(stream as usize))?;
        }
        Ok(output)
    }

    /// Returns a copy of the stream's write end, to give to the command.
    pub(super) fn writer(&self, stream: Stream) -> io::Result<OwnedFd> {
        self.channel(stream).writer.try_clone()
    }

    /// Passes output to `sink` until `stop` becomes readable.
    pub(super) fn relay_until(
        &mut self,
        stop: &impl AsRawFd,
        sink: &mut impl FnMut(Stream, &[u8]),
    ) -> io::Result<()> {
        self.watch(stop, STOP_TOKEN)?;
        let mut buffer = vec![0; CHUNK];
        let mut events = Events::with_capacity(STREAMS.len() + 1);
        // Readiness is reported only once, so a stream stays here until it has been read to empty.
        let mut ready = VecDeque::new();
        let mut stopped = false;
        while !stopped {
            match self.poll.poll(&mut events, (!ready.is_empty()).then_some(Duration::ZERO)) {
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                result => result?,
            }
            for event in &events {
                match STREAMS.get(event.token().0) {
                    Some(stream) if ready.contains(stream) => {}
                    Some(stream) => ready.push_back(*stream),
                    None => stopped = true,
                }
            }
            for stream in std::mem::take(&mut ready) {
                if self.relay_chunk(stream, &mut buffer, sink)? {
                    ready.push_back(stream);
                }
            }
        }
        Ok(())
    }

    /// Passes the output that is still buffered to `sink`.
    pub(super) fn drain(&self, sink: &mut impl FnMut(Stream, &[u8])) -> io::Result<()> {
        let mut buffer = vec![0; CHUNK];
        for stream in STREAMS {
            for _ in 0..MAX_FINAL_CHUNKS {
                if !self.relay_chunk(stream, &mut buffer, sink)? {
                    break;
                }
            }
        }
        Ok(())
    }

    /// Passes up to one buffer of output to `sink`, and returns whether the stream may hold more.
    fn relay_chunk(
        &self,
        stream: Stream,
        buffer: &mut [u8],
        sink: &mut impl FnMut(Stream, &[u8]),
    ) -> io::Result<bool> {
        let length = self.channel(stream).fill(buffer)?;
        if length > 0 {
            sink(stream, &buffer[..length]);
        }
        Ok(length == buffer.len())
    }

    fn watch(&self, source: &impl AsRawFd, token: Token) -> io::Result<()> {
        self.poll.registry().register(&mut SourceFd(&source.as_raw_fd()), token, Interest::READABLE)
    }

    fn channel(&self, stream: Stream) -> &Channel {
        &self.channels[stream as usize]
    }
}

/// A pipe or a pseudo-terminal.
#[derive(Debug)]
struct Channel {
    reader: File,
    /// Kept open, because a pseudo-terminal may discard unread output when its last writer goes.
    writer: OwnedFd,
}

impl Channel {
    fn open(terminal: Option<Terminal>) -> io::Result<Self> {
        let (reader, writer) = match terminal {
            Some(terminal) => pseudo_terminal(terminal).map_err(|cause| {
                io::Error::other(format!("cannot open a pseudo-terminal: {cause}"))
            })?,
            None => io::pipe().map(|(reader, writer)| (reader.into(), writer.into()))?,
        };
        rustix::fs::fcntl_setfl(&reader, OFlags::NONBLOCK)?;
        Ok(Self { reader: reader.into(), writer })
    }

    /// Reads until the buffer is full or the channel is empty.
    fn fill(&self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut filled = 0;
        while filled < buffer.len() {
            match (&self.reader).read(&mut buffer[filled..]) {
                Ok(0) => break,
                Ok(length) => filled += length,
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                Err(error) => return Err(error),
            }
        }
        Ok(filled)
    }
}

/// Opens a pseudo-terminal that leaves output unchanged, and returns its read and write ends.
fn pseudo_terminal(terminal: Terminal) -> io::Result<(OwnedFd, OwnedFd)> {
    let reader = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY)?;
    rustix::io::fcntl_setfd(&reader, rustix::io::FdFlags::CLOEXEC)?;
    pty::grantpt(&reader)?;
    pty::unlockpt(&reader)?;
    // Write-only, so that a program that reads its terminal fails instead of waiting for ever.
    let flags = OFlags::WRONLY | OFlags::NOCTTY | OFlags::CLOEXEC;
    let writer = rustix::fs::open(pty::ptsname(&reader, Vec::new())?, flags, Mode::empty())?;

    let mut settings = termios::tcgetattr(&writer)?;
    settings.output_modes.remove(OutputModes::OPOST);
    termios::tcsetattr(&writer, OptionalActions::Now, &settings)?;
    let size =
        Winsize { ws_row: terminal.rows, ws_col: terminal.columns, ws_xpixel: 0, ws_ypixel: 0 };
    termios::tcsetwinsize(&writer, size)?;
    Ok((reader, writer))
}
