//! Atomic, durable file writes: after a crash, a file has either its old or its new content.

use std::{
    fs,
    io::{self, Write},
    path::Path,
};

use tempfile::NamedTempFile;
use toki_model::{IoContext, Result};

/// Creates a folder and its missing parents. On Unix, only this user can access them.
pub fn create_private_folder(path: &Path) -> Result<()> {
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path).at("create", path)
}

/// Atomically and durably replaces the file at `path` with one that only this user can read.
pub fn replace(path: &Path, bytes: &[u8]) -> Result<()> {
    replace_with(path, |file| file.write_all(bytes).at("write", path))
}

/// Like [`replace`], but `write` produces the content.
pub fn replace_with(path: &Path, write: impl FnOnce(&mut fs::File) -> Result<()>) -> Result<()> {
    let folder = path.parent().unwrap_or(Path::new("."));
    create_private_folder(folder)?;
    let mut file = NamedTempFile::new_in(folder).at("write", path)?;
    write(file.as_file_mut())?;
    persist(file, path)
}

/// Syncs a temporary file and durably renames it to `path`, which must be on the same file system.
pub fn persist(file: NamedTempFile, path: &Path) -> Result<()> {
    file.as_file().sync_all().at("write", path)?;
    file.persist(path).map_err(|failure| failure.error).at("write", path)?;
    if let Some(folder) = path.parent() {
        sync_folder(folder)?;
    }
    Ok(())
}

/// Checks that a file can be durably written in `folder`. One check at a time may use a folder.
pub fn check_writable(folder: &Path) -> Result<()> {
    let path = folder.join("write-check");
    let written = fs::File::create(&path)
        .and_then(|mut file| file.write_all(&[0; 4096]).and_then(|()| file.sync_data()));
    written.at("write in", folder).and(remove(&path))
}

/// Removes a file. It is not an error if the file does not exist.
pub(crate) fn remove(path: &Path) -> Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => removed.at("remove", path),
    }
}

/// Makes a folder's entries durable. Does nothing on Windows, which does that by itself.
pub fn sync_folder(folder: &Path) -> Result<()> {
    if cfg!(windows) {
        return Ok(());
    }
    fs::File::open(folder).and_then(|folder| folder.sync_all()).at("sync", folder)
}
