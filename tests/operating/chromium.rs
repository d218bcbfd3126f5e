//! Headless Chromium, driven over WebDriver.

use std::{
    io::{BufRead, BufReader},
    os::unix::process::CommandExt,
    process::{Command, Stdio},
};

use axum::{body::Body, http::Request};
use hookward_tests::{client::Client, eventually, servers::Process};
use serde_json::{Value, json};
use tempfile::TempDir;

pub const TAB: &str = "\u{e004}";
pub const ENTER: &str = "\u{e007}";

pub struct Chromium {
    client: Client,
    session: String,
    driver: Process,
    _folder: TempDir,
}

impl Chromium {
    pub async fn start() -> Self {
        let (folder, mut command) = (tempfile::tempdir().unwrap(), Command::new("chromedriver"));
        command
            .arg("--port=0")
            .env("TMPDIR", folder.path())
            .stdout(Stdio::piped())
            .process_group(0);
        let mut driver =
            Process(command.spawn().expect("chromedriver is installed; see tests/run"));
        let mut lines =
            BufReader::new(driver.0.stdout.as_mut().unwrap()).lines().map(Result::unwrap);
        let port = lines.find_map(|line| {
            line.split("successfully on port ").nth(1)?.trim_end_matches('.').parse().ok()
        });
        let client = Client::new(([127, 0, 0, 1], port.unwrap()).into());
        let mut browser = Self { client, session: String::new(), driver, _folder: folder };
        // Its sandbox cannot start as root. It reaches nothing but loopback.
        let args = [
            "headless",
            "no-sandbox",
            "disable-dev-shm-usage",
            "no-proxy-server",
            "window-size=1280,900",
            "host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        ];
        let wanted =
            json!({ "goog:chromeOptions": { "args": args }, "timeouts": { "implicit": 20_000 } });
        let session = browser.call("", json!({ "capabilities": { "alwaysMatch": wanted } })).await;
        browser.session = format!("/{}", session["sessionId"].as_str().unwrap());
        browser
    }

    pub async fn open(&self, url: &str) {
        self.call("/url", json!({ "url": url })).await;
    }

    /// Clicks the first link or button that starts with `text`, and waits for `next` to appear.
    pub async fn click(&self, text: &str, next: &str) {
        let path = format!("(//a|//button)[starts-with(normalize-space(), '{text}')]");
        self.call(&format!("{}/click", self.element(&path).await), json!({})).await;
        self.expect(next).await;
    }

    pub async fn fill(&self, label: &str, text: &str) {
        let path = format!("//label[normalize-space() = '{label}']/input");
        self.call(&format!("{}/value", self.element(&path).await), json!({ "text": text })).await;
    }

    /// Types into whatever has the focus.
    pub async fn press(&self, keys: &str) {
        let strokes = keys
            .chars()
            .flat_map(|key| ["keyDown", "keyUp"].map(|kind| json!({ "type": kind, "value": key })));
        let keyboard =
            json!({ "type": "key", "id": "keyboard", "actions": Vec::from_iter(strokes) });
        self.call("/actions", json!({ "actions": [keyboard] })).await;
    }

    pub async fn expect(&self, text: &str) {
        let says = format!("document.body?.innerText.includes({})", json!(text));
        eventually(&format!("the page says {text:?}"), async || self.evaluate(&says).await == true)
            .await;
    }

    pub async fn evaluate(&self, expression: &str) -> Value {
        self.call("/execute/sync", json!({ "script": format!("return {expression}"), "args": [] }))
            .await
    }

    pub async fn emulate(&self, method: &str, params: Value) {
        self.call(
            "/goog/cdp/execute",
            json!({ "cmd": format!("Emulation.{method}"), "params": params }),
        )
        .await;
    }

    async fn element(&self, xpath: &str) -> String {
        let found = self.call("/element", json!({ "using": "xpath", "value": xpath })).await;
        format!(
            "/element/{}",
            found.as_object().unwrap().values().next().unwrap().as_str().unwrap()
        )
    }

    async fn call(&self, path: &str, body: Value) -> Value {
        let request = Request::post(format!("/session{}{path}", self.session))
            .body(Body::from(body.to_string()));
        let answer = self.client.send(request.unwrap()).await.unwrap();
        assert_eq!(answer.status, 200, "{path} {body}: {:?}", answer.body);
        serde_json::from_slice::<Value>(&answer.body).unwrap()["value"].take()
    }
}

/// Kills the driver's process group, which includes the browser's processes.
impl Drop for Chromium {
    fn drop(&mut self) {
        let _ = Command::new("bash")
            .args(["-c", &format!("kill -KILL -- -{}", self.driver.0.id())])
            .status();
    }
}
