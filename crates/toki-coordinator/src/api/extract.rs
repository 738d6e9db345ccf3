//! Authentication middleware, and extractors for paths, queries and bodies that fail with Toki's
//! error document.

use std::{fmt::Display, str::FromStr, sync::Arc};

use axum::{
    body::HttpBody,
    extract::{self, FromRequest, FromRequestParts, Request, State},
    http::{header::AUTHORIZATION, request::Parts},
    middleware::Next,
    response::Response,
};
use futures_util::StreamExt;
use serde::de::DeserializeOwned;
use toki_model::{Code, Identity, Problem, RequestId, Role, Secret};
use toki_wire::{PROTOCOL_HEADER, Protocols, ReportContext, ReportOptions, read_strictly};
use tokio::{task::block_in_place, time::Instant};

use super::{app::App, failure::Failure};

/// The authenticated caller, which [`authorize`] puts in the request's extensions.
#[derive(Clone)]
pub(super) struct Authenticated {
    pub(super) identity: Identity,
    pub(super) token: Secret,
}

/// The extractor for the authenticated caller.
pub(super) type Caller = axum::Extension<Authenticated>;

/// Middleware that authenticates the bearer token, and requires one of the route's roles.
pub(super) async fn authorize(
    State((app, roles)): State<(Arc<App>, &'static [Role])>,
    mut request: Request,
    next: Next,
) -> Result<Response, Failure> {
    let header = request.headers().get(AUTHORIZATION).and_then(|value| value.to_str().ok());
    let token = (header.and_then(|header| header.split_once(' ')))
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        .map(|(_, token)| Secret::presented(token))
        .ok_or_else(|| {
            let hint = "send `Authorization: Bearer TOKEN`; `toki login` gets a token";
            Problem::new(Code::Unauthenticated, "the call carries no credential", hint)
        })?;
    let identity = app.hub.point_read(|ledger| ledger.authenticate(&token))?;
    identity.require(roles)?;
    *app.last_used.lock() = Instant::now();
    request.extensions_mut().insert(Authenticated { identity, token });
    Ok(next.run(request).await)
}

/// Middleware that refuses a caller with no protocol version in common. A caller that states none
/// is assumed to speak the oldest.
pub(super) async fn check_protocol(request: Request, next: Next) -> Result<Response, Failure> {
    if let Some(stated) = request.headers().get(PROTOCOL_HEADER) {
        let peer = if request.uri().path() == "/v1/session" { "worker" } else { "client" };
        stated
            .to_str()
            .unwrap_or_default()
            .parse::<Protocols>()
            .map_err(invalid)?
            .negotiate(peer)?;
    }
    Ok(next.run(request).await)
}

/// The extractor for a JSON body. It enforces the size limit and refuses unknown fields.
pub(super) struct Body<T>(pub(super) T);

impl<T: DeserializeOwned> FromRequest<Arc<App>> for Body<T> {
    type Rejection = Failure;

    async fn from_request(request: Request, app: &Arc<App>) -> Result<Self, Failure> {
        let limit = app.settings.max_body;
        let check_size = |size: u64| {
            if size <= limit as u64 {
                return Ok(());
            }
            let message =
                format!("the body is larger than this coordinator's limit of {limit} bytes");
            let hint = "send less, or raise `toki coordinator --max-body`";
            Err(Problem::new(Code::RequestTooLarge, message, hint))
        };
        check_size(request.body().size_hint().lower())?;
        let (mut chunks, mut bytes) = (request.into_body().into_data_stream(), Vec::new());
        while let Some(chunk) = chunks.next().await {
            bytes.extend_from_slice(&chunk.map_err(invalid)?);
            check_size(bytes.len() as u64)?;
        }
        Ok(Self(read_strictly(&bytes)?))
    }
}

/// The extractor for the query string.
pub(super) struct Query<T>(pub(super) T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Query<T> {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Failure> {
        Ok(Self(extract::Query::try_from_uri(&parts.uri).map_err(invalid)?.0))
    }
}

/// The extractor for a report's query string. Its two parts are read apart, since the context refuses
/// a field that it does not know.
pub(super) struct ReportQuery(pub(super) ReportContext, pub(super) ReportOptions);

impl<S: Sync> FromRequestParts<S> for ReportQuery {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Failure> {
        let Query(options) = Query::from_request_parts(parts, state).await?;
        let is_option = |pair: &&str| {
            pair.split_once('=').is_some_and(|(name, _)| ReportOptions::NAMES.contains(&name))
        };
        let pairs = parts.uri.query().unwrap_or_default().split('&');
        let rest = Vec::from_iter(pairs.filter(|pair| !is_option(pair))).join("&");
        let rest = format!("/?{rest}").parse().map_err(invalid)?;
        Ok(Self(extract::Query::try_from_uri(&rest).map_err(invalid)?.0, options))
    }
}

/// The extractor for the route's one path parameter.
pub(super) struct Path<T>(pub(super) T);

impl<T: FromStr<Err: Display>, S: Send + Sync> FromRequestParts<S> for Path<T> {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Failure> {
        let text =
            extract::Path::<String>::from_request_parts(parts, state).await.map_err(invalid)?;
        Ok(Self(text.parse().map_err(invalid)?))
    }
}

/// The extractor for the request that the path names, by its id or a unique prefix.
pub(super) struct RequestPath(pub(super) RequestId);

impl FromRequestParts<Arc<App>> for RequestPath {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, Failure> {
        let Path::<String>(prefix) = Path::from_request_parts(parts, app).await?;
        Ok(Self(block_in_place(|| app.hub.ledger().resolve(&prefix))?))
    }
}

/// Returns the error for a malformed call.
pub(super) fn invalid(why: impl Display) -> Problem {
    Problem::new(
        Code::InvalidRequest,
        why.to_string(),
        "correct the call; the manual's API page lists each route",
    )
}
