//! Keeps one worker connected, and reconnects with back-off.

use std::{
    convert::Infallible,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use futures_util::{SinkExt, StreamExt};
use toki_client::{Backoff, Client};
use toki_model::{Code, Problem, Result};
use toki_wire::{Hello, ToCoordinator, ToWorker};
use tokio::{
    sync::mpsc,
    time::{Instant, sleep, timeout},
};
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::{
        Message,
        handshake::client::generate_key,
        protocol::{Role, WebSocketConfig},
    },
};

use crate::worker::SharedState;

const WELCOME_TIMEOUT: Duration = Duration::from_secs(30);
/// A connection that lasted this long was a good one, so the next is tried at once.
const STEADY: Duration = Duration::from_secs(2);

pub(crate) enum News {
    Connected { outlet: Outlet, lease: Duration },
    Message(ToWorker),
    Disconnected,
}

/// The way into one connection. Dropping every copy closes it.
#[derive(Clone)]
pub(crate) struct Outlet {
    urgent: mpsc::UnboundedSender<Vec<u8>>,
    bulk: mpsc::Sender<Option<Vec<u8>>>,
}

impl Outlet {
    /// Goes ahead of any bulk, so that a long log cannot delay a renewal.
    pub(crate) fn say(&self, message: &ToCoordinator) {
        _ = self.urgent.send(message.encode());
    }

    /// Waits its turn, and keeps its order.
    pub(crate) async fn carry(&self, message: &ToCoordinator) {
        _ = self.bulk.send(Some(message.encode())).await;
    }

    /// Closes the connection, so that all starts again from a hello.
    pub(crate) async fn hang_up(&self) {
        _ = self.bulk.send(None).await;
    }
}

/// Returns only when the worker is dismissed.
pub(crate) async fn maintain(
    client: Client,
    mut hello: Hello,
    site: Arc<SharedState>,
    news: mpsc::UnboundedSender<News>,
) -> Problem {
    let (mut backoff, mut last_said) = (Backoff::default(), None);
    loop {
        let started = Instant::now();
        hello.profile = site.profile.borrow().clone();
        let Err(problem) = converse(&client, &hello, &site.connections, &news).await;
        _ = news.send(News::Disconnected);
        if is_dismissal(&problem) {
            return problem;
        }
        if started.elapsed() > STEADY {
            (backoff, last_said) = (Backoff::default(), None);
        }
        // A worker that hung up in order to leave is gone before this ends, and so says nothing.
        sleep(backoff.next_pause()).await;
        if last_said.as_ref() != Some(&problem) {
            tracing::warn!("{problem}; trying again");
            last_said = Some(problem);
        }
    }
}

fn is_dismissal(problem: &Problem) -> bool {
    use Code::{
        CredentialRevoked, Forbidden, Unauthenticated, VersionUnsupported, WorkerAlreadyConnected,
    };
    matches!(
        problem.code,
        CredentialRevoked
            | Forbidden
            | Unauthenticated
            | VersionUnsupported
            | WorkerAlreadyConnected
    )
}

async fn converse(
    client: &Client,
    hello: &Hello,
    connections: &AtomicUsize,
    news: &mpsc::UnboundedSender<News>,
) -> Result<Infallible> {
    let upgraded = client.open_session(&generate_key()).await?;
    let config = WebSocketConfig::default().read_buffer_size(16 << 10);
    let (mut sink, mut stream) =
        WebSocketStream::from_raw_socket(upgraded, Role::Client, Some(config)).await.split();
    let mut listen = async |patience| loop {
        let message =
            timeout(patience, stream.next()).await.map_err(|_| lost("it has gone silent"))?;
        match message.ok_or_else(|| lost("it closed"))?.map_err(lost)? {
            Message::Binary(bytes) => match ToWorker::decode(&bytes)? {
                ToWorker::Dismissed(problem) => return Err(problem),
                message => return Ok(message),
            },
            _ => continue,
        }
    };

    sink.send(Message::binary(ToCoordinator::Hello(hello.clone()).encode())).await.map_err(lost)?;
    let ToWorker::Welcome { lease_ms, .. } = listen(WELCOME_TIMEOUT).await? else {
        return Err(lost("it did not start with a welcome"));
    };
    tracing::info!(worker = hello.number, "connected to the coordinator");
    let lease = Duration::from_millis(lease_ms);
    let (urgent, mut urgently) = mpsc::unbounded_channel();
    let (bulk, mut in_bulk) = mpsc::channel(1);
    _ = news.send(News::Connected { outlet: Outlet { urgent, bulk }, lease });

    let reading = async {
        loop {
            // Every renewal is answered, and there are three to a lease.
            _ = news.send(News::Message(listen(lease.max(Duration::from_secs(5))).await?));
        }
    };
    let writing = async {
        loop {
            let next = tokio::select! {
                biased;
                message = urgently.recv() => message,
                message = in_bulk.recv() => message.flatten(),
            };
            let Some(message) = next else {
                _ = sink.close().await;
                return Err(lost("the worker hung up"));
            };
            sink.send(Message::binary(message)).await.map_err(lost)?;
        }
    };
    connections.fetch_add(1, Ordering::Relaxed);
    let ended = tokio::select! {
        ended = reading => ended,
        ended = writing => ended,
    };
    connections.fetch_sub(1, Ordering::Relaxed);
    ended
}

fn lost(why: impl std::fmt::Display) -> Problem {
    let message = format!("the connection to the coordinator was lost: {why}");
    Problem::new(Code::CoordinatorUnreachable, message, "the worker connects again by itself")
}
