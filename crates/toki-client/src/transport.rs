//! Sends calls over pinned TLS, and turns every failure into a [`Problem`].

use std::{error::Error, io, sync::Arc, time::Duration};

use parking_lot::Mutex;
use reqwest::{Method, RequestBuilder, Response, StatusCode, header::RETRY_AFTER};
use rustls::CertificateError;
use toki_model::{Code, FaultKind, Problem, Result, Tolerant};
use toki_wire::{ErrorDocument, PROTOCOL_HEADER, Protocols, read_answer};
use tokio::time::{Instant, sleep, sleep_until};

use crate::{Backoff, Credential, pin::PinVerifier};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// How long the client waits for the coordinator to send anything.
pub(crate) const SILENCE_TIMEOUT: Duration = Duration::from_secs(30);
/// How many times a call is sent if it keeps being rejected before it can have an effect.
const TRIES: usize = 3;
/// The longest `Retry-After` that the client obeys.
const LONGEST_WAIT: Duration = Duration::from_secs(30);

/// A client of one coordinator's API. It is cheap to clone, and clones share connections.
#[derive(Clone, Debug)]
pub struct Client {
    http: reqwest::Client,
    pub(crate) credential: Credential,
    verifier: Arc<PinVerifier>,
    /// The time before which no call is sent, as the last `Retry-After` asked.
    not_before: Arc<Mutex<Option<Instant>>>,
}

/// Returns whether the call that failed with `problem` may succeed later. It may also have taken
/// effect already.
pub fn is_transient(problem: &Problem) -> bool {
    problem.code.fault() == FaultKind::Transient
}

impl Client {
    /// Creates a client that uses `credential`. It does not connect until the first call.
    pub fn new(credential: &Credential) -> Result<Self> {
        let verifier = PinVerifier::new(credential.endpoint.pin);
        let http = reqwest::Client::builder()
            .tls_backend_preconfigured(verifier.tls()?)
            .no_proxy()
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            // Shorter than the coordinator's, so that it never closes a connection about to be used.
            .pool_idle_timeout(Duration::from_secs(20))
            .build()
            .map_err(Problem::internal)?;
        Ok(Self { http, credential: credential.clone(), verifier, not_before: Arc::default() })
    }

    /// Returns whether the coordinator has ever been reached. Until then no call can have had an effect.
    pub fn has_connected(&self) -> bool {
        self.verifier.has_verified()
    }

    /// Starts an authenticated call to the route `/v1/` followed by the segments of `path`.
    pub(crate) fn call(&self, method: Method, path: &[&str]) -> Result<RequestBuilder> {
        self.call_in(Protocols::OURS, method, path)
    }

    /// Starts a call that a coordinator refuses unless it speaks one of `protocols`.
    pub(crate) fn call_in(
        &self,
        protocols: Protocols,
        method: Method,
        path: &[&str],
    ) -> Result<RequestBuilder> {
        let base = format!("https://{}/v1", self.credential.endpoint.address);
        let mut url = reqwest::Url::parse(&base).map_err(|error| self.unreachable(&error))?;
        url.path_segments_mut().expect("an HTTPS address has a path").extend(path);
        let call = self.http.request(method, url).bearer_auth(self.credential.token.expose());
        Ok(call.header(PROTOCOL_HEADER, protocols.to_string()))
    }

    /// Sends a call with a small body, and returns the response if that is a success.
    pub(crate) async fn send(&self, call: RequestBuilder) -> Result<Response, ErrorDocument> {
        let mut backoff = Backoff::default();
        for copy in (1..TRIES).map_while(|_| call.try_clone()) {
            self.wait_for_retry_after().await;
            match self.with_timeout(async { Ok(copy.send().await) }).await? {
                Ok(refusal) if refusal.status() == StatusCode::TOO_MANY_REQUESTS => {
                    self.note_retry_after(&refusal);
                }
                Ok(response) => return self.accept(response).await,
                Err(error) if is_broken_handshake(&error) => sleep(backoff.next_pause()).await,
                Err(error) => return Err(self.unreachable(&error).into()),
            }
        }
        self.wait_for_retry_after().await;
        self.accept(self.with_timeout(call.send()).await?).await
    }

    /// Waits for as long as the last `Retry-After` asked.
    pub(crate) async fn wait_for_retry_after(&self) {
        let not_before = *self.not_before.lock();
        if let Some(time) = not_before.filter(|&time| time > Instant::now()) {
            sleep_until(time).await;
        }
    }

