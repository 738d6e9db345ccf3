//! The strongest boundary that this process can put around a command.

use std::{
    io,
    path::{Path, PathBuf},
    sync::OnceLock,
};

use crate::{Boundary, Enforceable, Launch, Running, system};

#[derive(Clone, Debug)]
pub struct Containment {
    pub(crate) boundary: Boundary,
    pub(crate) enforceable: Enforceable,
    /// Why any limit that is not enforceable is not.
    pub(crate) shortfall: String,
    /// The cgroup under which each command gets one of its own.
    pub(crate) subtree: Option<PathBuf>,
}

impl Containment {
    /// Finds out what this system offers. Later calls give the same answer.
    ///
    /// On Linux, a process that is alone in a cgroup delegated to it moves into a leaf of that, so
    /// call this before starting any child. Anywhere else it changes nothing.
    pub fn establish() -> Self {
        static ESTABLISHED: OnceLock<Containment> = OnceLock::new();
        ESTABLISHED.get_or_init(system::establish).clone()
    }

    pub fn boundary(&self) -> Boundary {
        self.boundary
    }

    pub fn enforceable(&self) -> Enforceable {
        self.enforceable
    }

    /// Why some limit cannot be enforced, in words for the operator. `None` if all can.
    pub fn shortfall(&self) -> Option<&str> {
        let Enforceable { cpu, memory, tasks } = self.enforceable;
        (!(cpu && memory && tasks)).then_some(&self.shortfall)
    }

    /// Starts a command under the executable `supervisor`, and returns once it is running.
    ///
    /// The error is [`io::ErrorKind::NotFound`] only if the command's program does not exist, and
    /// [`io::ErrorKind::Unsupported`] for a limit that is not [enforceable](Self::enforceable).
    pub fn spawn(&self, supervisor: &Path, launch: Launch) -> io::Result<Running> {
        launch.limits.check(self.enforceable, &self.shortfall)?;
        let plan = launch.plan(self.subtree.clone())?;
        system::Running::start(supervisor, &plan).map(Running)
    }
}
