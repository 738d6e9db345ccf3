//! Runs one dispatch at a time. Each covers all the requests and workers that arrived during the
//! previous one.

use toki_ledger::{DISPATCH_BATCH, Dispatch};
use toki_model::Result;
use toki_wire::ToWorker;

use super::Hub;

impl Hub {
    /// Dispatches now or, if a dispatch is in progress, requests another. A request and a worker
    /// that arrive together are thus always matched, and neither waits for another's commit.
    pub(super) fn dispatch(&self) -> Result<()> {
        match self.dispatching.try_lock() {
            Some(_guard) => self.assign(self.ledger.dispatch(&self.workers)?),
            None => self.dispatch_soon(),
        }
        Ok(())
    }

    /// Requests a dispatch from the task that waits in [`Hub::dispatch_requested`]. It never
    /// blocks.
    pub(super) fn dispatch_soon(&self) {
        self.dispatch_request.notify_one();
    }

    /// Waits until a dispatch is requested. The caller then calls [`Hub::dispatch_again`].
    pub(crate) async fn dispatch_requested(&self) {
        self.dispatch_request.notified().await;
    }

    /// Waits for any dispatch in progress, and then dispatches.
    pub(crate) fn dispatch_again(&self) -> Result<()> {
        let _guard = self.dispatching.lock();
        self.ledger.dispatch(&self.workers).map(|dispatches| self.assign(dispatches))
    }

    /// Sends each assignment to its worker. One for a closed connection is lost, which the protocol
    /// allows.
    pub(super) fn assign(&self, dispatches: Vec<Dispatch>) {
        if dispatches.len() == DISPATCH_BATCH {
            self.dispatch_soon();
        }
        for Dispatch { session, assignment } in dispatches {
            tracing::debug!(step = "dispatched", request = %assignment.id, worker = %session.worker);
            let senders = self.senders.lock();
            let is_current = self.workers.lock().handle(&session.worker) == Some(&session);
            if let Some(sender) = senders.get(&session.worker).filter(|_| is_current) {
                _ = sender.send(ToWorker::Assign(Box::new(assignment)));
            }
        }
    }
}
