//! Writes that survive a crash whole or not at all.

use std::{
    fs,
    io::{self, Write},
    path::Path,
};

use tempfile::NamedTempFile;
use toki_model::{IoContext, Result};

/// Creates a folder and its parents, for this user alone.
pub fn create_private_folder(path: &Path) -> Result<()> {
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path).at("create", path)
}

/// Replaces the file at `path` with one that only this user can read.
pub fn replace(path: &Path, bytes: &[u8]) -> Result<()> {
    replace_with(path, |file| file.write_all(bytes).at("write", path))
}

/// As [`replace`], with what `write` puts there.
pub fn replace_with(path: &Path, write: impl FnOnce(&mut fs::File) -> Result<()>) -> Result<()> {
    let folder = path.parent().unwrap_or(Path::new("."));
    create_private_folder(folder)?;
    let mut file = NamedTempFile::new_in(folder).at("write", path)?;
    write(file.as_file_mut())?;
    persist(file, path)
}

/// Makes a temporary file durable, under its lasting name on the same disk.
pub fn persist(file: NamedTempFile, path: &Path) -> Result<()> {
    file.as_file().sync_all().at("write", path)?;
    file.persist(path).map_err(|failure| failure.error).at("write", path)?;
    path.parent().map_or(Ok(()), sync_folder)
}

/// A file that is gone already is no failure.
pub(crate) fn remove(path: &Path) -> Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => removed.at("remove", path),
    }
}

/// Makes the folder's list of names durable. Windows does that by itself.
pub fn sync_folder(folder: &Path) -> Result<()> {
    if cfg!(windows) {
        return Ok(());
    }
    fs::File::open(folder).and_then(|folder| folder.sync_all()).at("sync", folder)
}
