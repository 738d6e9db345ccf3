//! Sends calls over pinned TLS, and turns whatever goes wrong into a problem.

use std::{error::Error, io, sync::Arc, time::Duration};

use reqwest::{Method, RequestBuilder, Response};
use serde::de::DeserializeOwned;
use toki_model::{Code, Problem, Result};
use toki_wire::{ErrorDocument, PROTOCOL_HEADER, Protocols};

use crate::{Credential, pin::Pin};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a coordinator may say nothing.
pub(crate) const SILENCE: Duration = Duration::from_secs(30);

/// Cheap to clone; clones share connections.
#[derive(Clone, Debug)]
pub struct Client {
    http: reqwest::Client,
    pub(crate) credential: Credential,
    pin: Arc<Pin>,
}

/// Whether the same call may succeed later. It may also have succeeded already.
pub fn is_transient(problem: &Problem) -> bool {
    matches!(
        problem.code,
        Code::CoordinatorUnreachable | Code::LedgerUnavailable | Code::BlobsUnavailable
    )
}

impl Client {
    pub fn new(credential: &Credential) -> Result<Self> {
        let pin = Pin::new(credential.endpoint.pin);
        let http = reqwest::Client::builder()
            .tls_backend_preconfigured(pin.tls()?)
            .no_proxy()
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            // Shorter than the coordinator's, so that it never closes what is about to be used.
            .pool_idle_timeout(Duration::from_secs(20))
            .build()
            .map_err(Problem::internal)?;
        Ok(Self { http, credential: credential.clone(), pin })
    }

    /// Whether the coordinator has ever been reached. Until then no call can have had an effect.
    pub fn has_connected(&self) -> bool {
        self.pin.was_met()
    }

    pub(crate) fn call(&self, method: Method, path: &[&str]) -> Result<RequestBuilder> {
        let base = format!("https://{}/v1", self.credential.endpoint.address);
        let mut url = reqwest::Url::parse(&base).map_err(|error| self.unreachable(&error))?;
        url.path_segments_mut().expect("an HTTPS address has a path").extend(path);
        let call = self.http.request(method, url).bearer_auth(self.credential.token.expose());
        Ok(call.header(PROTOCOL_HEADER, Protocols::OURS.to_string()))
    }

    /// Sends a call with a small body, and gives the response if that is a success.
    pub(crate) async fn send(&self, call: RequestBuilder) -> Result<Response, ErrorDocument> {
        let sent = self.patiently(call.send()).await?;
        self.accept(sent).await
    }

    pub(crate) async fn accept(&self, response: Response) -> Result<Response, ErrorDocument> {
        let status = response.status();
        if status.is_success() || status.is_informational() {
            return Ok(response);
        }
        let body = self.patiently(response.bytes()).await?;
        Err(serde_json::from_slice(&body)
            .unwrap_or_else(|_| self.unreachable(&io::Error::other(status.to_string())).into()))
    }

    pub(crate) async fn bytes(&self, call: RequestBuilder) -> Result<Vec<u8>, ErrorDocument> {
        let (mut response, mut body) = (self.send(call).await?, Vec::new());
        while let Some(piece) = self.patiently(response.chunk()).await? {
            body.extend(piece);
        }
        Ok(body)
    }

    pub(crate) async fn json<T: DeserializeOwned>(&self, call: RequestBuilder) -> Result<T> {
        read(&self.bytes(call).await.map_err(|document| document.error)?)
    }

    pub(crate) async fn patiently<T>(
        &self,
        step: impl Future<Output = reqwest::Result<T>>,
    ) -> Result<T> {
        match tokio::time::timeout(SILENCE, step).await {
            Ok(result) => result.map_err(|error| self.unreachable(&error)),
            Err(elapsed) => Err(self.unreachable(&elapsed)),
        }
    }

    pub(crate) fn unreachable(&self, error: &(dyn Error + 'static)) -> Problem {
        let address = &self.credential.endpoint.address;
        let cause = root_cause(error);
        if let Some(rustls::Error::InvalidCertificate(_)) = cause.downcast_ref() {
            return Problem::new(
                Code::CertificateMismatch,
                format!(
                    "the server at {address} is not the coordinator that issued the invite, so nothing was sent"
                ),
                "check the address; if the coordinator was set up anew, ask for a new invite",
            );
        }
        Problem::new(
            Code::CoordinatorUnreachable,
            format!("cannot reach the coordinator at {address}: {cause}"),
            "check that it is running and that this machine can reach it",
        )
    }
}

pub(crate) fn read<T: DeserializeOwned>(body: &[u8]) -> Result<T> {
    serde_json::from_slice(body).map_err(|error| {
        let message = format!("the coordinator's answer cannot be read: {error}");
        Problem::new(
            Code::VersionUnsupported,
            message,
            "run the same or adjacent releases of Toki on both sides",
        )
    })
}

fn root_cause<'a>(error: &'a (dyn Error + 'static)) -> &'a (dyn Error + 'static) {
    // An I/O error's `source` skips the error that it wraps.
    let wrapped = error
        .downcast_ref()
        .and_then(io::Error::get_ref)
        .map(|inner| inner as &(dyn Error + 'static));
    wrapped.or_else(|| error.source()).map_or(error, root_cause)
}
