//! libtest's log, read while it is written, so that each line can be timed as it arrives.

#[cfg_attr(unix, path = "log_pipe/unix.rs")]
#[cfg_attr(windows, path = "log_pipe/windows.rs")]
mod pipe;

use std::{io, path::Path, process::ExitStatus};

use self::pipe::Pipe;
use super::{Context, micros_since};
use crate::{libtest::LogLine, records::Gap};

/// The path to give to `--logfile`, and the reader of what is written there.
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

    /// Calls `run`, whose command writes its log here, and gives `take` each line.
    pub(super) fn run(
        self,
        run: impl FnOnce() -> io::Result<ExitStatus> + Send,
        take: impl FnMut(LogLine) + Send,
    ) -> io::Result<ExitStatus> {
        self.pipe.run(run, take)
    }
}
