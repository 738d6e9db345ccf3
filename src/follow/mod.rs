//! Follows a request to its end, showing its output as if the command ran here.

mod paths;
mod printer;

use std::{convert::Infallible, time::Duration};

use toki_client::Follower;
use toki_model::{RequestId, RequestState, Result, Summary};
use toki_wire::{Event, Progress};
use tokio::{sync::watch, time::sleep};

pub(crate) use self::{
    paths::Rewriter,
    printer::{Printer, View},
};
use crate::connection::Connection;

/// An `attached` follower keeps saying that it is there, however slowly its output is read.
pub(crate) async fn follow(
    connection: &Connection,
    mut follower: Follower,
    printer: Printer,
    attached: bool,
) -> Result<Summary> {
    let id = follower.id().clone();
    let (pace, paced) = watch::channel(None);
    let relay = async {
        let mut last: Option<Progress> = None;
        loop {
            match connection.insist(async |client| follower.next(client).await).await? {
                Event::Progress(progress) => {
                    pace.send_replace(
                        attached.then(|| Duration::from_millis(progress.attend_every_ms)),
                    );
                    if last.as_ref().is_some_and(|last| last.attempt != progress.attempt) {
                        printer.start_log().await;
                    }
                    if let Some(news) = news(last.as_ref(), &progress) {
                        printer.note(news).await;
                    }
                    last = Some(progress);
                }
                Event::Log(bytes) => printer.log(bytes).await,
                Event::End(summary) => return Ok(*summary),
                Event::Pulse | Event::Failure(_) => {}
            }
        }
    };
    let ended = tokio::select! {
        ended = relay => ended,
        never = attend(connection, &id, paced) => match never {},
    };
    printer.finish().await;
    ended
}

async fn attend(
    connection: &Connection,
    id: &RequestId,
    mut paced: watch::Receiver<Option<Duration>>,
) -> Infallible {
    loop {
        let Ok(Some(pause)) = paced.wait_for(Option::is_some).await.map(|pause| *pause) else {
            return std::future::pending().await;
        };
        sleep(pause).await;
        // If the coordinator is away, the follower is the one to say so.
        _ = connection.once(async |client| client.attend(id).await).await;
    }
}

fn news(last: Option<&Progress>, now: &Progress) -> Option<String> {
    if last == Some(now) {
        return None;
    }
    match (now.state, now.position, &now.worker) {
        (RequestState::Queued, Some(position), _) => {
            Some(format!("queued at position {position} ({})", now.request))
        }
        (RequestState::Running, _, Some(worker)) => Some(format!("running on {worker}")),
        (RequestState::Indeterminate, _, None) if last.is_some() => {
            Some("the worker has lost its lease".to_owned())
        }
        (RequestState::Indeterminate, _, Some(worker)) => Some(format!("{worker} is back")),
        _ => None,
    }
}
