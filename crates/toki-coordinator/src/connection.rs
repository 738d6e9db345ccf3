//! Time-outs on a peer's connection, which is dropped if the peer sends or reads too slowly.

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

use crate::quota::Reservation;

/// The slowest accepted upload, in bytes a second. A body that keeps up this rate may take any
/// time.
const MIN_BYTES_PER_SECOND: u32 = 1024;

/// How long a refused body is still read and discarded, so that its sender can read the response.
const LINGER: Duration = Duration::from_secs(5);

/// The state that the calls on one connection share. It lives as long as the socket.
pub(crate) struct PeerState {
    /// How long the peer may stall.
    pub(crate) stall_timeout: Duration,
    /// Cancelling this drops the connection.
    pub(crate) disconnect: CancellationToken,
    /// The connection's place in the quota of the subject that last called on it.
    pub(crate) reservation: Mutex<Option<Reservation>>,
}

impl PeerState {
    pub(crate) fn new(stall_timeout: Duration) -> Arc<Self> {
        Arc::new(Self {
            stall_timeout,
            disconnect: CancellationToken::new(),
            reservation: Mutex::default(),
        })
    }
}

/// A timer for waiting on the peer. Time in which the coordinator itself was busy never counts.
#[derive(Default)]
struct StallTimer(Option<Pin<Box<Sleep>>>);

impl StallTimer {
    /// Starts the timer unless it is running, and returns whether it has run for `allowed`.
    fn has_expired(&mut self, allowed: Duration, context: &mut Context<'_>) -> bool {
        self.0.get_or_insert_with(|| Box::pin(sleep(allowed))).as_mut().poll(context).is_ready()
    }

    /// Stops the timer, and returns the time that was left if it was running.
    fn end(&mut self) -> Option<Duration> {
        self.0.take().map(|timer| timer.deadline().saturating_duration_since(Instant::now()))
    }
}

/// A socket whose writes time out if the peer stops reading.
pub(crate) struct TimedSocket {
    stream: TcpStream,
    peer: Arc<PeerState>,
    timer: StallTimer,
}

impl TimedSocket {
    pub(crate) fn new(stream: TcpStream, peer: Arc<PeerState>) -> Self {
        _ = stream.set_nodelay(true);
        Self { stream, peer, timer: StallTimer::default() }
    }
}

impl AsyncRead for TimedSocket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}

impl AsyncWrite for TimedSocket {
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
        chunks: &[io::IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let Self { stream, peer, timer } = self.get_mut();
        let written = Pin::new(stream).poll_write_vectored(context, chunks);
        if written.is_ready() {
            timer.end();
        } else if timer.has_expired(peer.stall_timeout, context) {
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

/// A request body that drops the connection if it arrives too slowly.
pub(crate) struct PacedBody {
    /// The unread part; `None` once the body has ended.
    rest: Option<Incoming>,
    peer: Arc<PeerState>,
    /// How much longer the sender may stall. Each byte received adds a little.
    credit: Duration,
    timer: StallTimer,
}

impl PacedBody {
    pub(crate) fn new(body: Incoming, peer: Arc<PeerState>) -> Self {
        Self { rest: Some(body), credit: peer.stall_timeout, peer, timer: StallTimer::default() }
    }
}

impl Body for PacedBody {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        let Self { rest, peer, credit, timer } = self.get_mut();
        let Some(body) = rest else { return Poll::Ready(None) };
        let polled = Pin::new(body).poll_frame(context);
        // Send no response: a client retries after a lost connection, but not after a refusal.
        if polled.is_pending() && timer.has_expired(*credit, context) {
            peer.disconnect.cancel();
        }
        let frame = ready!(polled);
        match &frame {
            Some(Ok(frame)) => {
                let length = frame.data_ref().map_or(0, Bytes::len);
                let earned = Duration::from_secs(length as u64) / MIN_BYTES_PER_SECOND;
                *credit = (timer.end().unwrap_or(*credit) + earned).min(peer.stall_timeout);
            }
            _ => *rest = None,
        }
        Poll::Ready(frame)
    }

    fn size_hint(&self) -> SizeHint {
        self.rest.as_ref().map_or_else(|| SizeHint::with_exact(0), Body::size_hint)
    }
}

impl Drop for PacedBody {
    fn drop(&mut self) {
        let Some(mut rest) = self.rest.take().filter(|rest| !rest.is_end_stream()) else { return };
        tokio::spawn(timeout(LINGER, async move {
            while let Some(Ok(_)) = poll_fn(|context| Pin::new(&mut rest).poll_frame(context)).await
            {
            }
        }));
    }
}
