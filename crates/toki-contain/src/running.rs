//! The handles on a command that has started.

use std::io;

use crate::{Report, Stream, system};

/// A command that has started. Dropping it kills the tree, and waits until that is gone.
#[derive(Debug)]
pub struct Running(pub(crate) system::Running);

impl Running {
    /// Returns a handle with which another thread can kill the command.
    pub fn killer(&self) -> Killer {
        Killer(self.0.killer())
    }

    /// Passes the output to `sink` until the main process has ended and the whole tree is gone.
    ///
    /// A slow `sink` slows the command, but delays neither the time-out nor a [`Killer`]. An error
    /// means that the outcome is unknown; all that could be found of the tree has been killed.
    pub fn wait(self, sink: impl FnMut(Stream, &[u8])) -> io::Result<Report> {
        self.0.wait(sink)
    }
}

/// A handle that kills a running command's process tree from any thread.
#[derive(Clone, Debug)]
pub struct Killer(system::Killer);

impl Killer {
    /// Tells the supervisor to kill the tree, without waiting. Does nothing once the run has ended.
    pub fn kill(&self) {
        self.0.kill();
    }
}
