//! Streams a request's events to one follower. Each follower reads the log at its own offset, so a
//! slow one delays nobody else.

use std::{convert::Infallible, sync::Arc, time::Duration};

use axum::{
    body::Body,
    http::header::CONTENT_TYPE,
    response::{IntoResponse, Response},
};
use toki_ledger::{FollowState, PolledRequests};
use toki_model::{AttemptId, Code, Extended, RequestId, RequestState, Result, Secret};
use toki_wire::{Cursor, Event, HEARTBEAT_INTERVAL, Progress, ProgressDetails};
use tokio::{
    sync::{mpsc, watch},
    task::block_in_place,
    time::{Instant, sleep, sleep_until},
};

use super::{app::App, extract::Authenticated};
use crate::hub::{tail::Tail, topics::Topic};

/// The most log bytes in one event.
const LOG_EVENT_BYTES: usize = 256 << 10;

/// How often a queued request's follower is told what it waits behind. A request that starts sooner
/// costs no such query.
const BLOCKERS_INTERVAL: Duration = Duration::from_secs(1);
/// The last position in the queue at which a follower is told that, which bounds the cost.
const MAX_POSITION_WITH_BLOCKERS: u64 = 100;
/// How often a follower reads the ledger when it expects to be notified of every change.
const SLOWEST_POLL: Duration = Duration::from_secs(2);

/// The channel for encoded events. Sending fails only when the client has gone, and [`stream`] then
/// ends the task.
type EventSender = mpsc::Sender<Vec<u8>>;

