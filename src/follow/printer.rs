//! Writes a log to stdout and stderr, on a thread of its own, so that a reader who has paused
//! cannot keep a signal from being heard.

use std::{
    io::{self, IsTerminal, Write},
    path::PathBuf,
};

use anstream::adapter::StripBytes;
use toki_model::Stream;
use toki_wire::{LogFrame, LogReader, RunLocation};
use tokio::{sync::mpsc, task::JoinHandle};

use super::paths::Rewriter;
use crate::console::{self, Console};

/// How a log is shown.
#[derive(Clone, Debug)]
pub(crate) struct View {
    pub(crate) console: Console,
    /// The checkout that stands for the worker's workspace.
    pub(crate) root: Option<PathBuf>,
    /// Starts every line, when several requests print at once.
    pub(crate) prefix: String,
    /// Whether to tell where the request stands.
    pub(crate) narrate: bool,
}

enum Item {
    StartLog,
    Log(Vec<u8>),
    Note(String),
}

pub(crate) struct Printer {
    items: mpsc::Sender<Item>,
    thread: JoinHandle<()>,
}

impl Printer {
    pub(crate) fn start(view: View) -> Self {
        let (items, mut incoming) = mpsc::channel(4);
        let thread = tokio::task::spawn_blocking(move || {
            let mut log = Log::new(&view);
            while let Some(item) = incoming.blocking_recv() {
                match item {
                    Item::StartLog => std::mem::replace(&mut log, Log::new(&view)).finish(),
                    Item::Log(bytes) => log.print(&bytes),
                    Item::Note(text) if view.narrate => {
                        view.console.note(format_args!("{}{text}", view.prefix))
                    }
                    Item::Note(_) => {}
                }
            }
            log.finish();
        });
        Self { items, thread }
    }

    /// What follows is another attempt's.
    pub(super) async fn start_log(&self) {
        _ = self.items.send(Item::StartLog).await;
    }

    pub(super) async fn log(&self, bytes: Vec<u8>) {
        _ = self.items.send(Item::Log(bytes)).await;
    }

    pub(super) async fn note(&self, text: String) {
        _ = self.items.send(Item::Note(text)).await;
    }

    pub(super) async fn finish(self) {
        drop(self.items);
        _ = self.thread.await;
    }
}

struct Log<'a> {
    view: &'a View,
    reader: LogReader,
    stdout: Outflow<'a>,
    stderr: Outflow<'a>,
}

impl<'a> Log<'a> {
    fn new(view: &'a View) -> Self {
        let outflow = |stream| Outflow {
            stream,
            view,
            paths: None,
            colours: None,
            line: Vec::new(),
            mid_line: false,
        };
        Self {
            view,
            reader: LogReader::default(),
            stdout: outflow(Stream::Stdout),
            stderr: outflow(Stream::Stderr),
        }
    }

    fn print(&mut self, bytes: &[u8]) {
        self.reader.read(bytes, |frame| match frame {
            LogFrame::Place(place) => {
                // A live command heeds NO_COLOR itself; one that is replayed may not have had it.
                let strip =
                    |terminal: bool| !terminal || (!self.view.narrate && console::no_color());
                self.stdout
                    .adapt(&place, place.stdout_terminal && strip(io::stdout().is_terminal()));
                self.stderr
                    .adapt(&place, place.stderr_terminal && strip(io::stderr().is_terminal()));
            }
            LogFrame::Output(Stream::Stdout, bytes) => self.stdout.write(bytes, false),
            LogFrame::Output(Stream::Stderr, bytes) => self.stderr.write(bytes, false),
            LogFrame::Note(note) => {
                self.view.console.warn(format_args!("{}{note}", self.view.prefix))
            }
        });
    }

    fn finish(mut self) {
        self.stdout.write(&[], true);
        self.stderr.write(&[], true);
        // Toki's closing line starts a line of its own.
        let shares_terminal = io::stdout().is_terminal() && io::stderr().is_terminal();
        let mid_line = self.stderr.mid_line || (shares_terminal && self.stdout.mid_line);
        if mid_line && self.view.narrate && self.view.console.is_chatty() {
            self.stderr.emit(b"\n");
        }
    }
}

/// One of the two streams.
struct Outflow<'a> {
    stream: Stream,
    view: &'a View,
    paths: Option<Rewriter>,
    /// Set when output that was made for a terminal goes into a pipe.
    colours: Option<StripBytes>,
    /// The unfinished line, when lines are prefixed.
    line: Vec<u8>,
    mid_line: bool,
}

impl Outflow<'_> {
    fn adapt(&mut self, place: &RunLocation, strip: bool) {
        self.paths =
            self.view.root.as_deref().map(|root| Rewriter::new(&place.root, root, place.above));
        self.colours = strip.then(StripBytes::new);
    }

    fn write(&mut self, bytes: &[u8], last: bool) {
        let stripped: Option<Vec<u8>> = self
            .colours
            .as_mut()
            .map(|colours| colours.strip_next(bytes).flatten().copied().collect());
        let bytes = stripped.as_deref().unwrap_or(bytes);
        let rewritten = self.paths.as_mut().map(|paths| paths.rewrite(bytes, last));
        let bytes = rewritten.as_deref().unwrap_or(bytes);
        if self.view.prefix.is_empty() {
            return self.emit(bytes);
        }
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            self.line.extend(piece);
            if piece.ends_with(b"\n") {
                self.emit_line();
            }
        }
        if last && !self.line.is_empty() {
            self.line.push(b'\n');
            self.emit_line();
        }
    }

    fn emit_line(&mut self) {
        let line = [self.view.prefix.as_bytes(), &std::mem::take(&mut self.line)].concat();
        self.emit(&line);
    }

    fn emit(&mut self, bytes: &[u8]) {
        let Some(&end) = bytes.last() else { return };
        self.mid_line = end != b'\n';
        match self.stream {
            Stream::Stdout => console::print(bytes),
            Stream::Stderr => _ = io::stderr().write_all(bytes),
        }
    }
}
