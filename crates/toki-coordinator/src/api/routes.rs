//! The route table: one row for each method and path, with who may call it.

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
    App, Failure, audit, blobs, browse, drains, extract, fleet, history, limits,
    openapi::{Describe, Signature},
    outbox, requests, session,
};

const ANYONE: Access = Access::Anyone;
const MEMBERS: Access = Access::Roles(Role::ALL);
const ADMINS: Access = Access::Roles(&[Role::Admin]);
const CLIENTS: Access = Access::Roles(&[Role::Client, Role::Admin]);
const CONSUMERS: Access = Access::Roles(&[Role::Consumer, Role::Admin]);
const REPORTERS: Access = Access::Roles(&[Role::Ingest, Role::Client, Role::Admin]);
const WORKERS: Access = Access::Roles(&[Role::Worker]);
const BUILDERS: Access = Access::Roles(&[Role::Client, Role::Worker, Role::Admin]);

/// Every route that a coordinator serves.
#[rustfmt::skip]
pub fn routes() -> Vec<Route> {
    const GET: Method = Method::GET;
    const POST: Method = Method::POST;
    const PUT: Method = Method::PUT;
    const DELETE: Method = Method::DELETE;
    vec![
        row(POST, "/v1/requests", CLIENTS, requests::submit),
        row(GET, "/v1/requests", CLIENTS, requests::list),
        row(GET, "/v1/requests/{request}", CLIENTS, requests::show),
        row(GET, "/v1/requests/{request}/events", CLIENTS, requests::events),
        row(GET, "/v1/requests/{request}/receipt", CLIENTS, requests::receipt),
        row(GET, "/v1/requests/{request}/attempts", CLIENTS, browse::attempts),
        row(POST, "/v1/requests/{request}/attend", CLIENTS, requests::attend),
        row(POST, "/v1/requests/{request}/cancel", CLIENTS, requests::cancel),
        row(POST, "/v1/requests/{request}/retry", CLIENTS, requests::retry),

        row(PUT, "/v1/blobs/{digest}", BUILDERS, blobs::put),
        row(GET, "/v1/blobs/{digest}", BUILDERS, blobs::get),
        row(POST, "/v1/gc", ADMINS, super::storage::collect),
        row(GET, "/v1/backup", ADMINS, super::storage::back_up),

        row(GET, "/v1/outbox", CONSUMERS, outbox::pending),
        row(POST, "/v1/outbox/ack", CONSUMERS, outbox::acknowledge),

        row(GET, "/v1/projects", CLIENTS, browse::projects),
        row(GET, "/v1/tests", CLIENTS, history::list),
        row(GET, "/v1/tests/pages/{page}", CLIENTS, browse::tests),
        row(GET, "/v1/tests/history", CLIENTS, history::results),
        row(GET, "/v1/tests/flaky", CLIENTS, history::flaky),
        row(GET, "/v1/tests/failing", CLIENTS, history::failing),
        row(GET, "/v1/tests/slow", CLIENTS, history::slow),
        row(POST, "/v1/reports", REPORTERS, history::ingest),

        row(GET, "/v1/session", WORKERS, session::connect),
        row(GET, "/v1/workers", CLIENTS, fleet::workers),
        row(POST, "/v1/workers/{name}/drain", ADMINS, drains::drain),
        row(POST, "/v1/workers/{name}/resume", ADMINS, drains::resume),

        // The invite in its body is this route's credential.
        row(POST, "/v1/join", ANYONE, fleet::join),
        row(GET, "/v1/credential", MEMBERS, fleet::caller),
        row(DELETE, "/v1/credential", MEMBERS, fleet::surrender),
        row(POST, "/v1/invites", ADMINS, fleet::invite),
        row(POST, "/v1/tokens", ADMINS, fleet::token),
        row(DELETE, "/v1/subjects/{name}", ADMINS, fleet::revoke),
        row(POST, "/v1/shutdown", ADMINS, fleet::shut_down),

        row(GET, "/v1/audit", ADMINS, audit::list),
        row(POST, "/v1/audit/releases", WORKERS, audit::release),
    ]
}

pub struct Route {
    pub method: Method,
    /// With each parameter's name in braces.
    pub path: &'static str,
    pub access: Access,
    pub(super) describe: Describe,
    handler: MethodRouter<Arc<App>>,
}

/// Who may call a route.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// It takes no bearer token.
    Anyone,
    Roles(&'static [Role]),
}

fn row<T: 'static, Arguments, H: Handler<T, Arc<App>> + Signature<Arguments>>(
    method: Method,
    path: &'static str,
    access: Access,
    handler: H,
) -> Route {
    let filter = MethodFilter::try_from(method.clone()).expect("the table has standard methods");
    Route { method, path, access, describe: H::describe, handler: on(filter, handler) }
}

pub(crate) fn router(app: &Arc<App>) -> Router {
    let add = |router: Router<_>, Route { path, access, handler, .. }| match access {
        Access::Anyone => router.route(path, handler),
        Access::Roles(roles) => {
            let limit = middleware::from_fn_with_state(Arc::clone(app), limits::enforce);
            let handler =
                if limits::SPARED.contains(&path) { handler } else { handler.route_layer(limit) };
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
