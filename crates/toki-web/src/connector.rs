//! Connects to the coordinator anew for each page, since it may have restarted at another address.

use parking_lot::Mutex;
use toki_client::Client;
use toki_model::{Problem, Result};
use tokio::sync::{mpsc, oneshot};

/// The source of clients of the coordinator.
pub(crate) struct Connector {
    /// Sends a request for a new client to the future that [`Self::new`] returned.
    requests: mpsc::UnboundedSender<oneshot::Sender<Result<Client>>>,
    /// The client that was connected last.
    latest: Mutex<Option<Client>>,
}

impl Connector {
    /// Returns the connector, and a future that must be polled for it to work. That future makes
    /// the calls of `connect`, which therefore need not be `Send`.
    pub(crate) fn new(
        connect: impl AsyncFn() -> Result<Client>,
    ) -> (Self, impl Future<Output = ()>) {
        let (requests, mut incoming) = mpsc::unbounded_channel();
        let connector = Self { requests, latest: Mutex::default() };
        (connector, async move {
            while let Some(answer) = incoming.recv().await {
                if !answer.is_closed() {
                    _ = answer.send(connect().await);
                }
            }
        })
    }

    /// Returns the client that was connected last, if there is one.
    pub(crate) fn latest(&self) -> Option<Client> {
        self.latest.lock().clone()
    }

    /// Connects anew.
    pub(crate) async fn connect(&self) -> Result<Client> {
        let (answer, answered) = oneshot::channel();
        self.requests.send(answer).map_err(Problem::internal)?;
        let client = answered.await.map_err(Problem::internal)??;
        *self.latest.lock() = Some(client.clone());
        Ok(client)
    }
}