/// Returns a response that streams the request's events from `cursor` on.
pub(super) fn stream(
    app: Arc<App>,
    caller: Authenticated,
    id: RequestId,
    cursor: Cursor,
) -> Response {
    let (out, mut events) = mpsc::channel(4);
    app.tasks.clone().spawn(async move {
        let next_blockers = Instant::now() + BLOCKERS_INTERVAL;
        let mut follower =
            Follower { app: &app, out: &out, id, cursor, last_progress: None, next_blockers };
        let stopped = async {
            app.stopping.cancelled().await;
            // Wait long enough to deliver a result that has just arrived.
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

/// Wakes followers for the changes that other coordinators make. It is not part of the sweep, which
/// may wait for their locks. Its last poll follows the stop, for a result that has just arrived.
pub(crate) async fn keep_polling(app: Arc<App>) {
    let (mut last, mut goes_on) = (PolledRequests::default(), app.hub.ledger().is_shared());
    while goes_on {
        goes_on = app.stopping.run_until_cancelled(sleep(app.poll_interval())).await.is_some();
        // The error can be ignored: the sweep reports an unavailable ledger.
        _ = block_in_place(|| app.hub.poll_changes(&mut last));
    }
}

/// Sends keep-alive events. It returns only by failing, when the credential is revoked.
async fn keep_alive(app: &App, token: &Secret, out: &EventSender) -> Result<Infallible> {
    loop {
        for _ in 0..HEARTBEAT_INTERVAL.as_secs() {
            sleep(Duration::from_secs(1)).await;
            match app.hub.point_read(|ledger| ledger.authenticate(token)) {
                Err(problem) if problem.code != Code::LedgerUnavailable => return Err(problem),
                _ => {}
            }
        }
        _ = out.try_send(Event::Pulse.encode());
    }
}

/// The state of one event stream.
struct Follower<'a> {
    app: &'a App,
    out: &'a EventSender,
    id: RequestId,
    /// The attempt and log offset that have been sent.
    cursor: Cursor,
    /// The last progress that was sent.
    last_progress: Option<Extended<Progress, ProgressDetails>>,
    /// When to look next at what the request waits behind, if it is queued then.
    next_blockers: Instant,
}

impl Follower<'_> {
    /// Sends progress and log events until the request ends.
    async fn follow(&mut self) -> Result<()> {
        let hub = &self.app.hub;
        let topic = hub.changes(&self.id);
        let mut changes = topic.subscribe();
        // The tail is kept between polls, so that the log's last bytes need not be read from
        // storage.
        let mut kept_tail: Option<Topic<Tail>> = None;
        loop {
            changes.mark_unchanged();
            let state = hub.point_read(|ledger| ledger.follow_state(&self.id, &self.cursor))?;
            self.send_progress(&state).await?;

            let attempt = self.cursor.attempt.clone().filter(|_| !self.cursor.silent);
            let topic = attempt.as_ref().map(|attempt| hub.tail(attempt)).unwrap_or_default();
            let (mut tail, mut buffer) = (kept_tail.insert(topic).subscribe(), Vec::new());
            let next_poll = Instant::now() + self.poll_delay(&state.progress);
            loop {
                if let Some(attempt) = &attempt {
                    self.send_log(attempt, state.log_length, &mut tail, &mut buffer).await?;
                }
                if state.has_next_log {
                    break;
                }
                if state.settled || self.cursor.snapshot {
                    if self.finish_if_unchanged(&state).await? {
                        return Ok(());
                    }
                    break;
                }
                tokio::select! {
                    biased;
                    _ = changes.changed() => break,
                    () = sleep_until(next_poll) => break,
                    _ = tail.changed() => {}
                }
            }
        }
    }

    /// Returns how long to wait for a change notification before polling the ledger.
    fn poll_delay(&self, progress: &Progress) -> Duration {
        match (progress.state, progress.position) {
            // No notification says that the queue has moved.
            (_, Some(..=MAX_POSITION_WITH_BLOCKERS)) => BLOCKERS_INTERVAL,
            (RequestState::Queued | RequestState::Running, _) => SLOWEST_POLL,
            // The request may settle when a time-out passes.
            _ => self.app.poll_interval(),
        }
    }

    /// Sends the progress if it or its details have changed. A new attempt restarts the log at offset 0.
    async fn send_progress(&mut self, state: &FollowState) -> Result<()> {
        let progress = &state.progress;
        if self.cursor.attempt != progress.attempt {
            (self.cursor.attempt, self.cursor.offset) = (progress.attempt.clone(), 0);
        }
        let mut progress = Extended { base: progress.clone(), details: self.details(progress)? };
        progress.details.sharded = state.is_group;
        if self.last_progress.as_ref() != Some(&progress) {
            _ = self.out.send(Event::encode_progress(&progress)).await;
            self.last_progress = Some(progress);
        }
        Ok(())
    }

    /// Returns what a queued request waits behind. Whoever may follow a request may also list all
    /// others, so this reveals nothing new.
    fn details(&mut self, progress: &Progress) -> Result<ProgressDetails> {
        let mut details = ProgressDetails::default();
        if progress.position.is_none_or(|position| position > MAX_POSITION_WITH_BLOCKERS) {
            return Ok(details);
        }
        if Instant::now() >= self.next_blockers {
            details.behind = block_in_place(|| self.app.hub.ledger().blockers(&self.id))?;
            self.next_blockers = Instant::now() + BLOCKERS_INTERVAL;
        } else if let Some(last) = &self.last_progress {
            details.clone_from(&last.details);
        }
        Ok(details)
    }

    /// Sends the rest of the log, from storage and from the in-memory tail. At least `stored` bytes
    /// are in the ledger.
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
                let chunk = tail.bytes_from(offset).chunks(LOG_EVENT_BYTES).next();
                (chunk.map(|chunk| self.advance(chunk)), offset < stored.max(tail.start()))
            };
            if let Some(event) = event {
                _ = self.out.send(event).await;
            } else if is_stored {
                let bytes = block_in_place(|| self.app.hub.read_log(attempt, offset, buffer))?;
                for chunk in bytes.chunks(LOG_EVENT_BYTES) {
                    _ = self.out.send(self.advance(chunk)).await;
                }
            }
            if self.cursor.offset == offset {
                return Ok(());
            }
        }
    }

    /// Moves the cursor past this chunk of the log, and returns its encoded event.
    fn advance(&mut self, chunk: &[u8]) -> Vec<u8> {
        self.cursor.offset += chunk.len() as u64;
        Event::encode_log(chunk)
    }

    /// Sends the final summary and returns `true`, unless the request's state or attempt has
    /// changed since it was `seen`.
    async fn finish_if_unchanged(&self, seen: &FollowState) -> Result<bool> {
        let ledger = self.app.hub.ledger();
        let mut summary = self.app.hub.point_read(|ledger| ledger.summary(&self.id))?;
        if !summary.result.findings.failures.is_empty() {
            // Failure history takes more than a point read, so it must not block this thread.
            summary = block_in_place(|| self.app.summary(&self.id))?;
        }
        let moved_on =
            (summary.state, &summary.attempt) != (seen.progress.state, &seen.latest_attempt);
        if moved_on && !self.cursor.snapshot {
            return Ok(false);
        }
        if seen.settled && summary.state == RequestState::Indeterminate {
            block_in_place(|| ledger.detach_client(&self.id))?;
        }
        _ = self.out.send(Event::encode_end(&summary)).await;
        Ok(true)
    }

    async fn send(&self, event: Event) {
        _ = self.out.send(event.encode()).await;
    }
}
