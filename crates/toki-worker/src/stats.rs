//! What a supervisor may ask of a running worker.

use std::sync::{Arc, atomic::Ordering};

use toki_model::{Code, Problem, Result};

use crate::worker::SharedState;

#[derive(Clone)]
pub struct WorkerStats(pub(crate) Arc<SharedState>);

impl WorkerStats {
    /// Whether a coordinator can give it work, or why not.
    pub fn readiness(&self) -> Result<()> {
        if self.0.profile.borrow().drained {
            let hint = "find the cause, and run `toki cas release`";
            return Err(Problem::new(Code::CasCorrupt, "its store holds a corrupt blob", hint));
        }
        if self.0.connections.load(Ordering::Relaxed) == 0 {
            let (message, hint) = ("it is not connected to a coordinator", "look at its log");
            return Err(Problem::new(Code::CoordinatorUnreachable, message, hint));
        }
        Ok(())
    }
}
