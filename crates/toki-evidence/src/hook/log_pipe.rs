//! A named pipe that libtest takes for its log file, so that each line can be timed as it arrives.

#[cfg_attr(unix, path = "log_pipe/unix.rs")]
#[cfg_attr(windows, path = "log_pipe/windows.rs")]
mod pipe;

use std::{
    io::{self, BufRead, BufReader, Write},
    path::Path,
    process::{Command, ExitStatus},
    thread,
    time::Instant,
};

use self::pipe::Pipe;
use super::{Context, micros_since, status};
use crate::{libtest::LogLine, records::Gap};

/// Marks the log's end, since a process that a test leaves behind may keep the pipe open.
const END: &[u8] = b"\0toki: the log has ended";

pub(super) struct LogPipe {
    pipe: Pipe,
}

impl LogPipe {
    pub(super) fn open(context: &Context<'_>) -> Result<Self, Gap> {
        let pipe = Pipe::create(context);
        Ok(Self { pipe: pipe.map_err(|error| format!("cannot make a pipe for results: {error}"))? })
    }

    pub(super) fn path(&self) -> &Path {
        self.pipe.path()
    }

    /// Runs a command that writes its log here, any number of times.
    pub(super) fn run(
        self,
        command: Command,
        take: impl FnMut(LogLine) + Send,
    ) -> io::Result<ExitStatus> {
        thread::scope(|scope| {
            let reader = scope.spawn(|| self.read(take));
            let status = status(command);
            // This stays open until the reader is done, or the reader might wait for another writer.
            let mut last_writer = self.pipe.connect()?;
            last_writer.write_all(&[END, b"\n"].concat())?;
            reader.join().map_err(|_| io::Error::other("the reader of results panicked"))??;
            status
        })
    }

    fn read(&self, mut take: impl FnMut(LogLine)) -> io::Result<()> {
        let started = Instant::now();
        let mut connection = self.pipe.accept()?;
        loop {
            let opened_us = micros_since(started);
            for line in BufReader::new(&mut connection).split(b'\n') {
                let line = line?;
                if line.ends_with(END) {
                    return Ok(());
                }
                let text = String::from_utf8_lossy(&line).into_owned();
                take(LogLine { opened_us, at_us: micros_since(started), text });
            }
            // The old connection outlives the wait for the next, so no writer is ever without a reader.
            connection = self.pipe.accept()?;
        }
    }
}
