//! Headless Chromium, driven through `chromedriver`.

use reqwest::Method;
use serde_json::{Value, json};

use super::HttpClient;
use crate::fixture::{Lab, Process, isolated_command, until};

/// Flags that keep Chromium off the network, and make it exit with its driver.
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

/// WebDriver's code for the Enter key.
pub(super) const ENTER: &str = "\u{e007}";

/// A browser session. Dropping it closes the browser.
pub(super) struct Chromium {
    session: String,
    http: HttpClient,
    _driver: Process,
}

impl Chromium {
    pub(super) fn start(lab: &Lab) -> Self {
        let mut command = isolated_command("chromedriver");
        command.arg("--port=0").env("HOME", lab.path("chromium"));
        let driver = Process::start(command);
        let port = driver.wait_for_stdout("started successfully on port ");
        let session = format!("http://127.0.0.1:{}/session", port.trim_end_matches('.'));
        let mut browser = Self { session, http: HttpClient::new(), _driver: driver };

        let profile = format!("--user-data-dir={}", lab.path("chromium/profile").display());
        // Chromium's sandbox refuses to run as root.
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

    /// Evaluates JavaScript in the page. `$` and `$$` select one element and all elements.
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
    pub(super) fn wait_for(&self, expression: &str) {
        until(expression, || {
            (self.evaluate(&format!("Boolean({expression})")) == true).then_some(())
        });
    }

    pub(super) fn type_keys(&self, keys: &str) {
        let strokes = keys
            .chars()
            .flat_map(|key| ["keyDown", "keyUp"].map(|kind| json!({ "type": kind, "value": key })));
        let keyboard =
            json!({ "type": "key", "id": "keyboard", "actions": strokes.collect::<Vec<_>>() });
        self.post("/actions", json!({ "actions": [keyboard] }));
    }

    /// Waits until the first element that matches the CSS selector contains `text`.
    #[track_caller]
    pub(super) fn wait_for_text(&self, selector: &str, text: &str) {
        self.wait_for(&format!("$({selector:?})?.textContent.includes({text:?})"));
    }

    /// Clicks the first element that matches the CSS selector with the mouse.
    #[track_caller]
    pub(super) fn click(&self, selector: &str) {
        let actions = json!([
            { "type": "pointerMove", "origin": self.element(selector), "x": 0, "y": 0 },
            { "type": "pointerDown", "button": 0 },
            { "type": "pointerUp", "button": 0 },
        ]);
        let mouse = json!({ "type": "pointer", "id": "mouse", "actions": actions });
        self.post("/actions", json!({ "actions": [mouse] }));
    }

    /// Gives the first element that matches the CSS selector the second click of a double click.
    /// WebDriver's own clicks would count as one only if the machine were quick enough.
    #[track_caller]
    pub(super) fn click_again(&self, selector: &str) {
        self.element(selector);
        let area = self.evaluate(&format!("$({selector:?}).getBoundingClientRect().toJSON()"));
        let [x, y] = [["left", "right"], ["top", "bottom"]]
            .map(|sides| sides.iter().map(|&side| area[side].as_f64().unwrap()).sum::<f64>() / 2.0);
        for kind in ["mousePressed", "mouseReleased"] {
            let event = json!({ "type": kind, "x": x, "y": y, "button": "left", "clickCount": 2 });
            self.devtools("Input.dispatchMouseEvent", event);
        }
    }

    /// Makes every request for an address that matches `pattern` fail.
    pub(super) fn block(&self, pattern: &str) {
        self.devtools("Network.enable", json!({}));
        self.devtools("Network.setBlockedURLs", json!({ "urls": [pattern] }));
    }

    /// Sets the width of the page in CSS pixels. A window cannot be made as narrow as a phone.
    pub(super) fn set_width(&self, width: u32) {
        let params =
            json!({ "width": width, "height": 844, "deviceScaleFactor": 1, "mobile": false });
        self.devtools("Emulation.setDeviceMetricsOverride", params);
    }

    /// Accepts the open confirmation dialogue.
    pub(super) fn accept_dialogue(&self) {
        self.post("/alert/accept", json!({}));
    }

    /// Asserts that no script has failed, and that nothing has violated the content security
    /// policy.
    #[track_caller]
    pub(super) fn assert_no_console_errors(&self) {
        assert_eq!(self.post("/se/log", json!({ "type": "browser" })), json!([]));
    }

    /// Waits until the page has loaded and an element matches the CSS selector, and returns it.
    #[track_caller]
    fn element(&self, selector: &str) -> Value {
        self.wait_for(&format!("document.readyState === 'complete' && $({selector:?})"));
        self.evaluate(&format!("$({selector:?})"))
    }

    #[track_caller]
    fn devtools(&self, command: &str, params: Value) {
        self.post("/goog/cdp/execute", json!({ "cmd": command, "params": params }));
    }

    #[track_caller]
    fn post(&self, path: &str, body: Value) -> Value {
        let call = self.http.client.post(format!("{}{path}", self.session)).json(&body);
        let response = self.http.send(call).unwrap();
        assert_eq!(response.status, 200, "{body}\n{}", response.text);
        serde_json::from_str::<Value>(&response.text).unwrap()["value"].take()
    }
}

impl Drop for Chromium {
    fn drop(&mut self) {
        _ = self.http.send(self.http.client.request(Method::DELETE, &self.session));
    }
}
