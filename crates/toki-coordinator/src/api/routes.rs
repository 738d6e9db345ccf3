//! The route table: each method and path, with who may call it and its OpenAPI operation id.

use std::sync::Arc;

use axum::{
    Router,
    handler::Handler,
    http::{Method, StatusCode},
    middleware,
    routing::{MethodFilter, MethodRouter, on},
};
use toki_model::{Code, Problem, Role};

use super::{
    app::App,
    audit, blobs, browse, drains, extract,
    failure::Failure,
    fleet, history, limits, marks, outbox, requests, seeds, session,
    signature::{Describe, Signature},
    storage, workspaces,
};

const ANYONE: Access = Access::Anyone;
const ANY_ROLE: Access = Access::Roles(Role::ALL);
const ADMINS: Access = Access::Roles(&[Role::Admin]);
const CLIENTS: Access = Access::Roles(&[Role::Client, Role::Admin]);
const CONSUMERS: Access = Access::Roles(&[Role::Consumer, Role::Admin]);
const REPORTERS: Access = Access::Roles(&[Role::Ingest, Role::Client, Role::Admin]);
const WORKERS: Access = Access::Roles(&[Role::Worker]);
const CLIENTS_AND_WORKERS: Access = Access::Roles(&[Role::Client, Role::Worker, Role::Admin]);

/// Returns every route that a coordinator serves.
#[rustfmt::skip]
pub fn routes() -> Vec<Route> {
    const GET: Method = Method::GET;
    const POST: Method = Method::POST;
    const PUT: Method = Method::PUT;
    const DELETE: Method = Method::DELETE;
    vec![
        row(POST, "/v1/requests", CLIENTS, "requests_submit", requests::submit),
        row(GET, "/v1/requests", CLIENTS, "requests_list", requests::list),
        row(GET, "/v1/requests/{request}", CLIENTS, "requests_show", requests::show),
        row(GET, "/v1/requests/{request}/events", CLIENTS, "requests_events", requests::events),
        row(GET, "/v1/requests/{request}/receipt", CLIENTS, "requests_receipt", requests::receipt),
        row(GET, "/v1/requests/{request}/overview", CLIENTS, "browse_overview", browse::overview),
        row(GET, "/v1/requests/{request}/attempts", CLIENTS, "browse_attempts", browse::attempts),
        row(GET, "/v1/requests/{request}/suites", WORKERS, "requests_suites", requests::suites),
        row(POST, "/v1/requests/{request}/attend", CLIENTS, "requests_attend", requests::heartbeat),
        row(POST, "/v1/requests/{request}/cancel", CLIENTS, "requests_cancel", requests::cancel),
        row(POST, "/v1/requests/{request}/retry", CLIENTS, "requests_retry", requests::retry),
        row(POST, "/v1/requests/{request}/fetch", CLIENTS, "workspaces_fetch", workspaces::fetch),
        row(GET, "/v1/search/requests", CLIENTS, "browse_search", browse::search),
        row(GET, "/v1/queue", CLIENTS, "browse_queue", browse::queue),
        row(GET, "/v1/requests/{request}/submission", CLIENTS, "marks_submitted", marks::submitted),
        row(GET, "/v1/requests/{request}/triage", CLIENTS, "marks_triage", marks::triage),
        row(PUT, "/v1/requests/{request}/triage", CLIENTS, "marks_set_triage", marks::set_triage),

        row(PUT, "/v1/blobs/{digest}", CLIENTS_AND_WORKERS, "blobs_put", blobs::put),
        row(GET, "/v1/blobs/{digest}", CLIENTS_AND_WORKERS, "blobs_get", blobs::get),
        row(POST, "/v1/gc", ADMINS, "storage_collect", storage::collect),
        row(GET, "/v1/backup", ADMINS, "storage_back_up", storage::back_up),

        row(POST, "/v1/seeds", WORKERS, "seeds_publish", seeds::publish),
        row(POST, "/v1/seeds/nearest", WORKERS, "seeds_nearest", seeds::nearest),
        row(POST, "/v1/seeds/abandon", WORKERS, "seeds_abandon", seeds::abandon),
        row(PUT, "/v1/seeds/blobs/{digest}", WORKERS, "seeds_put_blob", seeds::put_blob),
        row(GET, "/v1/seeds/blobs/{digest}", WORKERS, "seeds_get_blob", seeds::get_blob),
        row(DELETE, "/v1/seeds/blobs/{digest}", WORKERS, "seeds_discard_blob", seeds::discard_blob),

        row(GET, "/v1/outbox", CONSUMERS, "outbox_pending", outbox::pending),
        row(POST, "/v1/outbox/ack", CONSUMERS, "outbox_acknowledge", outbox::acknowledge),

        row(GET, "/v1/projects", CLIENTS, "browse_projects", browse::projects),
        row(GET, "/v1/tests", CLIENTS, "history_list", history::list),
        row(GET, "/v1/tests/pages/{page}", CLIENTS, "browse_tests", browse::tests),
        row(GET, "/v1/tests/history", CLIENTS, "history_results", history::results),
        row(GET, "/v1/tests/flaky", CLIENTS, "history_flaky", history::flaky),
        row(GET, "/v1/tests/failing", CLIENTS, "history_failing", history::failing),
        row(GET, "/v1/tests/slow", CLIENTS, "history_slow", history::slow),
        row(GET, "/v1/tests/quarantined", CLIENTS, "marks_quarantined", marks::quarantined),
        row(POST, "/v1/tests/forget", CLIENTS, "marks_forget", marks::forget),
        row(POST, "/v1/reports", REPORTERS, "history_ingest", history::ingest),

        row(GET, "/v1/session", WORKERS, "session_connect", session::connect),
        row(GET, "/v1/workers", CLIENTS, "fleet_workers", fleet::workers),
        row(GET, "/v1/workers/lost", CLIENTS, "browse_lost_workers", browse::lost_workers),
        row(POST, "/v1/workers/{name}/drain", ADMINS, "drains_drain", drains::drain),
        row(POST, "/v1/workers/{name}/resume", ADMINS, "drains_resume", drains::resume),
        row(GET, "/v1/workspaces", CLIENTS, "workspaces_list", workspaces::list),
        row(POST, "/v1/workspaces/drop", ADMINS, "workspaces_drop", workspaces::drop_idle),

        // The invite in its body is this route's credential.
        row(POST, "/v1/join", ANYONE, "fleet_join", fleet::join),
        row(GET, "/v1/credential", ANY_ROLE, "fleet_caller", fleet::caller),
        row(DELETE, "/v1/credential", ANY_ROLE, "fleet_surrender", fleet::log_out),
        row(POST, "/v1/invites", ADMINS, "fleet_invite", fleet::invite),
        row(POST, "/v1/tokens", ADMINS, "fleet_token", fleet::token),
        row(DELETE, "/v1/subjects/{name}", ADMINS, "fleet_revoke", fleet::revoke),
        row(POST, "/v1/shutdown", ADMINS, "fleet_shut_down", fleet::shut_down),

        row(GET, "/v1/audit", ADMINS, "audit_list", audit::list),
        row(POST, "/v1/audit/releases", WORKERS, "audit_release", audit::release),
    ]
}

