//! Tests the HTTP API with an ordinary HTTP client, as another program would call it.

use std::fs;

use reqwest::Method;
use rustls::pki_types::{CertificateDer, pem::PemObject};
use serde_json::{Value, json};
use toki_client::Credential;

use crate::fixture::{Fleet, Lab};

/// A blocking HTTP client for a fleet's coordinator.
pub(crate) struct Api {
    http: reqwest::Client,
    base: String,
    runtime: tokio::runtime::Runtime,
}

impl Api {
    /// Creates a client that trusts the coordinator's certificate authority as a root, with no pin.
    pub(crate) fn of(fleet: &Fleet<'_>) -> Self {
        let mut roots = rustls::RootCertStore::empty();
        roots
            .add(
                CertificateDer::from_pem_file(fleet.admin.path.join("coordinator/authority.pem"))
                    .unwrap(),
            )
            .unwrap();
        let tls = rustls::ClientConfig::builder_with_provider(toki_wire::crypto_provider())
            .with_safe_default_protocol_versions();
        let tls = tls.unwrap().with_root_certificates(roots).with_no_client_auth();
        Self {
            http: reqwest::Client::builder()
                .tls_backend_preconfigured(tls)
                .no_proxy()
                .pool_max_idle_per_host(0)
                .build()
                .unwrap(),
            base: format!("https://{}", fleet.address),
            runtime: tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap(),
        }
    }

    /// Starts a request. `route` is a method and a path, such as `GET /v1/workers`.
    pub(crate) fn request(&self, route: &str) -> reqwest::RequestBuilder {
        let (method, path) = route.split_once(' ').unwrap();
        self.http.request(method.parse::<Method>().unwrap(), format!("{}{path}", self.base))
    }

    /// Sends a request, and returns the response's status and JSON body.
    pub(crate) fn send(&self, request: reqwest::RequestBuilder) -> (u16, Value) {
        self.runtime.block_on(async {
            let response = request.send().await.unwrap();
            (response.status().as_u16(), response.json().await.unwrap())
        })
    }
}

/// Reads the bearer token from a credential file.
pub(crate) fn token(path: std::path::PathBuf) -> String {
    Credential::load(&path).unwrap().unwrap().token.expose().to_owned()
}

#[test]
fn every_route_checks_its_role() {
    const CLIENTS: &str = "admin client";
    let routes = [
        ("POST /v1/requests", CLIENTS),
        ("GET /v1/requests", CLIENTS),
        ("GET /v1/requests/f", CLIENTS),
        ("GET /v1/requests/f/events", CLIENTS),
        ("GET /v1/requests/f/receipt", CLIENTS),
        ("POST /v1/requests/f/attend", CLIENTS),
        ("POST /v1/requests/f/cancel", CLIENTS),
        ("POST /v1/requests/f/retry", CLIENTS),
        ("GET /v1/requests/f/overview", CLIENTS),
        ("GET /v1/search/requests", CLIENTS),
        ("GET /v1/queue", CLIENTS),
        ("GET /v1/workers", CLIENTS),
        ("GET /v1/workers/lost", CLIENTS),
        ("PUT /v1/blobs/f", "admin client worker"),
        ("GET /v1/blobs/f", "admin client worker"),
        ("GET /v1/outbox", "admin consumer"),
        ("POST /v1/outbox/ack", "admin consumer"),
        ("GET /v1/tests", CLIENTS),
        ("GET /v1/tests/history", CLIENTS),
        ("GET /v1/tests/flaky", CLIENTS),
        ("GET /v1/tests/failing", CLIENTS),
        ("GET /v1/tests/slow", CLIENTS),
        ("POST /v1/reports", "admin client ingest"),
        ("POST /v1/tokens", "admin"),
        ("GET /v1/session", "worker"),
        ("GET /v1/credential", "admin client worker consumer ingest"),
        ("POST /v1/invites", "admin"),
        ("DELETE /v1/subjects/f", "admin"),
        ("POST /v1/shutdown", "admin"),
    ];
    let lab = Lab::new();
    let fleet = lab.fleet("");
    let api = Api::of(&fleet);
    fleet.worker("big1", "").kill();
    let tokens = ["admin", "client", "consumer", "ingest"]
        .map(|role| (role, token(fleet.login(role, &format!("{role}1")).path.join("login.json"))));
    let worker = ("worker", token(lab.home("big1").path.join("worker/credential.json")));

    for (route, allowed) in routes {
        assert_eq!(api.send(api.request(route)).0, 401, "{route}");
        assert_eq!(api.send(api.request(route).bearer_auth("guess")).0, 401, "{route}");
        for (role, token) in tokens.iter().chain([&worker]) {
            let (status, body) = api.send(api.request(route).bearer_auth(token));
            assert_eq!(status == 403, !allowed.contains(role), "{route} as {role}: {body}");
        }
    }
}

