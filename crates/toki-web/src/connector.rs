//! Connects to the coordinator anew for each page, since it may have restarted at another address.

use parking_lot::Mutex;
use toki_client::Client;
use toki_model::{Problem, Result};
use tokio::sync::{mpsc, oneshot};

/// What a connection to the coordinator is made for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trigger {
    /// The user opened a page or sent a form, which may start a background coordinator.
    User,
    /// A page's script is refreshing it. That starts nothing, or a forgotten tab would undo
    /// `toki down`.
    Script,
}

/// The source of clients of the coordinator.
pub(crate) struct Connector {
    /// Sends a request for a new client to the future that [`Self::new`] returned.
    requests: mpsc::UnboundedSender<(Trigger, oneshot::Sender<Result<Client>>)>,
    /// The client that was connected last.
    latest: Mutex<Option<Client>>,
}

impl Connector {
    /// Returns the connector, and a future that must be polled for it to work. That future makes
    /// the calls of `connect`, which therefore need not be `Send`.
    pub(crate) fn new(
        connect: impl AsyncFn(Trigger) -> Result<Client>,
    ) -> (Self, impl Future<Output = ()>) {
        let (requests, mut incoming) = mpsc::unbounded_channel();
        let connector = Self { requests, latest: Mutex::default() };
        (connector, async move {
            while let Some((trigger, answer)) = incoming.recv().await {
                if !answer.is_closed() {
                    _ = answer.send(connect(trigger).await);
                }
            }
        })
    }

    /// Returns a client. A script gets the one that was connected last, if there is one.
    pub(crate) async fn client(&self, trigger: Trigger) -> Result<Client> {
        if trigger == Trigger::Script
            && let Some(client) = self.latest.lock().clone()
        {
            return Ok(client);
        }
        let (answer, answered) = oneshot::channel();
        self.requests.send((trigger, answer)).map_err(Problem::internal)?;
        let client = answered.await.map_err(Problem::internal)??;
        *self.latest.lock() = Some(client.clone());
        Ok(client)
    }

    /// Drops the last client, so that the next call of a script connects anew.
    pub(crate) fn disconnect(&self) {
        *self.latest.lock() = None;
    }
}
