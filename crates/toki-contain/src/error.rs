//! Adds context to I/O errors.

use std::{io, path::Path};

/// Adds the failed action and its path to an error. `NotFound` becomes `Other`, because callers
/// take `NotFound` to mean that the command's program is missing.
pub(crate) fn path_error(doing: &str, path: impl AsRef<Path>, cause: io::Error) -> io::Error {
    let kind = match cause.kind() {
        io::ErrorKind::NotFound => io::ErrorKind::Other,
        kind => kind,
    };
    io::Error::new(kind, format!("cannot {doing} {}: {cause}", path.as_ref().display()))
}
