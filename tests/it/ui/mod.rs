//! `toki ui`, over plain HTTP and in a browser.

mod browser;
mod chromium;
mod guards;
mod pages;

use std::fs;

use reqwest::{Method, RequestBuilder, header::HeaderMap};
use rustls::{ClientConfig, RootCertStore};

use crate::fixture::{Home, Lab, Process};

/// Would run, or at least make an element, if it were ever taken for markup.
const HOSTILE: &str = r#"<img src=x onerror=alert(1)>"'&"#;

/// A blocking client that keeps no cookie and follows no redirect.
struct Http {
    client: reqwest::Client,
    runtime: tokio::runtime::Runtime,
}

#[derive(Debug)]
struct Reply {
    status: u16,
    headers: HeaderMap,
    text: String,
}

impl Http {
    fn new() -> Self {
        // It speaks no TLS, but is not built without a provider.
        let tls = ClientConfig::builder_with_provider(toki_wire::crypto_provider());
        let tls = tls.with_safe_default_protocol_versions().unwrap();
        let tls = tls.with_root_certificates(RootCertStore::empty()).with_no_client_auth();
        let client = (reqwest::Client::builder().tls_backend_preconfigured(tls).no_proxy())
            .redirect(reqwest::redirect::Policy::none())
            .pool_max_idle_per_host(0);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        Self { client: client.build().unwrap(), runtime }
    }

    fn send(&self, request: RequestBuilder) -> reqwest::Result<Reply> {
        self.runtime.block_on(async {
            let response = request.send().await?;
            let (status, headers) = (response.status().as_u16(), response.headers().clone());
            Ok(Reply { status, headers, text: response.text().await? })
        })
    }
}

impl Reply {
    fn header(&self, name: &str) -> &str {
        self.headers[name].to_str().unwrap()
    }

    #[track_caller]
    fn says(&self, text: &str) -> &Self {
        assert!(self.text.contains(text), "no {text:?} in {self:?}");
        self
    }
}

/// A running `toki ui`.
struct Site {
    process: Process,
    /// The first link, which is unused until [`Site::entered`].
    link: String,
    origin: String,
    cookie: String,
    http: Http,
}

impl Site {
    fn start(toki: &Home, options: &str) -> Self {
        let process = toki.spawn(&format!("ui {options}"));
        let link = format!("http://{}", process.prints("http://"));
        let origin = link.split_once("/enter").unwrap().0.to_owned();
        Self { process, link, origin, cookie: String::new(), http: Http::new() }
    }

    fn entered(toki: &Home) -> Self {
        let site = Self::start(toki, "");
        let reply = site.send(site.http.client.get(&site.link));
        Self { cookie: reply.header("set-cookie").split(';').next().unwrap().to_owned(), ..site }
    }

    fn call(&self, method: Method, path: &str) -> RequestBuilder {
        let url = format!("{}{path}", self.origin);
        self.http.client.request(method, url).header("cookie", &self.cookie)
    }

    fn send(&self, request: RequestBuilder) -> Reply {
        self.http.send(request).unwrap()
    }

    fn get(&self, path: &str) -> Reply {
        self.send(self.call(Method::GET, path))
    }
}

/// Adds a report of these `<testcase>` elements to the history of `shop`.
fn ingest(lab: &Lab, toki: &Home, options: &str, cases: &str) {
    let path = lab.path("report.xml");
    fs::write(&path, format!("<testsuite>{cases}</testsuite>")).unwrap();
    toki.run(&format!("ingest --project shop {options} {}", path.display())).succeeded();
}

/// A flaky case and a failing one, both with [`HOSTILE`] for their suite and in their names.
fn hostile_cases() -> String {
    let name = HOSTILE.replace('&', "&amp;").replace('<', "&lt;").replace('"', "&quot;");
    format!(
        r#"<testcase classname="{name}" name="moody{name}" time="1"><flakyFailure/></testcase>
           <testcase classname="{name}" name="broken{name}" time="2"><failure/></testcase>"#
    )
}
