//! Keeps a slot's WebSocket to the coordinator open, and reconnects with back-off.

use std::{
    convert::Infallible,
    sync::{Arc, atomic::Ordering},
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

use crate::shared::SharedState;

const WELCOME_TIMEOUT: Duration = Duration::from_secs(30);
/// A connection that lasted this long resets the back-off.
const STABLE_CONNECTION: Duration = Duration::from_secs(2);

/// An event that the connection task reports to its slot.
pub(crate) enum ConnectionEvent {
    /// The coordinator has accepted the connection, and its leases last for `lease`.
    Connected {
        sender: MessageSender,
        lease: Duration,
    },
    Message(ToWorker),
    Disconnected,
}

/// The sending half of one connection. Dropping every clone closes the connection.
#[derive(Clone)]
pub(crate) struct MessageSender {
    urgent: mpsc::UnboundedSender<Vec<u8>>,
    /// Logs and reports. `None` closes the connection.
    bulk: mpsc::Sender<Option<Vec<u8>>>,
}

impl MessageSender {
    /// Sends a message ahead of all bulk messages, so that a long log cannot delay a renewal.
    pub(crate) fn send_urgent(&self, message: &ToCoordinator) {
        _ = self.urgent.send(message.encode());
    }

    /// Sends a message after earlier bulk messages, waiting while their queue is full.
    pub(crate) async fn send_bulk(&self, message: &ToCoordinator) {
        _ = self.bulk.send(Some(message.encode())).await;
    }

    /// Closes the connection, so that the slot reconnects and resends its state.
    pub(crate) async fn close(&self) {
        _ = self.bulk.send(None).await;
    }
}

/// Connects, and reconnects whenever the connection is lost. Returns only when the coordinator
/// rejects the worker for a reason that retrying cannot fix.
pub(crate) async fn maintain(
    client: Client,
    mut hello: Hello,
    shared: Arc<SharedState>,
    events: mpsc::UnboundedSender<ConnectionEvent>,
) -> Problem {
    let (mut backoff, mut last_logged) = (Backoff::default(), None);
    loop {
        let started = Instant::now();
        hello.profile = shared.profile.borrow().clone();
        let Err(problem) = run_session(&client, &hello, &shared, &events).await;
        _ = events.send(ConnectionEvent::Disconnected);
        if is_permanent_rejection(&problem) {
            return problem;
        }
        if started.elapsed() > STABLE_CONNECTION {
            (backoff, last_logged) = (Backoff::default(), None);
        }
        // A slot that closed the connection in order to exit is gone by then, and logs no warning.
        sleep(backoff.next_pause()).await;
        if last_logged.as_ref() != Some(&problem) {
            tracing::warn!("{problem}; trying again");
            last_logged = Some(problem);
        }
    }
}

fn is_permanent_rejection(problem: &Problem) -> bool {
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

/// Opens one connection, and relays messages until it fails. While it is open, it is counted in
/// `connections`.
async fn run_session(
    client: &Client,
    hello: &Hello,
    SharedState { connections, seeds, .. }: &SharedState,
    events: &mpsc::UnboundedSender<ConnectionEvent>,
) -> Result<Infallible> {
    let upgraded = client.open_session(&generate_key()).await?;
    let config = WebSocketConfig::default().read_buffer_size(16 << 10);
    let (mut sink, mut stream) =
        WebSocketStream::from_raw_socket(upgraded, Role::Client, Some(config)).await.split();
    let mut receive = async |limit| loop {
        let message = timeout(limit, stream.next())
            .await
            .map_err(|_| connection_lost("it stopped responding"))?;
        match message.ok_or_else(|| connection_lost("it closed"))?.map_err(connection_lost)? {
            Message::Binary(bytes) => match ToWorker::decode(&bytes)? {
                ToWorker::Dismissed(problem) => return Err(problem),
                message => return Ok(message),
            },
            _ => continue,
        }
    };

    sink.send(Message::binary(ToCoordinator::Hello(Box::new(hello.clone())).encode()))
        .await
        .map_err(connection_lost)?;
    let ToWorker::Welcome { lease_ms, seeds: terms, .. } = receive(WELCOME_TIMEOUT).await? else {
        return Err(connection_lost("its first message was not `Welcome`"));
    };
    seeds.set_terms(terms);
    tracing::info!(worker = hello.number, "connected to the coordinator");
    let lease = Duration::from_millis(lease_ms);
    let (urgent, mut urgent_queue) = mpsc::unbounded_channel();
    let (bulk, mut bulk_queue) = mpsc::channel(1);
    _ = events.send(ConnectionEvent::Connected { sender: MessageSender { urgent, bulk }, lease });

    let reading = async {
        loop {
            // The coordinator answers each of a lease's three renewals, so silence is a failure.
            _ = events
                .send(ConnectionEvent::Message(receive(lease.max(Duration::from_secs(5))).await?));
        }
    };
    let writing = async {
        loop {
            let next = tokio::select! {
                biased;
                message = urgent_queue.recv() => message,
                message = bulk_queue.recv() => message.flatten(),
            };
            let Some(message) = next else {
                _ = sink.close().await;
                return Err(connection_lost("the worker closed it"));
            };
            sink.send(Message::binary(message)).await.map_err(connection_lost)?;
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

fn connection_lost(why: impl std::fmt::Display) -> Problem {
    let message = format!("the connection to the coordinator was lost: {why}");
    Problem::new(Code::CoordinatorUnreachable, message, "the worker connects again by itself")
}
