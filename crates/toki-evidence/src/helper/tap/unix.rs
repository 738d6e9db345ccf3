//! The tap's pipe as a FIFO.

use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
};

use interprocess::os::unix::fifo_file::create_fifo;
use tempfile::TempDir;

pub(super) struct Pipe {
    path: PathBuf,
    _folder: TempDir,
}

impl Pipe {
    pub(super) fn create(near: &Path) -> io::Result<Self> {
        let has_space = near.to_string_lossy().contains(char::is_whitespace);
        let folder =
            TempDir::with_prefix_in("toki-", if has_space { Path::new("/tmp") } else { near })?;
        let path = folder.path().join("log");
        create_fifo(&path, 0o600)?;
        Ok(Self { path, _folder: folder })
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    /// Waits for a writer.
    pub(super) fn accept(&self) -> io::Result<File> {
        File::open(&self.path)
    }

    pub(super) fn connect(&self) -> io::Result<File> {
        super::open_for_writing(&self.path)
    }
}
