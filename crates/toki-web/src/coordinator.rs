//! Gives each page a client of the coordinator, which may have moved since the last page.

use std::sync::Arc;

use axum::{extract::FromRequestParts, http::request::Parts};
use parking_lot::Mutex;
use toki_client::Client;
use toki_model::{Problem, Result};
use tokio::sync::{mpsc, oneshot};

use crate::{Answer, App, Failure};

/// Marks the calls that a page's scripts make by themselves. These never connect anew, so a
/// forgotten tab does not restart what `toki down` has stopped.
const UNATTENDED: &str = "toki-unattended";

pub(crate) struct Coordinator {
    asks: mpsc::UnboundedSender<oneshot::Sender<Result<Client>>>,
    latest: Mutex<Option<Client>>,
}

impl Coordinator {
    /// The future makes the calls of `connect`, which therefore need not be `Send`.
    pub(crate) fn through(
        connect: impl AsyncFn() -> Result<Client>,
    ) -> (Self, impl Future<Output = ()>) {
        let (asks, mut asked) = mpsc::unbounded_channel();
        let coordinator = Self { asks, latest: Mutex::default() };
        (coordinator, async move {
            while let Some(answer) = asked.recv().await {
                if !answer.is_closed() {
                    _ = answer.send(connect().await);
                }
            }
        })
    }

    async fn connect(&self) -> Result<Client> {
        let (answer, answered) = oneshot::channel();
        self.asks.send(answer).map_err(Problem::internal)?;
        let client = answered.await.map_err(Problem::internal)??;
        *self.latest.lock() = Some(client.clone());
        Ok(client)
    }
}

/// The client for one call of the browser's.
pub(crate) struct Api(pub(crate) Client);

impl FromRequestParts<Arc<App>> for Api {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Answer<Self> {
        let latest = app.coordinator.latest.lock().clone();
        match latest.filter(|_| parts.headers.contains_key(UNATTENDED)) {
            Some(client) => Ok(Self(client)),
            None => Ok(Self(app.coordinator.connect().await?)),
        }
    }
}
