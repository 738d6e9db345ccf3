//! Writes one attempt's log to stdout and stderr.

use std::{
    io::{self, IsTerminal, Write},
    mem,
    path::PathBuf,
};

use anstream::adapter::StripBytes;
use toki_model::Stream;
use toki_run::LogEntry;
use toki_wire::RunLocation;

use super::paths::PathRewriter;
use crate::console::{self, Console};

/// The settings for showing a request's events.
#[derive(Clone, Debug)]
pub(crate) struct View {
    pub(crate) console: Console,
    /// The checkout whose path replaces that of the worker's workspace, if any.
    pub(crate) root: Option<PathBuf>,
    /// The text that starts every line when several requests print at once; otherwise empty.
    pub(crate) prefix: String,
    /// Whether Toki's status lines are printed around the output. False for `toki logs`.
    pub(crate) shows_status: bool,
}

/// Prints one attempt's log.
pub(super) struct LogPrinter<'a> {
    view: &'a View,
    stdout: StreamPrinter<'a>,
    stderr: StreamPrinter<'a>,
}

impl<'a> LogPrinter<'a> {
    pub(super) fn new(view: &'a View) -> Self {
        let printer = |stream| StreamPrinter {
            stream,
            view,
            paths: None,
            colour_filter: None,
            line: Vec::new(),
            is_mid_line: false,
        };
        Self { view, stdout: printer(Stream::Stdout), stderr: printer(Stream::Stderr) }
    }

    pub(super) fn print(&mut self, entries: Vec<LogEntry>) {
        for entry in entries {
            match entry {
                LogEntry::Location(location) => self.configure(&location),
                LogEntry::Output(Stream::Stdout, bytes) => self.stdout.write(&bytes, false),
                LogEntry::Output(Stream::Stderr, bytes) => self.stderr.write(&bytes, false),
                LogEntry::Note(note) => {
                    self.view.console.warn(format_args!("{}{note}", self.view.prefix));
                }
            }
        }
    }

    /// Prints what was held back, and ends an open line so that Toki's next line starts its own.
    pub(super) fn finish(mut self) {
        self.stdout.write(&[], true);
        self.stderr.write(&[], true);
        let shares_terminal = io::stdout().is_terminal() && io::stderr().is_terminal();
        let is_mid_line = self.stderr.is_mid_line || (shares_terminal && self.stdout.is_mid_line);
        if is_mid_line && self.view.shows_status && self.view.console.is_chatty() {
            self.stderr.emit(b"\n");
        }
    }

    /// Sets up both streams for output that was written at `location`.
    fn configure(&mut self, location: &RunLocation) {
        // A live command obeys NO_COLOR itself; one whose log is replayed may not have had it set.
        let wants_plain = !self.view.shows_status && console::no_color();
        for (printer, was_terminal, is_terminal) in [
            (&mut self.stdout, location.stdout_terminal, io::stdout().is_terminal()),
            (&mut self.stderr, location.stderr_terminal, io::stderr().is_terminal()),
        ] {
            printer.paths = (self.view.root.as_deref())
                .map(|root| PathRewriter::new(&location.root, root, location.above));
            printer.colour_filter =
                (was_terminal && (!is_terminal || wants_plain)).then(StripBytes::new);
        }
    }
}

/// Prints the command's stdout or its stderr.
struct StreamPrinter<'a> {
    stream: Stream,
    view: &'a View,
    paths: Option<PathRewriter>,
    /// Present when output that was written for a terminal is to be shown without colour.
    colour_filter: Option<StripBytes>,
    /// The incomplete last line, which is buffered only when lines are prefixed.
    line: Vec<u8>,
    /// Whether the last byte printed was not a newline.
    is_mid_line: bool,
}

impl StreamPrinter<'_> {
    /// Filters and prints the next bytes. With `is_last`, nothing stays buffered.
    fn write(&mut self, bytes: &[u8], is_last: bool) {
        let stripped: Option<Vec<u8>> = (self.colour_filter.as_mut())
            .map(|filter| filter.strip_next(bytes).flatten().copied().collect());
        let bytes = stripped.as_deref().unwrap_or(bytes);
        let rewritten = self.paths.as_mut().map(|paths| paths.rewrite(bytes, is_last));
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
        if is_last && !self.line.is_empty() {
            self.line.push(b'\n');
            self.emit_line();
        }
    }

    /// Prints the buffered line behind the prefix, in one write so that it is not interleaved.
    fn emit_line(&mut self) {
        let line = [self.view.prefix.as_bytes(), &mem::take(&mut self.line)].concat();
        self.emit(&line);
    }

    fn emit(&mut self, bytes: &[u8]) {
        let Some(&last) = bytes.last() else { return };
        self.is_mid_line = last != b'\n';
        match self.stream {
            Stream::Stdout => console::print(bytes),
            Stream::Stderr => _ = io::stderr().write_all(bytes),
        }
    }
}
