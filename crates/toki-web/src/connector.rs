//! Connects to the coordinator anew for each page, since it may have restarted at another address.

use std::sync::Arc;

use axum::{extract::FromRequestParts, http::request::Parts};
use parking_lot::Mutex;
use toki_client::Client;
use toki_model::{Problem, Result};
use tokio::sync::{mpsc, oneshot};

use crate::{AppState, Failure, PageResult};

/// The header on the calls that a page's scripts make in the background. These reuse the last
/// client, so that a forgotten tab does not restart a coordinator that `toki down` has stopped.
const BACKGROUND_HEADER: &str = "toki-unattended";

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

    async fn connect(&self) -> Result<Client> {
        let (answer, answered) = oneshot::channel();
        self.requests.send(answer).map_err(Problem::internal)?;
        let client = answered.await.map_err(Problem::internal)??;
        *self.latest.lock() = Some(client.clone());
        Ok(client)
    }
}

/// An extractor of the coordinator's client for one HTTP request.
pub(crate) struct ApiClient(pub(crate) Client);

impl FromRequestParts<Arc<AppState>> for ApiClient {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<AppState>) -> PageResult<Self> {
        let latest = app.connector.latest.lock().clone();
        match latest.filter(|_| parts.headers.contains_key(BACKGROUND_HEADER)) {
            Some(client) => Ok(Self(client)),
            None => Ok(Self(app.connector.connect().await?)),
        }
    }
}
