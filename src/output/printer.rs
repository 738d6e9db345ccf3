//! Prints a run's events on a thread of its own, so that a blocked stdout delays neither signals
//! nor the heartbeat.

use toki_model::RequestState;
use toki_run::{RunEvent, TransferKind};
use toki_wire::Progress;
use tokio::{
    sync::mpsc,
    task::{JoinHandle, spawn_blocking},
};

use super::log::{LogPrinter, View};
use crate::console::BlockerNotes;

/// A handle on the thread that prints one request's events.
pub(crate) struct Printer {
    events: mpsc::Sender<RunEvent>,
    thread: JoinHandle<()>,
}

impl Printer {
    pub(crate) fn start(view: View) -> Self {
        let (events, incoming) = mpsc::channel(4);
        Self { events, thread: spawn_blocking(move || print_all(&view, incoming)) }
    }

    /// Queues an event, waiting if the thread has fallen behind.
    pub(crate) async fn print(&self, event: RunEvent) {
        _ = self.events.send(event).await;
    }

    /// Waits until every queued event has been printed.
    pub(crate) async fn finish(self) {
        drop(self.events);
        _ = self.thread.await;
    }
}

/// Prints events until their sender is dropped.
fn print_all(view: &View, mut events: mpsc::Receiver<RunEvent>) {
    let console = view.console;
    let (mut log, mut bar, mut is_first_progress) = (LogPrinter::new(view), None, true);
    let mut blocker_notes = BlockerNotes::default();
    while let Some(event) = events.blocking_recv() {
        match event {
            RunEvent::Transfer(transfer) => {
                let label = match transfer.kind {
                    TransferKind::Source => "sending the source",
                    TransferKind::Artifacts => "fetching artefacts",
                };
                bar.get_or_insert_with(|| console.progress(label, transfer.total))
                    .set_position(transfer.done);
            }
            // Dropping a bar clears it.
            RunEvent::TransferEnd => bar = None,
            RunEvent::Progress(progress) => {
                if let Some(status) = status_line(&progress, is_first_progress)
                    && view.shows_status
                {
                    console.note(format_args!("{}{status}", view.prefix));
                }
                is_first_progress = false;
            }
            RunEvent::Behind(blockers) if view.shows_status => {
                for line in blocker_notes.lines(&blockers) {
                    console.note(format_args!("{}{line}", view.prefix));
                }
            }
            RunEvent::Behind(_) => {}
            RunEvent::LogStart(_) | RunEvent::NextShard | RunEvent::LogEnd => {
                log.finish();
                log = LogPrinter::new(view);
            }
            RunEvent::Log(entries) => log.print(entries),
            RunEvent::Warning(warning) => console.warn(warning),
            RunEvent::Notice(notice) => console.note(notice),
            // The caller prints the closing line, which depends on more than the summary.
            RunEvent::Accepted(_) | RunEvent::End(_) => {}
        }
    }
    log.finish();
}

/// Returns the line that tells the user of this progress, if it is worth one.
fn status_line(progress: &Progress, is_first: bool) -> Option<String> {
    match (progress.state, progress.position, &progress.worker) {
        (RequestState::Queued, Some(position), _) => {
            Some(format!("queued at position {position} ({})", progress.request))
        }
        (RequestState::Running, _, Some(worker)) => Some(format!("running on {worker}")),
        (RequestState::Indeterminate, _, None) if !is_first => {
            Some("the worker has lost its lease".to_owned())
        }
        (RequestState::Indeterminate, _, Some(worker)) => Some(format!("{worker} is back")),
        _ => None,
    }
}