/// One row of the route table.
pub struct Route {
    /// The HTTP method.
    pub method: Method,
    /// The path, with each parameter's name in braces.
    pub path: &'static str,
    /// Who may call the route.
    pub access: Access,
    /// The OpenAPI operation id. Generated clients name their methods after it, so it never changes.
    pub(super) operation_id: &'static str,
    pub(super) describe: Describe,
    handler: MethodRouter<Arc<App>>,
}

/// Who may call a route.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Anyone, without a bearer token.
    Anyone,
    /// A caller whose token has one of these roles.
    Roles(&'static [Role]),
}

fn row<T: 'static, Arguments, H: Handler<T, Arc<App>> + Signature<Arguments>>(
    method: Method,
    path: &'static str,
    access: Access,
    operation_id: &'static str,
    handler: H,
) -> Route {
    let filter = MethodFilter::try_from(method.clone()).expect("the table has standard methods");
    Route {
        method,
        path,
        access,
        operation_id,
        describe: H::describe,
        handler: on(filter, handler),
    }
}

/// Builds the router from the route table, with authentication and limits on each route that needs
/// a token.
pub(crate) fn router(app: &Arc<App>) -> Router {
    let add = |router: Router<_>, Route { path, access, handler, .. }| match access {
        Access::Anyone => router.route(path, handler),
        Access::Roles(roles) => {
            let limit = middleware::from_fn_with_state(Arc::clone(app), limits::enforce);
            let handler =
                if limits::EXEMPT.contains(&path) { handler } else { handler.route_layer(limit) };
            let guard =
                middleware::from_fn_with_state((Arc::clone(app), roles), extract::authorize);
            router.route(path, handler.route_layer(guard))
        }
    };
    (routes().into_iter().fold(Router::new(), add))
        .fallback(no_such_route)
        .method_not_allowed_fallback(async || {
            (StatusCode::METHOD_NOT_ALLOWED, no_such_route().await)
        })
        .layer(middleware::from_fn(extract::check_protocol))
        .with_state(Arc::clone(app))
}

async fn no_such_route() -> Failure {
    let hint = "check the method and the path; a route from a newer Toki needs a newer coordinator";
    Problem::new(Code::NotFound, "there is no such route", hint).into()
}
