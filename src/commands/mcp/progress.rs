//! Follows a request, and sends progress notifications to a caller that asked for them.

use std::time::Duration;

use rmcp::model::ProgressNotificationParam;
use toki_model::{FullSummary, RequestId, Result, abridge};
use toki_run::{LogMode, RunEvent, RunHandle};
use toki_wire::Progress;
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};

use super::{lines::LineReader, server::Caller};
use crate::{connection::Connection, console::describe_blocker};

/// The least time between notifications, however much a command prints.
const MIN_INTERVAL: Duration = Duration::from_millis(500);
/// The longest wait for news. Some clients give up on a call that sends no progress.
const MAX_SILENCE: Duration = Duration::from_secs(10);
/// The most bytes of the command's latest line that a notification quotes.
const MAX_QUOTE: usize = 200;

/// Awaits `accepted`, and meanwhile tells a caller with a progress token that the source is being sent.
pub(super) async fn while_submitting<T>(accepted: impl Future<Output = T>, caller: &Caller) -> T {
    let Some(token) = caller.meta.get_progress_token() else { return accepted.await };
    let notify = async {
        let mut sent = 0.0;
        loop {
            sleep(if sent == 0.0 { MIN_INTERVAL } else { MAX_SILENCE / 2 }).await;
            sent += 1.0;
            // Progress must rise, and that of the request starts at 1.
            let progress = ProgressNotificationParam::new(token.clone(), sent / (sent + 1.0));
            _ = caller.peer.notify_progress(progress.with_message("sending the source")).await;
        }
    };
    tokio::select! {
        accepted = accepted => accepted,
        never = notify => never,
    }
}

/// Waits for the request to end, and returns its summary. If the call has a progress token, it is
/// sent the request's state meanwhile, with what it waits behind or its latest line.
pub(super) async fn follow(
    connection: &Connection,
    id: RequestId,
    caller: &Caller,
) -> Result<FullSummary> {
    if caller.meta.get_progress_token().is_none() {
        return RunHandle::new(connection, id).follow(async |_| ()).await;
    }
    let (latest, messages) = watch::channel(format!("{id} is accepted"));
    let (mut lines, mut status) = (LineReader::default(), String::new());
    let on_event = async |event| match event {
        RunEvent::Progress(progress) => {
            status = describe(&progress);
            latest.send_replace(status.clone());
        }
        RunEvent::Behind(blockers) => {
            let blockers: Vec<_> = blockers.iter().map(describe_blocker).collect();
            latest.send_replace(format!("{status}, behind {}", blockers.join("; ")));
        }
        RunEvent::LogStart(_) | RunEvent::NextShard => lines = LineReader::default(),
        RunEvent::Log(entries) => {
            if let Some(line) = lines.read(entries).iter().rfind(|line| !line.trim().is_empty()) {
                latest.send_replace(format!("{status}: {}", abridge(line.trim(), MAX_QUOTE)));
            }
        }
        _ => {}
    };
    relay(RunHandle::with_log(connection, id, LogMode::Live).follow(on_event), messages, caller)
        .await
}

/// Awaits `work`, and meanwhile sends the latest of `messages` to a caller with a progress token.
pub(super) async fn relay<T>(
    work: impl Future<Output = T>,
    mut messages: watch::Receiver<String>,
    caller: &Caller,
) -> T {
    let Some(token) = caller.meta.get_progress_token() else { return work.await };
    let notify = async {
        let mut sent = 0.0;
        loop {
            sent += 1.0;
            let message = messages.borrow_and_update().clone();
            let progress =
                ProgressNotificationParam::new(token.clone(), sent).with_message(message);
            _ = caller.peer.notify_progress(progress).await;
            sleep(MIN_INTERVAL).await;
            _ = timeout(MAX_SILENCE, messages.changed()).await;
        }
    };
    tokio::select! {
        biased;
        never = notify => never,
        result = work => result,
    }
}

fn describe(Progress { request, state, position, worker, .. }: &Progress) -> String {
    match (position, worker) {
        (Some(position), _) => format!("{request} is {state} at position {position}"),
        (_, Some(worker)) => format!("{request} is {state} on {worker}"),
        _ => format!("{request} is {state}"),
    }
}
