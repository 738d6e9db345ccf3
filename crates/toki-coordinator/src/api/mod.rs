//! The HTTP API: its routes, and the roles that may call each.

mod blobs;
mod extract;
mod failure;
mod fleet;
mod follow;
mod history;
mod outbox;
mod requests;
mod session;

use std::{sync::Arc, time::Duration};

use axum::{
    Router, middleware,
    routing::{MethodRouter, delete, get, post, put},
};
use parking_lot::Mutex;
use toki_model::{Code, Problem, Result, Role, Secret};
use toki_wire::Endpoint;
use tokio::time::Instant;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use self::failure::Failure;
pub(crate) use self::history::keep_up;
use crate::{Hub, Settings};

const ADMINS: &[Role] = &[Role::Admin];
const CLIENTS: &[Role] = &[Role::Client, Role::Admin];
const CONSUMERS: &[Role] = &[Role::Consumer, Role::Admin];
const REPORTERS: &[Role] = &[Role::Ingest, Role::Client, Role::Admin];
const WORKERS: &[Role] = &[Role::Worker];
const BUILDERS: &[Role] = &[Role::Client, Role::Worker, Role::Admin];

pub(crate) struct App {
    pub(crate) hub: Arc<Hub>,
    pub(crate) endpoint: Endpoint,
    pub(crate) settings: Settings,
    /// When it was last called or had work.
    pub(crate) last_used: Mutex<Instant>,
    pub(crate) stopping: CancellationToken,
    pub(crate) tasks: TaskTracker,
}

type State = axum::extract::State<Arc<App>>;
type Answer<T> = Result<axum::Json<T>, Failure>;
type Route = (&'static str, &'static [Role], MethodRouter<Arc<App>>);

pub(crate) fn router(app: &Arc<App>) -> Router {
    let routes: [Route; _] = [
        ("/v1/requests", CLIENTS, post(requests::submit).get(requests::list)),
        ("/v1/requests/{request}", CLIENTS, get(requests::show)),
        ("/v1/requests/{request}/events", CLIENTS, get(requests::events)),
        ("/v1/requests/{request}/receipt", CLIENTS, get(requests::receipt)),
        ("/v1/requests/{request}/attend", CLIENTS, post(requests::attend)),
        ("/v1/requests/{request}/cancel", CLIENTS, post(requests::cancel)),
        ("/v1/requests/{request}/retry", CLIENTS, post(requests::retry)),
        ("/v1/blobs/{digest}", BUILDERS, put(blobs::put).get(blobs::get)),
        ("/v1/outbox", CONSUMERS, get(outbox::pending)),
        ("/v1/outbox/ack", CONSUMERS, post(outbox::acknowledge)),
        ("/v1/tests", CLIENTS, get(history::list)),
        ("/v1/tests/history", CLIENTS, get(history::results)),
        ("/v1/tests/flaky", CLIENTS, get(history::flaky)),
        ("/v1/tests/failing", CLIENTS, get(history::failing)),
        ("/v1/tests/slow", CLIENTS, get(history::slow)),
        ("/v1/reports", REPORTERS, post(history::ingest)),
        ("/v1/session", WORKERS, get(session::connect)),
        ("/v1/workers", CLIENTS, get(fleet::workers)),
        ("/v1/credential", Role::ALL, get(fleet::caller).delete(fleet::surrender)),
        ("/v1/invites", ADMINS, post(fleet::invite)),
        ("/v1/tokens", ADMINS, post(fleet::token)),
        ("/v1/subjects/{name}", ADMINS, delete(fleet::revoke)),
        ("/v1/shutdown", ADMINS, post(fleet::shut_down)),
    ];
    let guarded = routes.into_iter().fold(Router::new(), |router, (path, roles, methods)| {
        let guard = middleware::from_fn_with_state((Arc::clone(app), roles), extract::authorize);
        router.route(path, methods.route_layer(guard))
    });
    guarded
        // The invite in its body is this route's credential.
        .route("/v1/join", post(fleet::join))
        .fallback(no_such_route)
        .method_not_allowed_fallback(no_such_route)
        .layer(middleware::from_fn(extract::check_protocol))
        .with_state(Arc::clone(app))
}

async fn no_such_route() -> Failure {
    let hint = "check the method and the path; a route from a newer Toki needs a newer coordinator";
    Problem::new(Code::NotFound, "there is no such route", hint).into()
}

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
