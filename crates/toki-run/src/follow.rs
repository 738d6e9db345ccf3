//! Reads a request's event stream to its end, and sends an attached client's heartbeat.

use std::{convert::Infallible, future, time::Duration};

use toki_client::Follower;
use toki_model::{FullSummary, RequestId, Result};
use toki_wire::{Event, LogFrame, LogReader, Progress, ProgressDetails};
use tokio::{sync::watch, time::sleep};

use crate::{
    client::ReconnectingClient,
    event::{LogEntry, RunEvent},
};

/// Passes the request's events to `on_event` until the stream ends, and returns its summary.
pub(crate) async fn follow(
    client: &ReconnectingClient,
    mut follower: Follower,
    is_attached: bool,
    mut on_event: impl AsyncFnMut(RunEvent),
) -> Result<FullSummary> {
    let id = follower.id().clone();
    let (set_interval, interval) = watch::channel(None);
    let relay = async {
        let mut decoder = EventDecoder::default();
        loop {
            match client.retry(async |api| follower.next(api).await).await? {
                Event::Progress(progress) => {
                    let every = Duration::from_millis(progress.attend_every_ms);
                    set_interval.send_replace(is_attached.then_some(every));
                    let ProgressDetails { behind, sharded, .. } = follower.progress_details();
                    decoder.is_sharded = sharded;
                    for event in decoder.progress(progress) {
                        on_event(event).await;
                    }
                    if !behind.is_empty() {
                        on_event(RunEvent::Behind(behind)).await;
                    }
                }
                Event::Log(bytes) => on_event(decoder.log(&bytes)).await,
                Event::End(summary) => {
                    return Ok(FullSummary { base: *summary, details: follower.details().clone() });
                }
                // The follower handles both itself.
                Event::Pulse | Event::Failure(_) => {}
            }
        }
    };
    // The heartbeat is a future of its own, so that a slow `on_event` cannot delay it.
    tokio::select! {
        summary = relay => summary,
        never = heartbeat(client, &id, interval) => match never {},
    }
}

/// Tells the coordinator at each `interval` that the client is still there, once there is one.
async fn heartbeat(
    client: &ReconnectingClient,
    id: &RequestId,
    mut interval: watch::Receiver<Option<Duration>>,
) -> Infallible {
    while let Ok(Some(pause)) = interval.wait_for(Option::is_some).await.map(|pause| *pause) {
        sleep(pause).await;
        // An unreachable coordinator breaks the event stream too, and is reported from there.
        _ = client.once(async |api| api.keep_alive(id).await).await;
    }
    future::pending().await
}

/// Turns the coordinator's events into [`RunEvent`]s.
#[derive(Default)]
struct EventDecoder {
    latest: Option<Progress>,
    is_sharded: bool,
    /// The reader of the latest attempt's log, which holds any incomplete frame.
    log: LogReader,
}

impl EventDecoder {
    /// Returns the events for a progress report: none if it repeats the last, as after a reconnect.
    fn progress(&mut self, progress: Progress) -> Vec<RunEvent> {
        let previous = self.latest.replace(progress.clone());
        if previous.as_ref() == Some(&progress) {
            return Vec::new();
        }
        let mut events = Vec::new();
        let previous = previous.and_then(|previous| previous.attempt);
        if previous != progress.attempt {
            self.log = LogReader::default();
            events.push(match previous {
                Some(_) if self.is_sharded => RunEvent::NextShard,
                _ => RunEvent::LogStart(progress.attempt.clone()),
            });
        }
        events.push(RunEvent::Progress(progress));
        events
    }

    /// Returns the entries that these next bytes of the log yield.
    fn log(&mut self, bytes: &[u8]) -> RunEvent {
        let mut entries = Vec::new();
        self.log.read(bytes, |frame| {
            entries.push(match frame {
                LogFrame::Place(location) => LogEntry::Location(location),
                LogFrame::Output(stream, bytes) => LogEntry::Output(stream, bytes.to_owned()),
                LogFrame::Note(note) => LogEntry::Note(note.to_owned()),
            });
        });
        RunEvent::Log(entries)
    }
}

#[cfg(test)]
mod tests {
    use toki_model::{AttemptId, RequestState, Stream};

    use super::*;

    fn running(attempt: u128) -> Progress {
        Progress {
            request: RequestId::from_bits(1),
            state: RequestState::Running,
            position: None,
            attempt: Some(AttemptId::from_bits(attempt)),
            worker: None,
            attend_every_ms: 1000,
        }
    }

    #[test]
    fn a_reconnect_repeats_no_event_and_continues_a_cut_frame() {
        let (mut decoder, frame) = (EventDecoder::default(), LogFrame::Note("cut").encode());
        assert_eq!(decoder.progress(running(1)).len(), 2);
        assert_eq!(decoder.log(&frame[..2]), RunEvent::Log(Vec::new()));
        assert_eq!(decoder.progress(running(1)), []);
        assert_eq!(decoder.log(&frame[2..]), RunEvent::Log(vec![LogEntry::Note("cut".into())]));
    }

    #[test]
    fn a_new_attempt_starts_a_new_log_and_drops_a_cut_frame() {
        let mut decoder = EventDecoder::default();
        decoder.progress(running(1));
        decoder.log(&LogFrame::Note("cut").encode()[..2]);

        let second = running(2);
        assert_eq!(
            decoder.progress(second.clone()),
            [RunEvent::LogStart(second.attempt.clone()), RunEvent::Progress(second)]
        );
        assert_eq!(
            decoder.log(&LogFrame::Output(Stream::Stdout, b"ok").encode()),
            RunEvent::Log(vec![LogEntry::Output(Stream::Stdout, b"ok".into())])
        );
    }
}
