//! Follows a request, and tells a caller who asked for progress where it stands.

use std::time::Duration;

use rmcp::{RoleServer, model::ProgressNotificationParam, service::RequestContext};
use toki_client::Follower;
use toki_model::{RequestId, Result, Summary, abridge};
use toki_wire::{Cursor, Event, Progress};
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};

use super::lines::Lines;
use crate::connection::Connection;

/// However much a command prints.
const SHORTEST_PAUSE: Duration = Duration::from_millis(500);
/// However little: some clients wait only for as long as they hear of progress.
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
const LINE: usize = 200;

pub(super) async fn follow(
    connection: &Connection,
    id: RequestId,
    caller: &RequestContext<RoleServer>,
) -> Result<Summary> {
    let token = caller.meta.get_progress_token();
    let (latest, mut heard) = watch::channel(format!("{id} is accepted"));
    let mut follower = Follower::new(id, Cursor { silent: token.is_none(), ..Cursor::default() });
    let listen = async {
        let (mut lines, mut standing) = (Lines::default(), String::new());
        loop {
            match connection.insist(async |client| follower.next(client).await).await? {
                Event::Progress(progress) => {
                    lines.follow(&progress);
                    standing = describe(&progress);
                    latest.send_replace(standing.clone());
                }
                Event::Log(bytes) => {
                    let mut last = None;
                    lines.read(&bytes, |line| {
                        last = Some(line).filter(|line| !line.trim().is_empty()).or(last.take());
                    });
                    if let Some(line) = last {
                        latest.send_replace(format!("{standing}: {}", abridge(line.trim(), LINE)));
                    }
                }
                Event::End(summary) => return Ok(*summary),
                Event::Pulse | Event::Failure(_) => {}
            }
        }
    };
    let Some(token) = token else { return listen.await };
    let tell = async {
        let mut told = 0.0;
        loop {
            told += 1.0;
            let message = heard.borrow_and_update().clone();
            let progress =
                ProgressNotificationParam::new(token.clone(), told).with_message(message);
            _ = caller.peer.notify_progress(progress).await;
            sleep(SHORTEST_PAUSE).await;
            _ = timeout(LONGEST_PAUSE, heard.changed()).await;
        }
    };
    tokio::select! {
        biased;
        never = tell => never,
        ended = listen => ended,
    }
}

fn describe(Progress { request, state, position, worker, .. }: &Progress) -> String {
    match (position, worker) {
        (Some(position), _) => format!("{request} is {state} at position {position}"),
        (_, Some(worker)) => format!("{request} is {state} on {worker}"),
        _ => format!("{request} is {state}"),
    }
}
