//! Copies an attempt's log from the coordinator as it grows. The coordinator can only stream a log
//! from a byte on, and the copy is what gives it line numbers and lets it be searched.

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

use super::sheets::Sheets;

/// How many logs are kept.
const KEPT: usize = 8;
/// How long a first look waits for the rest, so that a short log appears in one piece.
const HEAD_START: Duration = Duration::from_millis(150);

/// The one that was looked at last comes last.
#[derive(Default)]
pub(crate) struct Mirrors(Mutex<VecDeque<Arc<Mirror>>>);

pub(super) struct Mirror {
    of: (RequestId, AttemptId),
    pub(super) copy: watch::Receiver<LogCopy>,
    /// Sending one takes a copy up again that has broken off.
    clients: mpsc::Sender<Client>,
    task: JoinHandle<()>,
}

#[derive(Default)]
pub(super) struct LogCopy {
    pub(super) sheets: Mutex<Sheets>,
    /// Why nothing more is arriving.
    pub(super) stop: Option<Stop>,
}

#[derive(PartialEq)]
pub(super) enum Stop {
    Ended,
    /// The attempt's worker is lost, and may yet send more.
    InDoubt,
    Broken(Problem),
}

impl Stop {
    /// Whether only a new copy can get further.
    fn is_beyond_repair(&self) -> bool {
        matches!(self, Self::Broken(problem) if !is_transient(problem))
    }
}

impl Mirrors {
    pub(super) async fn open(&self, client: Client, of: (RequestId, AttemptId)) -> Arc<Mirror> {
        let (mirror, is_new) = {
            let mut kept = self.0.lock();
            let known = kept.iter().position(|it| it.of == of).and_then(|at| kept.remove(at));
            let known = known
                .filter(|it| !it.copy.borrow().stop.as_ref().is_some_and(Stop::is_beyond_repair));
            let is_new = known.is_none();
            let mirror = known.unwrap_or_else(|| Arc::new(Mirror::start(of)));
            kept.push_back(Arc::clone(&mirror));
            if kept.len() > KEPT {
                kept.pop_front();
            }
            (mirror, is_new)
        };
        if is_new || mirror.copy.borrow().stop.is_some() {
            _ = mirror.clients.try_send(client);
        }
        if is_new {
            _ = timeout(HEAD_START, mirror.copy.clone().wait_for(|copy| copy.stop.is_some())).await;
        }
        mirror
    }
}

impl Mirror {
    fn start((request, attempt): (RequestId, AttemptId)) -> Self {
        let of = (request.clone(), attempt.clone());
        let (copying, copy) = watch::channel(LogCopy::default());
        let (clients, mut next_client) = mpsc::channel(1);
        let task = tokio::spawn(async move {
            let cursor = Cursor { attempt: Some(attempt), ..Cursor::default() };
            let mut copier = Copier { request, cursor, reader: LogReader::default(), copying };
            while let Some(client) = next_client.recv().await {
                let stop = copier.copy(&client).await.unwrap_or_else(Stop::Broken);
                let is_over = stop == Stop::Ended || stop.is_beyond_repair();
                copier.copying.send_modify(|copy| copy.stop = Some(stop));
                if is_over {
                    return;
                }
            }
        });
        Self { of, copy, clients, task }
    }

    /// The first line past `after` that holds `text`, in any case, going round at the end.
    pub(super) fn find(&self, text: &str, after: u64) -> Result<Option<u64>> {
        let text = text.to_ascii_lowercase();
        let finder = Finder::new(&text);
        let (first, count) = self.with_sheets(|sheets| (sheets.holding(after), sheets.count()));
        let onward = (first..count).map(|index| (index, after));
        for (index, after) in onward.chain((0..=first).map(|index| (index, 0))) {
            let (start, mut bytes) = self.with_sheets(|sheets| sheets.read(index))?;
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

    pub(super) fn with_sheets<T>(&self, read: impl FnOnce(&Sheets) -> T) -> T {
        read(&self.copy.borrow().sheets.lock())
    }
}

impl Drop for Mirror {
    fn drop(&mut self) {
        self.task.abort();
    }
}

struct Copier {
    request: RequestId,
    cursor: Cursor,
    reader: LogReader,
    copying: watch::Sender<LogCopy>,
}

impl Copier {
    async fn copy(&mut self, client: &Client) -> Result<Stop> {
        let mut follower = Follower::new(self.request.clone(), self.cursor.clone());
        loop {
            match follower.next(client).await? {
                Event::Progress(progress) if progress.attempt != self.cursor.attempt => {
                    return Ok(Stop::Ended);
                }
                Event::Progress(_) => self.copying.send_modify(|copy| copy.stop = None),
                Event::Log(bytes) => self.take_in(&bytes)?,
                Event::End(summary) if summary.state.is_final() => return Ok(Stop::Ended),
                Event::End(_) => return Ok(Stop::InDoubt),
                Event::Failure(_) | Event::Pulse => {}
            }
            // Pages are served on this thread too.
            yield_now().await;
        }
    }

    fn take_in(&mut self, bytes: &[u8]) -> Result<()> {
        self.cursor.offset += bytes.len() as u64;
        let copy = self.copying.borrow();
        let (mut sheets, mut kept) = (copy.sheets.lock(), Ok::<_, Problem>(()));
        self.reader.read(bytes, |frame| match frame {
            LogFrame::Output(_, bytes) if kept.is_ok() => kept = sheets.push(bytes),
            LogFrame::Note(note) if kept.is_ok() => kept = sheets.remark(note),
            _ => {}
        });
        kept
    }
}
