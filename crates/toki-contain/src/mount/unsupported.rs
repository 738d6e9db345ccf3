//! Refuses a mount, on a system that has no mount namespaces.

use std::io;

use super::Mount;

const UNSUPPORTED: &str = "only Linux has mount namespaces";

/// Whether this kind of system has mount namespaces.
pub(crate) const SUPPORT: Result<(), &str> = Err(UNSUPPORTED);

pub(super) fn enter(_: &Mount) -> io::Result<()> {
    Err(io::Error::new(io::ErrorKind::Unsupported, UNSUPPORTED))
}

pub(crate) fn remedy() -> &'static str {
    "use a Linux worker"
}
