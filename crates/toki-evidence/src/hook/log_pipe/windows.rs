//! The log's pipe as a Windows named pipe.

use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
    process, thread,
    time::Duration,
};

use interprocess::os::windows::named_pipe::{PipeListener, PipeListenerOptions, pipe_mode};

use super::Context;

pub(super) struct Pipe {
    path: PathBuf,
    listener: PipeListener<pipe_mode::Bytes, pipe_mode::None>,
}

impl Pipe {
    pub(super) fn create(_: &Context<'_>) -> io::Result<Self> {
        let path = PathBuf::from(format!(r"\\.\pipe\toki-results-{}", process::id()));
        let listener = PipeListenerOptions::new().path(path.as_path()).create_recv_only()?;
        Ok(Self { path, listener })
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    /// Waits for a writer.
    pub(super) fn accept(&self) -> io::Result<impl Read + use<>> {
        self.listener.accept()
    }

    /// Waits while the reader has yet to accept an earlier writer.
    pub(super) fn connect(&self) -> io::Result<File> {
        const ERROR_PIPE_BUSY: i32 = 231;
        loop {
            match File::options().write(true).open(&self.path) {
                Err(error) if error.raw_os_error() == Some(ERROR_PIPE_BUSY) => {
                    thread::sleep(Duration::from_millis(1));
                }
                other => return other,
            }
        }
    }
}
