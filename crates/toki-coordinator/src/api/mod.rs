//! The HTTP API, and the state that its routes share.

mod audit;
mod blobs;
mod browse;
mod drains;
mod extract;
mod failure;
mod fleet;
mod follow;
mod history;
mod limits;
mod openapi;
mod outbox;
mod quota;
mod requests;
mod routes;
mod session;
pub(crate) mod storage;

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use toki_model::{Problem, Result, Secret};
use toki_wire::Endpoint;
use tokio::time::Instant;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use self::failure::Failure;
pub use self::openapi::openapi;
pub use self::routes::{Access, Route, routes};
pub(crate) use self::{
    history::keep_up,
    quota::{Quota, Share},
    routes::router,
    session::keep_dispatching,
};
use crate::{Hub, Settings};

pub(crate) struct App {
    pub(crate) hub: Arc<Hub>,
    pub(crate) endpoint: Endpoint,
    pub(crate) settings: Settings,
    /// When it was last called or had work.
    pub(crate) last_used: Mutex<Instant>,
    /// How the last sweep went.
    pub(crate) swept: Mutex<Result<()>>,
    pub(crate) connections: Quota,
    /// In bytes.
    pub(crate) uploads: Quota,
    pub(crate) stopping: CancellationToken,
    pub(crate) tasks: TaskTracker,
}

type State = axum::extract::State<Arc<App>>;
type Answer<T> = Result<axum::Json<T>, Failure>;

impl App {
    /// How often to look for deadlines, and for what other coordinators have done.
    pub(crate) fn poll_interval(&self) -> Duration {
        Duration::from_millis(if self.hub.ledger().is_shared() { 100 } else { 250 })
    }

    /// Stops a background coordinator that has been idle for long enough.
    pub(crate) fn stop_if_unused(&self) -> Result<()> {
        let Some(patience) = self.settings.idle_exit else { return Ok(()) };
        if !self.hub.ledger().active()?.is_empty() {
            *self.last_used.lock() = Instant::now();
        } else if self.last_used.lock().elapsed() >= patience {
            tracing::info!("idle for {patience:?}");
            self.stopping.cancel();
        }
        Ok(())
    }
}

pub(crate) fn new_secret() -> Result<Secret> {
    let mut random = [0; 32];
    getrandom::fill(&mut random).map_err(Problem::internal)?;
    Ok(Secret::from_bytes(random))
}
