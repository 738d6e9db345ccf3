//! The log's pipe as a FIFO.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use interprocess::os::unix::fifo_file::create_fifo;

use super::Context;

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

    /// Waits for a writer.
    pub(super) fn accept(&self) -> io::Result<File> {
        File::open(&self.path)
    }

    pub(super) fn connect(&self) -> io::Result<File> {
        File::options().write(true).open(&self.path)
    }
}

impl Drop for Pipe {
    fn drop(&mut self) {
        _ = fs::remove_file(&self.path);
    }
}