#[test]
fn a_bad_body_gets_its_code_and_nothing_is_accepted() {
    let lab = Lab::new();
    let fleet = lab.fleet("");
    let (api, token) = (Api::of(&fleet), token(fleet.admin.path.join("coordinator/admin.json")));
    let good = json!({ "key": "k", "request": {
        "project": "shop",
        "source": { "repo": { "name": "shop", "commit": "0".repeat(40) } },
        "command": { "program": "cargo", "args": ["test"] },
        "workspace": "fresh",
        "requiredPlatform": { "os": "linux", "arch": "x86_64" },
    }});
    let with = |pointer: &str, field: &str, value: Value| {
        let mut body = good.clone();
        body.pointer_mut(pointer).unwrap()[field] = value;
        body.to_string()
    };
    let submit = |body: String| api.request("POST /v1/requests").bearer_auth(&token).body(body);

    for (body, status, code, cause) in [
        ("{".to_owned(), 400, "invalid_request", "EOF"),
        (format!("{good} {{}}"), 400, "invalid_request", "trailing"),
        ("[".repeat(100_000), 400, "invalid_request", "cannot be read"),
        (" ".repeat(3 << 20), 413, "request_too_large", "1048576"),
        (with("", "priority", json!(1)), 400, "invalid_request", "priority"),
        (with("", "options", json!({ "gpus": 1 })), 400, "invalid_request", "gpus"),
        (with("", "options", json!({ "keep": [".git"] })), 400, "path_unsupported", ".git"),
        (with("", "options", json!({ "runtimeEnv": ["A"] })), 400, "invalid_request", "no value"),
        (with("/request", "gpus", json!(1)), 400, "invalid_request", "gpus"),
        (
            with("/request/command", "shell", json!(true)),
            400,
            "invalid_request",
            "request.command.shell",
        ),
        (with("/request", "directory", json!("../..")), 400, "invalid_request", "relative path"),
        (with("/request/command", "program", json!("sh")), 400, "command_not_allowed", "sh"),
        (with("/request", "secrets", json!(["A"])), 400, "secrets_unsupported", "secrets"),
        (
            with("/request", "trustedPublication", json!(true)),
            400,
            "trusted_publication_unsupported",
            "trusted",
        ),
    ] {
        let (answered, document) = api.send(submit(body));
        assert_eq!((answered, &document["error"]["code"]), (status, &json!(code)), "{document}");
        assert!(document["error"]["message"].as_str().unwrap().contains(cause), "{document}");
    }
    let (_, document) = api.send(submit(good.to_string()).header("toki-protocol", "7-9"));
    assert_eq!(document["error"]["hint"], "upgrade Toki on the coordinator");
    assert_eq!(fleet.admin.json("list"), json!([]));

    assert_eq!(api.send(submit(good.to_string())).1["code"], "required_platform_unavailable");
    let ledger = fs::read(fleet.admin.path.join("coordinator/ledger.sqlite-wal")).unwrap();
    assert!(!String::from_utf8_lossy(&ledger).contains(&token), "tokens are stored as digests");
}
