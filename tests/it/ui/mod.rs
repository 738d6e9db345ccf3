//! Tests of `toki ui`, over plain HTTP and in a browser.

mod access;
mod browser;
mod chromium;
mod following;
mod pages;
mod presentation;
mod requests;
mod ssh;
mod triage;

use std::fs;

use reqwest::{Method, RequestBuilder, header::HeaderMap};
use rustls::{ClientConfig, RootCertStore};

use self::chromium::Chromium;
use crate::fixture::{Home, Lab, Process};

/// Text that would create an element, or run a script, if a page failed to escape it.
const MARKUP: &str = r#"<img src=x onerror=alert(1)>"'&"#;

/// A blocking client that keeps no cookie and follows no redirect.
struct HttpClient {
    client: reqwest::Client,
    runtime: tokio::runtime::Runtime,
}

#[derive(Debug)]
struct HttpResponse {
    status: u16,
    headers: HeaderMap,
    text: String,
}

impl HttpClient {
    fn new() -> Self {
        // The client never uses TLS, but reqwest cannot be built without a crypto provider.
        let tls = ClientConfig::builder_with_provider(toki_wire::crypto_provider());
        let tls = tls.with_safe_default_protocol_versions().unwrap();
        let tls = tls.with_root_certificates(RootCertStore::empty()).with_no_client_auth();
        let client = (reqwest::Client::builder().tls_backend_preconfigured(tls).no_proxy())
            .redirect(reqwest::redirect::Policy::none())
            .pool_max_idle_per_host(0);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        Self { client: client.build().unwrap(), runtime }
    }

    fn send(&self, request: RequestBuilder) -> reqwest::Result<HttpResponse> {
        self.runtime.block_on(async {
            let response = request.send().await?;
            let (status, headers) = (response.status().as_u16(), response.headers().clone());
            Ok(HttpResponse { status, headers, text: response.text().await? })
        })
    }
}

impl HttpResponse {
    fn header(&self, name: &str) -> &str {
        self.headers[name].to_str().unwrap()
    }

    #[track_caller]
    fn assert_contains(&self, text: &str) -> &Self {
        assert!(self.text.contains(text), "no {text:?} in {self:?}");
        self
    }
}

/// A running `toki ui`, and an HTTP client for it.
struct UiServer {
    process: Process,
    /// The first sign-in link. [`UiServer::start`] leaves it unused.
    link: String,
    origin: String,
    cookie: String,
    http: HttpClient,
}

impl UiServer {
    fn start(toki: &Home, options: &str) -> Self {
        let process = toki.spawn(&format!("ui {options}"));
        let link = format!("http://{}", process.wait_for_stdout("http://"));
        let origin = link.split_once("/enter").unwrap().0.to_owned();
        Self { process, link, origin, cookie: String::new(), http: HttpClient::new() }
    }

    /// Starts the server, and exchanges its link for a session cookie.
    fn signed_in(toki: &Home) -> Self {
        let server = Self::start(toki, "");
        let response = server.send(server.http.client.get(&server.link));
        Self {
            cookie: response.header("set-cookie").split(';').next().unwrap().to_owned(),
            ..server
        }
    }

    /// Starts the server and a browser, and signs the browser in.
    fn with_browser(lab: &Lab, toki: &Home) -> (Self, Chromium) {
        let (server, browser) = (Self::start(toki, ""), Chromium::start(lab));
        browser.open(&server.link);
        (server, browser)
    }

    fn url(&self, path: &str) -> String {
        format!("{}{path}", self.origin)
    }

    fn call(&self, method: Method, path: &str) -> RequestBuilder {
        self.http.client.request(method, self.url(path)).header("cookie", &self.cookie)
    }

    fn send(&self, request: RequestBuilder) -> HttpResponse {
        self.http.send(request).unwrap()
    }

    fn get(&self, path: &str) -> HttpResponse {
        self.send(self.call(Method::GET, path))
    }
}

/// Adds a report of these `<testcase>` elements to the history of `shop`.
fn ingest(lab: &Lab, toki: &Home, options: &str, cases: &str) {
    let path = lab.path("report.xml");
    fs::write(&path, format!("<testsuite>{cases}</testsuite>")).unwrap();
    toki.run(&format!("ingest --project shop {options} {}", path.display())).succeeded();
}

/// Returns a flaky case and a failing one, with [`MARKUP`] as their suite and in their names.
fn cases_with_markup() -> String {
    let name = MARKUP.replace('&', "&amp;").replace('<', "&lt;").replace('"', "&quot;");
    format!(
        r#"<testcase classname="{name}" name="flaky{name}" time="1"><flakyFailure/></testcase>
           <testcase classname="{name}" name="broken{name}" time="2"><failure/></testcase>"#
    )
}