    /// Remembers the response's `Retry-After`, if it has one.
    fn note_retry_after(&self, response: &Response) {
        let header = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok());
        if let Some(seconds) = header.and_then(|text| text.parse().ok()) {
            let wait = Duration::from_secs(seconds).min(LONGEST_WAIT);
            *self.not_before.lock() = Some(Instant::now() + wait);
        }
    }

    /// Returns a successful response, and turns any other into its error document.
    pub(crate) async fn accept(&self, response: Response) -> Result<Response, ErrorDocument> {
        let status = response.status();
        if status.is_success() || status.is_informational() {
            return Ok(response);
        }
        self.note_retry_after(&response);
        let body = self.with_timeout(response.bytes()).await?;
        Err(read_answer(&body)
            .unwrap_or_else(|_| self.unreachable(&io::Error::other(status.to_string())).into()))
    }

    /// Sends a call, and returns the body of its answer.
    pub(crate) async fn bytes(&self, call: RequestBuilder) -> Result<Vec<u8>, ErrorDocument> {
        let (mut response, mut body) = (self.send(call).await?, Vec::new());
        while let Some(piece) = self.with_timeout(response.chunk()).await? {
            body.extend(piece);
        }
        Ok(body)
    }

    /// Sends a call, and parses its answer.
    pub(crate) async fn json<T: Tolerant>(&self, call: RequestBuilder) -> Result<T> {
        read_answer(&self.bytes(call).await.map_err(|document| document.error)?)
    }

    /// Like [`Client::json`], for a call that may take long. The coordinator then sends a success
    /// status first, so a later failure arrives in the body.
    pub(crate) async fn slow_json<T: Tolerant>(&self, call: RequestBuilder) -> Result<T> {
        let body = self.bytes(call).await.map_err(|document| document.error)?;
        match serde_json::from_slice::<ErrorDocument>(&body) {
            Ok(document) => Err(document.error),
            Err(_) => read_answer(&body),
        }
    }

    /// Awaits one network operation, and fails if the coordinator stays silent for too long.
    pub(crate) async fn with_timeout<T>(
        &self,
        step: impl Future<Output = reqwest::Result<T>>,
    ) -> Result<T> {
        match tokio::time::timeout(SILENCE_TIMEOUT, step).await {
            Ok(result) => result.map_err(|error| self.unreachable(&error)),
            Err(elapsed) => Err(self.unreachable(&elapsed)),
        }
    }

    /// Turns a connection error into `certificate_mismatch` or `coordinator_unreachable`.
    pub(crate) fn unreachable(&self, error: &(dyn Error + 'static)) -> Problem {
        let address = &self.credential.endpoint.address;
        let cause = root_cause(error);
        if let Some(rustls::Error::InvalidCertificate(fault)) = cause.downcast_ref() {
            let (what, hint) = match fault {
                CertificateError::ExpiredContext { .. }
                | CertificateError::NotValidYetContext { .. } => (
                    "shows a certificate that has expired or is not valid yet",
                    "check this machine's clock, and have the operator renew the certificate",
                ),
                _ => (
                    "is not the coordinator that issued the invite",
                    "check the address; if the coordinator was set up anew, ask for a new invite",
                ),
            };
            let message = format!("the server at {address} {what}, so nothing was sent");
            return Problem::new(Code::CertificateMismatch, message, hint);
        }
        Problem::new(
            Code::CoordinatorUnreachable,
            format!("cannot reach the coordinator at {address}: {cause}"),
            "check that it is running and that this machine can reach it",
        )
    }
}

/// Returns whether the connection was closed while it was being set up, as a load balancer does when
/// the coordinator behind it has just stopped.
fn is_broken_handshake(error: &reqwest::Error) -> bool {
    use io::ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset, UnexpectedEof};
    let mut causes = std::iter::successors(Some(error as &(dyn Error + 'static)), |&it| cause(it));
    error.is_connect()
        && causes.any(|cause| {
            let kind = cause.downcast_ref().map(io::Error::kind);
            matches!(kind, Some(BrokenPipe | ConnectionAborted | ConnectionReset | UnexpectedEof))
        })
}

fn root_cause<'a>(error: &'a (dyn Error + 'static)) -> &'a (dyn Error + 'static) {
    cause(error).map_or(error, root_cause)
}

fn cause<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a (dyn Error + 'static)> {
    // An I/O error's `source` skips the error that it wraps.
    let wrapped = error
        .downcast_ref()
        .and_then(io::Error::get_ref)
        .map(|inner| inner as &(dyn Error + 'static));
    wrapped.or_else(|| error.source())
}
