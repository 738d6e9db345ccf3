//! Sends the calls of `toki workspaces` to the workers that are connected to this coordinator.

use toki_model::Result;
use toki_wire::ToWorker;

use super::Hub;

impl Hub {
    /// Sends each unsent call that was made for one of this coordinator's connections.
    pub(crate) fn send_workspace_calls(&self) -> Result<()> {
        let calls = self.ledger.take_workspace_calls(|worker, link| {
            // A connection that the ledger has recorded is in the index once this lock is free.
            let _joining = self.joining.lock();
            self.workers.lock().handle(worker).is_some_and(|session| session.link == *link)
        })?;
        for (worker, call, action) in calls {
            if let Some(sender) = self.senders.lock().get(&worker) {
                _ = sender.send(ToWorker::Workspaces { call, action });
            }
        }
        Ok(())
    }
}
