//! The state that the API's routes and the coordinator's background tasks share.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use toki_model::{Problem, Result, Secret};
use toki_wire::Endpoint;
use tokio::time::Instant;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::failure::Failure;
use crate::{Hub, Settings, quota::Quota, reserve::Reserve};

/// The state that the routes and background tasks share.
pub(crate) struct App {
    pub(crate) hub: Arc<Hub>,
    /// The address and certificate pin that invites carry.
    pub(crate) endpoint: Endpoint,
    pub(crate) settings: Settings,
    pub(crate) reserve: Reserve,
    /// When the coordinator last had a call or an active request.
    pub(crate) last_used: Mutex<Instant>,
    /// The result of the last sweep, which decides readiness.
    pub(crate) swept: Mutex<Result<()>>,
    /// The open connections of each subject.
    pub(crate) connections: Quota,
    /// The bytes that each subject is uploading.
    pub(crate) uploads: Quota,
    /// Cancelled when the coordinator stops.
    pub(crate) stopping: CancellationToken,
    /// The tasks to wait for when it stops.
    pub(crate) tasks: TaskTracker,
}

/// The extractor for the shared state.
pub(super) type State = axum::extract::State<Arc<App>>;

/// A handler's result: a JSON body or an error document.
pub(super) type JsonResult<T> = Result<axum::Json<T>, Failure>;

impl App {
    /// Returns how often to poll the ledger for deadlines and for other coordinators' changes.
    pub(crate) fn poll_interval(&self) -> Duration {
        Duration::from_millis(if self.hub.ledger().is_shared() { 100 } else { 250 })
    }

    /// Stops a background coordinator that has been idle for its `idle_exit` time.
    pub(crate) fn stop_if_unused(&self) -> Result<()> {
        let Some(idle_limit) = self.settings.idle_exit else { return Ok(()) };
        if !self.hub.ledger().active()?.is_empty() {
            *self.last_used.lock() = Instant::now();
        } else if self.last_used.lock().elapsed() >= idle_limit {
            tracing::info!("idle for {idle_limit:?}");
            self.stopping.cancel();
        }
        Ok(())
    }
}

/// Returns a new random secret for an invite or a token.
pub(crate) fn new_secret() -> Result<Secret> {
    let mut random = [0; 32];
    getrandom::fill(&mut random).map_err(Problem::internal)?;
    Ok(Secret::from_bytes(random))
}
