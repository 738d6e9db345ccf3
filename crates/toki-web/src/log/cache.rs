//! A cache of attempts' logs, each copied from the coordinator as it grows. The coordinator can
//! only stream a log from a byte offset, so the copy is what provides line numbers and search.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use anstream::adapter::strip_bytes;
use memchr::memmem::Finder;
use parking_lot::Mutex;
use toki_client::{Client, Follower, is_transient};
use toki_model::{AttemptId, Problem, RequestId, Result};
use toki_wire::{Cursor, Event, LogFrame, LogReader};
use tokio::{
    sync::{mpsc, watch},
    task::{JoinHandle, yield_now},
    time::timeout,
};

use super::chunks::ChunkedLog;

/// The most logs that are cached.
const MAX_CACHED_LOGS: usize = 8;
/// How long the first request for a log waits for the copy to finish, so that a short log appears
/// all at once.
const FIRST_LOAD_WAIT: Duration = Duration::from_millis(150);

/// The cached logs, from the least to the most recently opened.
#[derive(Default)]
pub(crate) struct LogCache(Mutex<VecDeque<Arc<CachedLog>>>);

/// One attempt's log, and the task that copies it. Dropping this stops the task.
pub(super) struct CachedLog {
    key: (RequestId, AttemptId),
    pub(super) copy: watch::Receiver<LogCopy>,
    /// Sending a client here starts the copy, or resumes it after an interruption.
    clients: mpsc::Sender<Client>,
    task: JoinHandle<()>,
}

/// What has been copied of a log so far.
#[derive(Default)]
pub(super) struct LogCopy {
    pub(super) chunks: Mutex<ChunkedLog>,
    /// Why no more output is arriving. `None` while the copy is running.
    pub(super) stop: Option<StopReason>,
}

/// The reason why the copying of a log has stopped.
#[derive(PartialEq)]
pub(super) enum StopReason {
    /// The log is complete.
    Ended,
    /// The attempt's worker is lost, and may yet send more.
    InDoubt,
    /// Reading or storing the log failed.
    Failed(Problem),
}

impl StopReason {
    /// Returns whether the copy cannot be resumed, and must be started afresh.
    fn is_permanent(&self) -> bool {
        matches!(self, Self::Failed(problem) if !is_transient(problem))
    }
}

impl LogCache {
    /// Returns an attempt's log, and starts or resumes copying it if needed.
    pub(super) async fn open(&self, client: Client, key: (RequestId, AttemptId)) -> Arc<CachedLog> {
        let (log, is_new) = {
            let mut cached = self.0.lock();
            let known = cached.iter().position(|it| it.key == key).and_then(|at| cached.remove(at));
            let known = known
                .filter(|it| !it.copy.borrow().stop.as_ref().is_some_and(StopReason::is_permanent));
            let is_new = known.is_none();
            let log = known.unwrap_or_else(|| Arc::new(CachedLog::start(key)));
            cached.push_back(Arc::clone(&log));
            if cached.len() > MAX_CACHED_LOGS {
                cached.pop_front();
            }
            (log, is_new)
        };
        if is_new || log.copy.borrow().stop.is_some() {
            _ = log.clients.try_send(client);
        }
        if is_new {
            _ = timeout(FIRST_LOAD_WAIT, log.copy.clone().wait_for(|copy| copy.stop.is_some()))
                .await;
        }
        log
    }
}

impl CachedLog {
    fn start((request, attempt): (RequestId, AttemptId)) -> Self {
        let key = (request.clone(), attempt.clone());
        let (sender, copy) = watch::channel(LogCopy::default());
        let (clients, mut next_client) = mpsc::channel(1);
        let task = tokio::spawn(async move {
            let cursor = Cursor { attempt: Some(attempt), ..Cursor::default() };
            let mut copier = LogCopier { request, cursor, reader: LogReader::default(), sender };
            while let Some(client) = next_client.recv().await {
                let stop = copier.copy(&client).await.unwrap_or_else(StopReason::Failed);
                let is_over = stop == StopReason::Ended || stop.is_permanent();
                copier.sender.send_modify(|copy| copy.stop = Some(stop));
                if is_over {
                    return;
                }
            }
        });
        Self { key, copy, clients, task }
    }

    /// Returns the number of the first line after `after` that contains `text`, ignoring ASCII
    /// case and colours. The search wraps around at the end of the log.
    pub(super) fn find(&self, text: &str, after: u64) -> Result<Option<u64>> {
        let text = text.to_ascii_lowercase();
        let finder = Finder::new(&text);
        let (first, count) =
            self.with_chunks(|chunks| (chunks.index_of_line(after), chunks.count()));
        let onward = (first..count).map(|index| (index, after));
        for (index, after) in onward.chain((0..=first).map(|index| (index, 0))) {
            let (start, mut bytes) = self.with_chunks(|chunks| chunks.read(index))?;
            if memchr::memchr(0x1b, &bytes).is_some() {
                let lines = bytes.split(|&byte| byte == b'\n');
                bytes = lines.map(|it| strip_bytes(it).into_vec()).collect::<Vec<_>>().join(&b'\n');
            }
            bytes.make_ascii_lowercase();
            let line =
                |at| start.lines + 1 + memchr::memchr_iter(b'\n', &bytes[..at]).count() as u64;
            if let Some(line) = finder.find_iter(&bytes).map(line).find(|&line| line > after) {
                return Ok(Some(line));
            }
        }
        Ok(None)
    }

    pub(super) fn with_chunks<T>(&self, read: impl FnOnce(&ChunkedLog) -> T) -> T {
        read(&self.copy.borrow().chunks.lock())
    }
}

impl Drop for CachedLog {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// The state of the task that copies a log.
struct LogCopier {
    request: RequestId,
    cursor: Cursor,
    reader: LogReader,
    sender: watch::Sender<LogCopy>,
}

impl LogCopier {
    /// Copies the log from the current offset until it ends or the stream fails.
    async fn copy(&mut self, client: &Client) -> Result<StopReason> {
        let mut follower = Follower::new(self.request.clone(), self.cursor.clone());
        loop {
            match follower.next(client).await? {
                Event::Progress(progress) if progress.attempt != self.cursor.attempt => {
                    if !follower.progress_details().sharded {
                        return Ok(StopReason::Ended);
                    }
                    // A sharded run's log goes on with that of its next member.
                    (self.cursor.attempt, self.cursor.offset) = (progress.attempt, 0);
                    self.reader = LogReader::default();
                    self.sender.send_modify(|copy| copy.stop = None);
                }
                Event::Progress(_) => self.sender.send_modify(|copy| copy.stop = None),
                Event::Log(bytes) => self.append(&bytes)?,
                Event::End(summary) if summary.state.is_final() => return Ok(StopReason::Ended),
                Event::End(_) => return Ok(StopReason::InDoubt),
                Event::Failure(_) | Event::Pulse => {}
            }
            // Yield, since pages are served on this thread too.
            yield_now().await;
        }
    }

    /// Decodes log frames, and appends their output and notes to the copy.
    fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.cursor.offset += bytes.len() as u64;
        let copy = self.sender.borrow();
        let (mut chunks, mut stored) = (copy.chunks.lock(), Ok::<_, Problem>(()));
        self.reader.read(bytes, |frame| match frame {
            LogFrame::Output(_, bytes) if stored.is_ok() => stored = chunks.push(bytes),
            LogFrame::Note(note) if stored.is_ok() => stored = chunks.push_note(note),
            _ => {}
        });
        stored
    }
}
