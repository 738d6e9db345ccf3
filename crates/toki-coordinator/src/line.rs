//! One peer's connection, which is dropped when that peer is too slow in sending or in reading.

use std::{
    io,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use futures_util::future::poll_fn;
use hyper::body::{Body, Bytes, Frame, Incoming, SizeHint};
use parking_lot::Mutex;
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::TcpStream,
    time::{Instant, Sleep, sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use crate::api::Share;

/// A body may take any time, as long as it arrives at this many bytes a second.
const SLOWEST: u32 = 1024;

/// For how long a refused body is still read and dropped, so that its sender gets to read the answer.
const LINGER: Duration = Duration::from_secs(5);

/// What the calls on one connection share. It lives as long as the socket does.
pub(crate) struct Line {
    pub(crate) patience: Duration,
    /// Cancel it to drop the connection.
    pub(crate) hang_up: CancellationToken,
    /// Its place among the connections of the subject who last called.
    pub(crate) seat: Mutex<Option<Share>>,
}

impl Line {
    pub(crate) fn new(patience: Duration) -> Arc<Self> {
        Arc::new(Self { patience, hang_up: CancellationToken::new(), seat: Mutex::default() })
    }
}

/// Times a wait for the peer. Time in which the coordinator itself was busy never counts.
#[derive(Default)]
struct Wait(Option<Pin<Box<Sleep>>>);

impl Wait {
    /// Starts the wait unless it has started, and says whether it has lasted for `allowed`.
    fn outlasts(&mut self, allowed: Duration, context: &mut Context<'_>) -> bool {
        self.0.get_or_insert_with(|| Box::pin(sleep(allowed))).as_mut().poll(context).is_ready()
    }

    /// What was left of the time allowed, if there was a wait.
    fn end(&mut self) -> Option<Duration> {
        self.0.take().map(|timer| timer.deadline().saturating_duration_since(Instant::now()))
    }
}

/// A socket whose writes fail once the peer has stopped reading.
pub(crate) struct Socket {
    stream: TcpStream,
    line: Arc<Line>,
    wait: Wait,
}

impl Socket {
    pub(crate) fn new(stream: TcpStream, line: Arc<Line>) -> Self {
        _ = stream.set_nodelay(true);
        Self { stream, line, wait: Wait::default() }
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[io::IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        pieces: &[io::IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let Self { stream, line, wait } = self.get_mut();
        let written = Pin::new(stream).poll_write_vectored(context, pieces);
        if written.is_ready() {
            wait.end();
        } else if wait.outlasts(line.patience, context) {
            return Poll::Ready(Err(io::ErrorKind::TimedOut.into()));
        }
        written
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}

/// A request's body, which must keep arriving.
pub(crate) struct Paced {
    /// None once it has ended.
    rest: Option<Incoming>,
    line: Arc<Line>,
    /// How long its sender may yet keep the coordinator waiting. Each byte earns a little.
    credit: Duration,
    wait: Wait,
}

impl Paced {
    pub(crate) fn new(body: Incoming, line: Arc<Line>) -> Self {
        Self { rest: Some(body), credit: line.patience, line, wait: Wait::default() }
    }
}

impl Body for Paced {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        let Self { rest, line, credit, wait } = self.get_mut();
        let Some(body) = rest else { return Poll::Ready(None) };
        let polled = Pin::new(body).poll_frame(context);
        // No answer is given: a sender takes a lost connection, and no refusal, as a cue to retry.
        if polled.is_pending() && wait.outlasts(*credit, context) {
            line.hang_up.cancel();
        }
        let frame = ready!(polled);
        match &frame {
            Some(Ok(frame)) => {
                let length = frame.data_ref().map_or(0, Bytes::len);
                let earned = Duration::from_secs(length as u64) / SLOWEST;
                *credit = (wait.end().unwrap_or(*credit) + earned).min(line.patience);
            }
            _ => *rest = None,
        }
        Poll::Ready(frame)
    }

    fn size_hint(&self) -> SizeHint {
        self.rest.as_ref().map_or_else(|| SizeHint::with_exact(0), Body::size_hint)
    }
}

impl Drop for Paced {
    fn drop(&mut self) {
        let Some(mut rest) = self.rest.take().filter(|rest| !rest.is_end_stream()) else { return };
        tokio::spawn(timeout(LINGER, async move {
            while let Some(Ok(_)) = poll_fn(|context| Pin::new(&mut rest).poll_frame(context)).await
            {
            }
        }));
    }
}
