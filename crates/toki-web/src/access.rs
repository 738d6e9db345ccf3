//! Access control: keeps out other accounts on this machine, and other sites in the user's browser.
//!
//! A sign-in link holds a code that works once and is exchanged for a session cookie, so the link
//! that stays in the terminal and the browser's history gives no access.

use std::{net::SocketAddr, sync::Arc};

use axum::{
    extract::{Request, State},
    http::{
        HeaderMap, HeaderName, HeaderValue,
        header::{COOKIE, HOST, ORIGIN, SET_COOKIE},
        uri::Authority,
    },
    middleware::Next,
    response::{IntoResponse, Redirect, Response},
};
use serde::Deserialize;
use toki_model::{Code, Digest, Problem, Result, Secret};
use tokio::sync::watch;

use crate::{extract::Query, failure::Failure, result::PageResult};

/// The path of the sign-in link.
pub(crate) const SIGN_IN_PATH: &str = "/enter";

const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

/// The security headers of every response.
const HEADERS: [(&str, &str); 6] = [
    ("content-security-policy", CONTENT_SECURITY_POLICY),
    ("cache-control", "no-store"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    // Under `no-referrer` a form would not state its origin.
    ("referrer-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
];

/// The secrets that give access to the pages: the current sign-in link and the session cookie.
pub(crate) struct AccessControl {
    address: SocketAddr,
    /// The sign-in link that has not been used yet.
    link: watch::Sender<String>,
    /// The path to which a browser is sent after signing in.
    landing_path: String,
    /// The session cookie, as `NAME=VALUE`. Browsers keep cookies by host alone, so the name holds
    /// the port.
    cookie: String,
}

impl AccessControl {
    pub(crate) fn new(address: SocketAddr, landing_path: String) -> Self {
        let link = watch::Sender::new(link_with(address, new_secret().expose()));
        let cookie = format!("toki-{}={}", address.port(), new_secret().expose());
        Self { address, link, landing_path, cookie }
    }

    pub(crate) fn link(&self) -> watch::Receiver<String> {
        self.link.subscribe()
    }

    /// Returns whether `code` is that of the current link, and if so replaces the link.
    fn redeem(&self, code: &str) -> bool {
        self.link.send_if_modified(|link| {
            let is_valid = secrets_match(link.as_str(), &link_with(self.address, code));
            if is_valid {
                *link = link_with(self.address, new_secret().expose());
            }
            is_valid
        })
    }

    fn has_session_cookie(&self, headers: &HeaderMap) -> bool {
        let lines = headers.get_all(COOKIE).iter().map(|line| line.as_bytes());
        let mut cookies = lines.flat_map(|line| line.split(|&byte| byte == b';'));
        cookies.any(|cookie| secrets_match(cookie.trim_ascii(), &self.cookie))
    }
}

/// The query of a sign-in link.
#[derive(Deserialize)]
pub(crate) struct SignInQuery {
    #[serde(default)]
    code: String,
}

/// Exchanges a link's code for the session cookie, and redirects to the first page.
pub(crate) async fn sign_in(
    State(access): State<Arc<AccessControl>>,
    headers: HeaderMap,
    Query(query): Query<SignInQuery>,
) -> PageResult<Response> {
    if !access.has_session_cookie(&headers) && !access.redeem(&query.code) {
        return Err(unauthenticated("this link has been used, or is not from this `toki ui`"));
    }
    let cookie = format!("{}; Path=/; HttpOnly; SameSite=Lax", access.cookie);
    Ok(([(SET_COOKIE, cookie)], Redirect::to(&access.landing_path)).into_response())
}

/// Middleware that refuses a request without the session cookie.
pub(crate) async fn require_cookie(
    State(access): State<Arc<AccessControl>>,
    request: Request,
    next: Next,
) -> PageResult<Response> {
    if !access.has_session_cookie(request.headers()) {
        return Err(unauthenticated("this browser is not signed in"));
    }
    Ok(next.run(request).await)
}

/// Middleware that refuses requests from other sites, and adds [`HEADERS`] to every response.
pub(crate) async fn refuse_other_sites(request: Request, next: Next) -> Response {
    let mut response = match check_host_and_origin(&request) {
        Ok(()) => next.run(request).await,
        Err(problem) => Failure::from(problem).into_response(),
    };
    let header = |(name, value)| (HeaderName::from_static(name), HeaderValue::from_static(value));
    response.headers_mut().extend(HEADERS.map(header));
    response
}

/// Refuses DNS rebinding, which shows in `Host`, and cross-site requests, which show in `Origin`.
/// Any port is accepted, since a tunnel may change it.
fn check_host_and_origin(request: &Request) -> Result<()> {
    let header = |name| request.headers().get(name).map(|it| it.to_str().unwrap_or_default());
    let refuse = |message| Problem::new(Code::Forbidden, message, "use the link from `toki ui`");
    let host = (header(HOST).and_then(|host| host.parse::<Authority>().ok()))
        .filter(|host| matches!(host.host(), "127.0.0.1" | "localhost"))
        .ok_or_else(|| refuse("these pages are served as 127.0.0.1 and localhost only"))?;
    match header(ORIGIN) {
        Some(origin) if origin == format!("http://{host}") => Ok(()),
        None if request.method().is_safe() => Ok(()),
        _ => Err(refuse("the request does not come from one of Toki's own pages")),
    }
}

fn unauthenticated(why: &str) -> Failure {
    let hint = "open the last link that `toki ui` printed in its terminal";
    Problem::new(Code::Unauthenticated, why, hint).into()
}

fn link_with(address: SocketAddr, code: &str) -> String {
    format!("http://{address}{SIGN_IN_PATH}?code={code}")
}

fn new_secret() -> Secret {
    Secret::from_bytes(toki_client::random())
}

/// Compares two secrets by their digests, so that the time taken reveals nothing about either.
fn secrets_match(one: impl AsRef<[u8]>, other: &str) -> bool {
    Digest::of(one.as_ref()) == Digest::of(other.as_bytes())
}
