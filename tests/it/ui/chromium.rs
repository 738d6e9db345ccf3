//! Headless Chromium, driven through `chromedriver`.

use reqwest::Method;
use serde_json::{Value, json};

use super::Http;
use crate::fixture::{Lab, Process, sealed, until};

/// They keep it from calling out, and make it end with its driver.
const FLAGS: &[&str] = &[
    "--headless",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-dev-shm-usage",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--no-first-run",
    "--remote-debugging-pipe",
    "--window-size=1280,900",
];

pub(super) const ENTER: &str = "\u{e007}";

pub(super) struct Chromium {
    session: String,
    http: Http,
    _driver: Process,
}

impl Chromium {
    pub(super) fn start(lab: &Lab) -> Self {
        let mut command = sealed("chromedriver");
        command.arg("--port=0").env("HOME", lab.path("chromium"));
        let driver = Process::start(command);
        let port = driver.prints("started successfully on port ");
        let session = format!("http://127.0.0.1:{}/session", port.trim_end_matches('.'));
        let mut browser = Self { session, http: Http::new(), _driver: driver };

        let profile = format!("--user-data-dir={}", lab.path("chromium/profile").display());
        // Its sandbox refuses to run as root.
        let as_root = rustix::process::geteuid().is_root().then_some("--no-sandbox");
        let args: Vec<_> = FLAGS.iter().copied().chain([&*profile]).chain(as_root).collect();
        let wanted = json!({ "goog:chromeOptions": { "args": args }, "goog:loggingPrefs": { "browser": "WARNING" } });
        let started = browser.post("", json!({ "capabilities": { "alwaysMatch": wanted } }));
        browser.session += &format!("/{}", started["sessionId"].as_str().unwrap());
        browser
    }

    pub(super) fn open(&self, url: &str) {
        self.post("/url", json!({ "url": url }));
    }

    #[track_caller]
    pub(super) fn evaluate(&self, expression: &str) -> Value {
        let script = format!(
            "const $ = (it) => document.querySelector(it), $$ = (it) => [...document.querySelectorAll(it)];
             return {expression};"
        );
        self.post("/execute/sync", json!({ "script": script, "args": [] }))
    }

    /// Waits until the expression is true.
    #[track_caller]
    pub(super) fn sees(&self, expression: &str) {
        until(expression, || {
            (self.evaluate(&format!("Boolean({expression})")) == true).then_some(())
        });
    }

    pub(super) fn types(&self, keys: &str) {
        let strokes = keys
            .chars()
            .flat_map(|key| ["keyDown", "keyUp"].map(|kind| json!({ "type": kind, "value": key })));
        let keyboard =
            json!({ "type": "key", "id": "keyboard", "actions": strokes.collect::<Vec<_>>() });
        self.post("/actions", json!({ "actions": [keyboard] }));
    }

    pub(super) fn agrees(&self) {
        self.post("/alert/accept", json!({}));
    }

    /// No script has failed, and nothing has gone against the content security policy.
    #[track_caller]
    pub(super) fn assert_no_complaints(&self) {
        assert_eq!(self.post("/se/log", json!({ "type": "browser" })), json!([]));
    }

    #[track_caller]
    fn post(&self, path: &str, body: Value) -> Value {
        let call = self.http.client.post(format!("{}{path}", self.session)).json(&body);
        let reply = self.http.send(call).unwrap();
        assert_eq!(reply.status, 200, "{body}\n{}", reply.text);
        serde_json::from_str::<Value>(&reply.text).unwrap()["value"].take()
    }
}

impl Drop for Chromium {
    fn drop(&mut self) {
        _ = self.http.send(self.http.client.request(Method::DELETE, &self.session));
    }
}
