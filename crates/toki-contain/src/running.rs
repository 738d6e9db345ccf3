//! The handles on a supervisor, and on the command that it has started.

use std::{io, path::Path};

use crate::{ExitReport, Stream, Terminal, system};

/// A supervisor that waits for [its command](crate::Containment::spawn). Dropping it ends the
/// process.
#[derive(Debug)]
pub struct Supervisor(pub(crate) system::Running);

impl Supervisor {
    /// Starts `executable` as a supervisor, and returns while that is still loading. Its command will
    /// have these pseudo-terminals or, with `None`, two pipes.
    pub fn start(executable: &Path, terminal: Option<Terminal>) -> io::Result<Self> {
        system::Running::start_supervisor(executable, terminal).map(Self)
    }
}

/// A command that has started. Dropping it kills the tree, and waits until that is gone.
#[derive(Debug)]
pub struct Running(pub(crate) system::Running);

impl Running {
    /// Returns a handle with which another thread can kill the command.
    pub fn kill_handle(&self) -> KillHandle {
        KillHandle(self.0.kill_handle())
    }

    /// Passes the output to `sink` until the main process has ended and the whole tree is gone.
    ///
    /// A slow `sink` slows the command, but delays neither the time-out nor a [`KillHandle`]. An error
    /// means that the outcome is unknown; all that could be found of the tree has been killed.
    pub fn wait(self, sink: impl FnMut(Stream, &[u8])) -> io::Result<ExitReport> {
        self.0.wait(sink)
    }
}

/// A handle that kills a running command's process tree from any thread.
#[derive(Clone, Debug)]
pub struct KillHandle(system::KillHandle);

impl KillHandle {
    /// Tells the supervisor to kill the tree, without waiting. Does nothing once the run has ended.
    pub fn kill(&self) {
        self.0.kill();
    }
}
