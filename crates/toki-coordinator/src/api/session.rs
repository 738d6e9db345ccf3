//! The route for workers' WebSockets, which connects each to a [`Link`], and the dispatch task.

use std::{sync::Arc, time::Duration};

use axum::{
    extract::ws::{Message, WebSocket, WebSocketUpgrade, rejection::WebSocketUpgradeRejection},
    response::Response,
};
use toki_model::{FaultKind, Problem, Result, Secret};
use toki_wire::{MESSAGE_LIMIT, ToCoordinator, ToWorker};
use tokio::{
    sync::mpsc,
    task::block_in_place,
    time::{self, Instant, timeout},
};

use super::{
    app::{App, State},
    extract::{Caller, invalid},
    failure::Failure,
};
use crate::Link;

/// How long a new connection has to send its `Hello`.
const HELLO_TIMEOUT: Duration = Duration::from_secs(10);

/// Upgrades the connection to a WebSocket, and serves the worker on it.
pub(super) async fn connect(
    app: State,
    caller: Caller,
    upgrade: Result<WebSocketUpgrade, WebSocketUpgradeRejection>,
) -> Result<Response, Failure> {
    let upgrade = upgrade.map_err(invalid)?.read_buffer_size(16 << 10);
    Ok(upgrade.max_message_size(MESSAGE_LIMIT).max_frame_size(MESSAGE_LIMIT).on_upgrade(
        move |mut socket| {
            app.tasks.clone().track_future(async move {
                let Err(problem) = serve_worker(&app, &caller.token, &mut socket).await else {
                    return;
                };
                tracing::warn!(subject = %caller.identity.subject, "{problem}");
                if is_permanent(&problem) {
                    _ = socket.send(Message::binary(ToWorker::Dismissed(problem).encode())).await;
                }
            })
        },
    ))
}

/// Runs the dispatches that were requested while another was in progress.
pub(crate) async fn keep_dispatching(app: Arc<App>) {
    while app.stopping.run_until_cancelled(app.hub.dispatch_requested()).await.is_some() {
        // The error can be ignored: the sweep dispatches too, and reports an unavailable ledger.
        _ = block_in_place(|| app.hub.dispatch_again());
    }
}

/// Returns whether reconnecting would fail in the same way.
fn is_permanent(problem: &Problem) -> bool {
    problem.code.fault() == FaultKind::Access
}

/// Serves one worker, from its `Hello` until the connection ends.
async fn serve_worker(app: &App, token: &Secret, socket: &mut WebSocket) -> Result<()> {
    let Ok(Some(first)) = timeout(HELLO_TIMEOUT, next_message(socket)).await else { return Ok(()) };
    let ToCoordinator::Hello(hello) = first? else {
        return Err(invalid("a worker's first message must be a hello"));
    };
    let (sender, mut outgoing) = mpsc::unbounded_channel();
    let mut link = block_in_place(|| Link::open(Arc::clone(&app.hub), token, *hello, sender))?;
    let exchanged = exchange_messages(app, &mut link, socket, &mut outgoing).await;
    exchanged.and(block_in_place(|| link.close()))
}

/// Passes messages both ways and flushes the log, until the connection closes or times out.
async fn exchange_messages(
    app: &App,
    link: &mut Link,
    socket: &mut WebSocket,
    outgoing: &mut mpsc::UnboundedReceiver<ToWorker>,
) -> Result<()> {
    // Far longer than a lease, since nothing is heard while a large report crosses a slow network.
    let silence_limit = (app.hub.ledger().policy().lease * 10).max(Duration::from_secs(60));
    let mut last_heard = Instant::now();
    // Flush often only if there can be followers on other coordinators, who read the stored log.
    let flush_interval =
        if app.hub.ledger().is_shared() { app.poll_interval() } else { Duration::from_secs(1) };
    let mut flush_at = None;
    loop {
        flush_at = (link.unstored_bytes() > 0)
            .then(|| flush_at.unwrap_or_else(|| Instant::now() + flush_interval));
        tokio::select! {
            biased;
            Some(message) = outgoing.recv() => {
                let sent = timeout(silence_limit, socket.send(Message::binary(message.encode()))).await;
                if !matches!(sent, Ok(Ok(()))) || matches!(message, ToWorker::Dismissed(_)) {
                    return Ok(());
                }
            }
            () = app.stopping.cancelled() => return Ok(()),
            () = time::sleep_until(flush_at.unwrap_or(last_heard)), if flush_at.is_some() => {
                block_in_place(|| link.flush())?;
                flush_at = None;
            }
            message = next_message(socket) => {
                let Some(message) = message.transpose()? else { return Ok(()) };
                if let Some(message) = link.receive_in_memory(message) {
                    block_in_place(|| link.receive(message))?;
                }
                last_heard = Instant::now();
            }
            () = time::sleep_until(last_heard + silence_limit) => return Ok(()),
        }
    }
}

/// Returns the worker's next message, or `None` once the connection has closed.
async fn next_message(socket: &mut WebSocket) -> Option<Result<ToCoordinator>> {
    loop {
        match socket.recv().await?.ok()? {
            Message::Binary(bytes) => return Some(ToCoordinator::decode(&bytes)),
            Message::Close(_) => return None,
            Message::Text(_) | Message::Ping(_) | Message::Pong(_) => {}
        }
    }
}
