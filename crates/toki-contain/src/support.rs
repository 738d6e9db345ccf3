//! What the operating system offers for containing a command.

use std::path::PathBuf;

use crate::{Boundary, Enforceable};

/// The boundary and the limits that this process can use, as detected at start-up.
#[derive(Clone, Debug)]
pub(crate) struct SystemSupport {
    pub(crate) boundary: Boundary,
    pub(crate) enforceable: Enforceable,
    /// The reason why the limits missing from `enforceable` cannot be enforced.
    pub(crate) shortfall: String,
    /// The delegated cgroup, under which each command gets a cgroup of its own. Linux only.
    pub(crate) delegated_cgroup: Option<PathBuf>,
}
