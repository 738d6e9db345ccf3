//! The JSON files that the collector and the hooks leave for one another.

use std::{fs, io, path::Path};

use serde::{Serialize, de::DeserializeOwned};
use tempfile::NamedTempFile;

/// Writes a temporary file that only its owner can read, since a variable in it may be a secret.
pub(super) fn write_private(folder: &Path, value: &impl Serialize) -> io::Result<NamedTempFile> {
    let file = NamedTempFile::new_in(folder)?;
    fs::write(file.path(), serde_json::to_vec(value)?)?;
    Ok(file)
}

/// Writes such a file, and gives it this name in `folder`.
pub(super) fn save(folder: &Path, name: &str, value: &impl Serialize) -> io::Result<()> {
    write_private(folder, value)?.persist(folder.join(name))?;
    Ok(())
}

/// Reads a file, and names it if that fails.
pub(super) fn load<T: DeserializeOwned>(path: &Path) -> io::Result<T> {
    let value = fs::read(path).and_then(|json| Ok(serde_json::from_slice(&json)?));
    value.map_err(|error| io::Error::other(format!("cannot read {}: {error}", path.display())))
}
