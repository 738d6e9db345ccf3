//! The log as a FIFO, which a command may open any number of times.

use std::{
    fs::{self, File},
    io::{self, BufRead, BufReader, Write},
    path::{Path, PathBuf},
    process::ExitStatus,
    thread,
    time::Instant,
};

use interprocess::os::unix::fifo_file::create_fifo;

use super::{Context, LogLine, micros_since};

/// Marks the log's end, since a process that a test leaves behind may keep the pipe open.
const END: &[u8] = b"\0toki: the log has ended";

pub(super) struct Pipe {
    path: PathBuf,
}

impl Pipe {
    pub(super) fn create(context: &Context<'_>) -> io::Result<Self> {
        let path = context.own_file("pipe");
        create_fifo(&path, 0o600)?;
        Ok(Self { path })
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn run(
        &self,
        run: impl FnOnce() -> io::Result<ExitStatus> + Send,
        take: impl FnMut(LogLine) + Send,
    ) -> io::Result<ExitStatus> {
        thread::scope(|scope| {
            let reader = scope.spawn(|| self.read(take));
            let status = run();
            // This stays open until the reader is done, or the reader might wait for another writer.
            let mut last_writer = File::options().write(true).open(&self.path)?;
            last_writer.write_all(&[END, b"\n"].concat())?;
            reader.join().map_err(|_| io::Error::other("the reader of results panicked"))??;
            status
        })
    }

    fn read(&self, mut take: impl FnMut(LogLine)) -> io::Result<()> {
        let started = Instant::now();
        // Opening waits for a writer.
        let mut connection = File::open(&self.path)?;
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
            connection = File::open(&self.path)?;
        }
    }
}

impl Drop for Pipe {
    fn drop(&mut self) {
        _ = fs::remove_file(&self.path);
    }
}
