//! Refuses a mount, on a system that has no mount namespaces.

use std::{io, path::Path};

const UNSUPPORTED: &str = "only Linux has mount namespaces";

/// Whether this kind of system has mount namespaces.
pub(crate) const SUPPORT: Result<(), &str> = Err(UNSUPPORTED);

pub(super) fn enter(_folder: &Path, _path: &Path, _executable: &Path) -> io::Result<()> {
    Err(io::Error::new(io::ErrorKind::Unsupported, UNSUPPORTED))
}

pub(crate) fn remedy() -> &'static str {
    "use a Linux worker"
}
