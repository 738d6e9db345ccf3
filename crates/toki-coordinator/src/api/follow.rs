//! Streams a request's events to one follower. Followers pull by offset, so a slow one stalls nobody.

use std::{convert::Infallible, sync::Arc, time::Duration};

use axum::{
    body::Body,
    http::header::CONTENT_TYPE,
    response::{IntoResponse, Response},
};
use toki_ledger::FollowState;
use toki_model::{AttemptId, Code, RequestId, RequestState, Result, Secret};
use toki_wire::{Cursor, Event, PULSE_INTERVAL, Progress};
use tokio::{
    sync::{mpsc, watch},
    task::block_in_place,
    time::{Instant, sleep, sleep_until},
};

use super::{App, extract::Bearer};
use crate::hub::{Tail, Topic};

const LOG_EVENT_BYTES: usize = 256 << 10;

/// Takes encoded events. It fails only when the client has gone, and then [`stream`] ends the task.
type Out = mpsc::Sender<Vec<u8>>;

pub(super) fn stream(app: Arc<App>, caller: Bearer, id: RequestId, cursor: Cursor) -> Response {
    let (out, mut events) = mpsc::channel(4);
    app.tasks.clone().spawn(async move {
        let mut follower = Follower { app: &app, out: &out, id, cursor, told: None };
        let stopped = async {
            app.stopping.cancelled().await;
            // Long enough to pass on an end that has just come.
            sleep(app.poll_interval()).await;
        };
        let followed = tokio::select! {
            followed = follower.follow() => followed,
            Err(problem) = keep_alive(&app, &caller.token, &out) => Err(problem),
            () = out.closed() => Ok(()),
            () = stopped => Ok(()),
        };
        if let Err(problem) = followed {
            follower.send(Event::Failure(problem)).await;
        }
    });
    let body = futures_util::stream::poll_fn(move |context| {
        events.poll_recv(context).map(|event| event.map(Ok::<_, Infallible>))
    });
    ([(CONTENT_TYPE, "application/vnd.toki.events")], Body::from_stream(body)).into_response()
}

/// Sends pulses, and fails once the credential is revoked.
async fn keep_alive(app: &App, token: &Secret, out: &Out) -> Result<Infallible> {
    loop {
        for _ in 0..PULSE_INTERVAL.as_secs() {
            sleep(Duration::from_secs(1)).await;
            match app.hub.glance(|ledger| ledger.authenticate(token)) {
                Err(problem) if problem.code != Code::LedgerUnavailable => return Err(problem),
                _ => {}
            }
        }
        _ = out.try_send(Event::Pulse.encode());
    }
}

struct Follower<'a> {
    app: &'a App,
    out: &'a Out,
    id: RequestId,
    cursor: Cursor,
    told: Option<Progress>,
}

impl Follower<'_> {
    async fn follow(&mut self) -> Result<()> {
        let hub = &self.app.hub;
        let topic = hub.changes(&self.id);
        let mut changes = topic.subscribe();
        // Held from one look to the next, so that the log's last bytes need not be read back.
        let mut held: Option<Topic<Tail>> = None;
        loop {
            changes.mark_unchanged();
            let sighting = hub.glance(|ledger| ledger.sight(&self.id))?;
            self.tell(&sighting.progress).await;

            let attempt = self.cursor.attempt.clone().filter(|_| !self.cursor.silent);
            let topic = attempt.as_ref().map(|attempt| hub.tail(attempt)).unwrap_or_default();
            let (mut tail, mut buffer) = (held.insert(topic).subscribe(), Vec::new());
            let look_again = Instant::now() + self.pause(&sighting.progress);
            loop {
                if let Some(attempt) = &attempt {
                    self.send_log(attempt, sighting.log_length, &mut tail, &mut buffer).await?;
                }
                if sighting.settled || self.cursor.snapshot {
                    if self.end(&sighting).await? {
                        return Ok(());
                    }
                    break;
                }
                tokio::select! {
                    biased;
                    _ = changes.changed() => break,
                    () = sleep_until(look_again) => break,
                    _ = tail.changed() => {}
                }
            }
        }
    }

    /// How long to wait for word of a change before looking for one.
    fn pause(&self, progress: &Progress) -> Duration {
        const LONGEST: Duration = Duration::from_secs(2);
        let interval = self.app.poll_interval();
        match (progress.state, progress.position) {
            // Far back in a queue, nothing is about to happen.
            (_, Some(position)) => LONGEST.min(interval * (1 + position / 100).min(100) as u32),
            (RequestState::Running, _) if !self.app.hub.ledger().is_shared() => LONGEST,
            _ => interval,
        }
    }

    async fn tell(&mut self, progress: &Progress) {
        if self.cursor.attempt != progress.attempt {
            (self.cursor.attempt, self.cursor.offset) = (progress.attempt.clone(), 0);
        }
        if self.told.as_ref() != Some(progress) {
            self.told = Some(progress.clone());
            self.send(Event::Progress(progress.clone())).await;
        }
    }

    /// Sends all that there is, of which at least `stored` bytes are in the ledger.
    async fn send_log(
        &mut self,
        attempt: &AttemptId,
        stored: u64,
        tail: &mut watch::Receiver<Tail>,
        buffer: &mut Vec<u8>,
    ) -> Result<()> {
        loop {
            let offset = self.cursor.offset;
            let (event, is_stored) = {
                let tail = tail.borrow_and_update();
                let piece = tail.from(offset).chunks(LOG_EVENT_BYTES).next();
                (piece.map(|piece| self.advance(piece)), offset < stored.max(tail.start()))
            };
            if let Some(event) = event {
                _ = self.out.send(event).await;
            } else if is_stored {
                let bytes = block_in_place(|| self.app.hub.read_log(attempt, offset, buffer))?;
                for piece in bytes.chunks(LOG_EVENT_BYTES) {
                    _ = self.out.send(self.advance(piece)).await;
                }
            }
            if self.cursor.offset == offset {
                return Ok(());
            }
        }
    }

    /// Moves the cursor past the next piece of the log, and gives its event.
    fn advance(&mut self, piece: &[u8]) -> Vec<u8> {
        self.cursor.offset += piece.len() as u64;
        Event::encode_log(piece)
    }

    /// Sends the summary, unless the request has moved on since the log that was sent.
    async fn end(&self, seen: &FollowState) -> Result<bool> {
        let ledger = self.app.hub.ledger();
        let mut summary = self.app.hub.glance(|ledger| ledger.summary(&self.id))?;
        if !summary.result.findings.failures.is_empty() {
            // What history says of them takes more than a glance.
            summary = block_in_place(|| self.app.summary(&self.id))?;
        }
        let moved_on =
            (summary.state, &summary.attempt) != (seen.progress.state, &seen.progress.attempt);
        if moved_on && !self.cursor.snapshot {
            return Ok(false);
        }
        if seen.settled && summary.state == RequestState::Indeterminate {
            block_in_place(|| ledger.dismiss_client(&self.id))?;
        }
        self.send(Event::End(Box::new(summary))).await;
        Ok(true)
    }

    async fn send(&self, event: Event) {
        _ = self.out.send(event.encode()).await;
    }
}
