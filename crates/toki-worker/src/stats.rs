//! The status of a running worker, for its health endpoint.

use std::sync::{Arc, atomic::Ordering};

use toki_model::{Code, Problem, Result};

use crate::shared::SharedState;

/// A handle for reading a worker's status while it runs. It is cheap to clone.
#[derive(Clone)]
pub struct WorkerStats(pub(crate) Arc<SharedState>);

impl WorkerStats {
    /// Checks that a coordinator can give the worker work. The error says why it cannot.
    pub fn readiness(&self) -> Result<()> {
        if self.0.profile.borrow().drained {
            let hint = "find the cause, and run `toki cas release`";
            return Err(Problem::new(Code::CasCorrupt, "its store holds a corrupt blob", hint));
        }
        if let Some(fault) = self.0.fault() {
            return Err(fault);
        }
        if self.0.connections.load(Ordering::Relaxed) == 0 {
            let (message, hint) =
                ("it is not connected to a coordinator", "check the worker's log");
            return Err(Problem::new(Code::CoordinatorUnreachable, message, hint));
        }
        Ok(())
    }
}
