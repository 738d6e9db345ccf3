//! Keeps out other accounts on this machine, and other sites in the user's browser.
//!
//! A link holds a code that works once and is traded for a cookie, so what stays in the terminal
//! and the browser's history is worthless.

use std::net::SocketAddr;

use axum::{
    extract::Request,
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

use crate::{Answer, Failure, State, extract::Query};

pub(crate) const ENTRANCE: &str = "/enter";

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

/// Every answer has these.
const HEADERS: [(&str, &str); 6] = [
    ("content-security-policy", POLICY),
    ("cache-control", "no-store"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    // Under `no-referrer` a form would not state its origin.
    ("referrer-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
];

pub(crate) struct Gate {
    address: SocketAddr,
    link: watch::Sender<String>,
    /// Where a link leads.
    landing: String,
    /// As `NAME=VALUE`. Browsers keep cookies by host alone, so the name holds the port.
    cookie: String,
}

impl Gate {
    pub(crate) fn new(address: SocketAddr, landing: String) -> Self {
        let link = watch::Sender::new(link_with(address, new_secret().expose()));
        let cookie = format!("toki-{}={}", address.port(), new_secret().expose());
        Self { address, link, landing, cookie }
    }

    pub(crate) fn link(&self) -> watch::Receiver<String> {
        self.link.subscribe()
    }

    fn redeem(&self, code: &str) -> bool {
        self.link.send_if_modified(|link| {
            let is_valid = is_same(link.as_str(), &link_with(self.address, code));
            if is_valid {
                *link = link_with(self.address, new_secret().expose());
            }
            is_valid
        })
    }

    fn knows(&self, headers: &HeaderMap) -> bool {
        let lines = headers.get_all(COOKIE).iter().map(|line| line.as_bytes());
        let mut cookies = lines.flat_map(|line| line.split(|&byte| byte == b';'));
        cookies.any(|cookie| is_same(cookie.trim_ascii(), &self.cookie))
    }
}

#[derive(Deserialize)]
pub(crate) struct Ticket {
    #[serde(default)]
    code: String,
}

pub(crate) async fn enter(
    app: State,
    headers: HeaderMap,
    Query(ticket): Query<Ticket>,
) -> Answer<Response> {
    let gate = &app.gate;
    if !gate.knows(&headers) && !gate.redeem(&ticket.code) {
        return Err(shut_out("this link has been used, or is not from this `toki ui`"));
    }
    let cookie = format!("{}; Path=/; HttpOnly; SameSite=Lax", gate.cookie);
    Ok(([(SET_COOKIE, cookie)], Redirect::to(&gate.landing)).into_response())
}

pub(crate) async fn require_cookie(app: State, request: Request, next: Next) -> Answer<Response> {
    if !app.gate.knows(request.headers()) {
        return Err(shut_out("this browser has not been let in"));
    }
    Ok(next.run(request).await)
}

pub(crate) async fn guard(request: Request, next: Next) -> Response {
    let mut response = match check_site(&request) {
        Ok(()) => next.run(request).await,
        Err(problem) => Failure::from(problem).into_response(),
    };
    let header = |(name, value)| (HeaderName::from_static(name), HeaderValue::from_static(value));
    response.headers_mut().extend(HEADERS.map(header));
    response
}

/// Another site can point its own name at loopback, which `Host` gives away, or send a form here,
/// which `Origin` does. Any port will do, since a tunnel may change it.
fn check_site(request: &Request) -> Result<()> {
    let header = |name| request.headers().get(name).map(|it| it.to_str().unwrap_or_default());
    let refuse = |message| Problem::new(Code::Forbidden, message, "use the link from `toki ui`");
    let host = (header(HOST).and_then(|host| host.parse::<Authority>().ok()))
        .filter(|host| matches!(host.host(), "127.0.0.1" | "localhost"))
        .ok_or_else(|| refuse("these pages are served as 127.0.0.1 and localhost only"))?;
    match header(ORIGIN) {
        Some(origin) if origin == format!("http://{host}") => Ok(()),
        None if request.method().is_safe() => Ok(()),
        _ => Err(refuse("the call does not come from one of Toki's own pages")),
    }
}

fn shut_out(why: &str) -> Failure {
    let hint = "open the last link that `toki ui` printed in its terminal";
    Problem::new(Code::Unauthenticated, why, hint).into()
}

fn link_with(address: SocketAddr, code: &str) -> String {
    format!("http://{address}{ENTRANCE}?code={code}")
}

fn new_secret() -> Secret {
    Secret::from_bytes(toki_client::random())
}

/// By digest, so that the time taken says nothing of either.
fn is_same(one: impl AsRef<[u8]>, other: &str) -> bool {
    Digest::of(one.as_ref()) == Digest::of(other.as_bytes())
}
