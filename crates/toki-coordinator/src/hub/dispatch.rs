//! One dispatch at a time, for all the requests and workers that came during the last.

use toki_ledger::{DISPATCH_BATCH, Dispatch};
use toki_model::Result;
use toki_wire::ToWorker;

use super::Hub;

impl Hub {
    /// Dispatches, or if that is under way has it done once more. So a request and a worker that
    /// arrive together always meet, and neither waits for another's commit.
    pub(super) fn dispatch(&self) -> Result<()> {
        match self.dispatching.try_lock() {
            Some(_turn) => self.assign(self.ledger.dispatch(&self.roster)?),
            None => self.dispatch_soon(),
        }
        Ok(())
    }

    /// Leaves it to whoever waits in [`Hub::dispatch_is_wanted`], and so never blocks.
    pub(super) fn dispatch_soon(&self) {
        self.wanted.notify_one();
    }

    /// Waits until there is a reason to call [`Hub::dispatch_again`].
    pub(crate) async fn dispatch_is_wanted(&self) {
        self.wanted.notified().await;
    }

    pub(crate) fn dispatch_again(&self) -> Result<()> {
        let _turn = self.dispatching.lock();
        self.ledger.dispatch(&self.roster).map(|dispatches| self.assign(dispatches))
    }

    /// An assignment to a closed connection is lost, which the protocol allows.
    pub(super) fn assign(&self, dispatches: Vec<Dispatch>) {
        if dispatches.len() == DISPATCH_BATCH {
            self.dispatch_soon();
        }
        for Dispatch { session, assignment } in dispatches {
            tracing::debug!(step = "dispatched", request = %assignment.id, worker = %session.worker);
            let outlets = self.outlets.lock();
            let is_current = self.roster.lock().handle(&session.worker) == Some(&session);
            if let Some(outlet) = outlets.get(&session.worker).filter(|_| is_current) {
                _ = outlet.send(ToWorker::Assign(Box::new(assignment)));
            }
        }
    }
}
