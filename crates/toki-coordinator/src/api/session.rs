//! Carries a [`Link`] over a WebSocket.

use std::{sync::Arc, time::Duration};

use axum::{
    extract::ws::{Message, WebSocket, WebSocketUpgrade, rejection::WebSocketUpgradeRejection},
    response::Response,
};
use toki_model::{Code, Problem, Result, Secret};
use toki_wire::{MESSAGE_LIMIT, ToCoordinator, ToWorker};
use tokio::{
    sync::mpsc,
    task::block_in_place,
    time::{self, Instant, timeout},
};

use super::{
    App, Failure, State,
    extract::{Caller, invalid},
};
use crate::Link;

const HELLO_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) async fn connect(
    app: State,
    caller: Caller,
    upgrade: Result<WebSocketUpgrade, WebSocketUpgradeRejection>,
) -> Result<Response, Failure> {
    let upgrade = upgrade.map_err(invalid)?.read_buffer_size(16 << 10);
    Ok(upgrade.max_message_size(MESSAGE_LIMIT).max_frame_size(MESSAGE_LIMIT).on_upgrade(
        move |mut socket| {
            app.tasks.clone().track_future(async move {
                let Err(problem) = attend(&app, &caller.token, &mut socket).await else { return };
                tracing::warn!(subject = %caller.identity.subject, "{problem}");
                if is_lasting(&problem) {
                    _ = socket.send(Message::binary(ToWorker::Dismissed(problem).encode())).await;
                }
            })
        },
    ))
}

/// Makes the dispatches that were asked for while another was under way.
pub(crate) async fn keep_dispatching(app: Arc<App>) {
    while app.stopping.run_until_cancelled(app.hub.dispatch_is_wanted()).await.is_some() {
        // The sweep dispatches too, and reports a ledger that does not answer.
        _ = block_in_place(|| app.hub.dispatch_again());
    }
}

/// Whether connecting again would end the same way.
fn is_lasting(problem: &Problem) -> bool {
    matches!(
        problem.code,
        Code::VersionUnsupported
            | Code::WorkerAlreadyConnected
            | Code::CredentialRevoked
            | Code::Unauthenticated
    )
}

async fn attend(app: &App, token: &Secret, socket: &mut WebSocket) -> Result<()> {
    let Ok(Some(first)) = timeout(HELLO_TIMEOUT, next(socket)).await else { return Ok(()) };
    let ToCoordinator::Hello(hello) = first? else {
        return Err(invalid("a worker must say hello first"));
    };
    let (outlet, mut outgoing) = mpsc::unbounded_channel();
    let mut link = block_in_place(|| Link::open(Arc::clone(&app.hub), token, hello, outlet))?;
    let carried = carry(app, &mut link, socket, &mut outgoing).await;
    carried.and(block_in_place(|| link.close()))
}

async fn carry(
    app: &App,
    link: &mut Link,
    socket: &mut WebSocket,
    outgoing: &mut mpsc::UnboundedReceiver<ToWorker>,
) -> Result<()> {
    // Far longer than a lease, since one large report on a slow link is a silence too.
    let patience = (app.hub.ledger().policy().lease * 10).max(Duration::from_secs(60));
    let mut last_heard = Instant::now();
    // Only followers on other coordinators wait for a flush.
    let every =
        if app.hub.ledger().is_shared() { app.poll_interval() } else { Duration::from_secs(1) };
    let mut flush_at = None;
    loop {
        flush_at =
            (link.unstored() > 0).then(|| flush_at.unwrap_or_else(|| Instant::now() + every));
        tokio::select! {
            biased;
            Some(message) = outgoing.recv() => {
                let sent = timeout(patience, socket.send(Message::binary(message.encode()))).await;
                if !matches!(sent, Ok(Ok(()))) || matches!(message, ToWorker::Dismissed(_)) {
                    return Ok(());
                }
            }
            () = app.stopping.cancelled() => return Ok(()),
            () = time::sleep_until(flush_at.unwrap_or(last_heard)), if flush_at.is_some() => {
                block_in_place(|| link.flush())?;
                flush_at = None;
            }
            message = next(socket) => {
                let Some(message) = message.transpose()? else { return Ok(()) };
                if let Some(message) = link.receive_in_memory(message) {
                    block_in_place(|| link.receive(message))?;
                }
                last_heard = Instant::now();
            }
            () = time::sleep_until(last_heard + patience) => return Ok(()),
        }
    }
}

/// None once the connection has closed.
async fn next(socket: &mut WebSocket) -> Option<Result<ToCoordinator>> {
    loop {
        match socket.recv().await?.ok()? {
            Message::Binary(bytes) => return Some(ToCoordinator::decode(&bytes)),
            Message::Close(_) => return None,
            Message::Text(_) | Message::Ping(_) | Message::Pong(_) => {}
        }
    }
}
