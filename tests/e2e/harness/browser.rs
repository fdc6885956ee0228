//! Headless Chromium, driven over its DevTools pipe. A script error or a breach of the page's policy fails the test.

use std::env;
use std::path::PathBuf;
use std::process::Stdio;

use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};

use super::{eventually, soon};

const FLAGS: &[&str] = &[
    "--headless",
    "--remote-debugging-pipe",
    "--disable-gpu",
    "--disable-quic",
    "--disable-dev-shm-usage",
    "--disable-software-rasterizer",
    "--disable-extensions",
    "--disable-component-extensions-with-background-pages",
    "--no-first-run",
    "--no-proxy-server",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
];

pub struct Browser {
    input: ChildStdin,
    output: BufReader<ChildStdout>,
    calls: u64,
    /// The tab under test, and the session with it.
    tab: Value,
    session: Option<Value>,
    _process: Child,
    folder: TempDir,
}

impl Browser {
    /// `CHROMIUM` names the program, if that is not `chromium`.
    pub async fn open(url: &str) -> Self {
        let folder = TempDir::with_prefix("keepwarm-browser-").unwrap();
        let mut command = Command::new("sh");
        // Chromium reads commands from descriptor 3 and answers on 4.
        command.args(["-c", r#"exec "$0" "$@" 3<&0 4>&1 </dev/null >/dev/null"#]);
        command.arg(env::var_os("CHROMIUM").unwrap_or("chromium".into())).args(FLAGS);
        command.args(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        command.arg(format!("--user-data-dir={}", folder.path().join("profile").display()));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).kill_on_drop(true);
        let mut process = command.spawn().unwrap();
        let (input, output) = (process.stdin.take().unwrap(), BufReader::new(process.stdout.take().unwrap()));
        let mut browser = Self { input, output, calls: 0, tab: Value::Null, session: None, _process: process, folder };
        let downloads = json!({"behavior": "allow", "downloadPath": browser.downloads()});
        browser.call("Browser.setDownloadBehavior", downloads).await;
        browser.tab = browser.call("Target.createTarget", json!({"url": "about:blank"})).await["targetId"].take();
        let attach = json!({"targetId": browser.tab, "flatten": true});
        browser.session = Some(browser.call("Target.attachToTarget", attach).await["sessionId"].take());
        browser.call("Runtime.enable", json!({})).await;
        browser.call("Log.enable", json!({})).await;
        browser.resize(1100, 800).await;
        browser.call("Page.navigate", json!({"url": url})).await;
        browser.until("document.querySelector('main')").await;
        browser
    }

    pub fn downloads(&self) -> PathBuf {
        self.folder.path().join("downloads")
    }

    pub async fn resize(&mut self, width: u32, height: u32) {
        let metrics = json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        self.call("Emulation.setDeviceMetricsOverride", metrics).await;
    }

    pub async fn reload(&mut self) {
        let loaded = "performance.timeOrigin";
        let before = self.eval(loaded).await;
        self.call("Page.reload", json!({})).await;
        self.until(&format!("{loaded} !== {before}")).await;
    }

    /// Puts a new tab in front.
    pub async fn hide(&mut self) {
        self.call("Target.createTarget", json!({"url": "about:blank"})).await;
        self.until("document.hidden").await;
    }

    pub async fn show(&mut self) {
        self.call("Target.activateTarget", json!({"targetId": self.tab})).await;
    }

    /// The value of a JavaScript expression, once any promise has settled.
    pub async fn eval(&mut self, expression: &str) -> Value {
        let asked = json!({"expression": expression, "returnByValue": true, "awaitPromise": true});
        let mut answer = self.call("Runtime.evaluate", asked).await;
        assert!(answer["exceptionDetails"].is_null(), "{expression} threw {answer}");
        answer["result"]["value"].take()
    }

    pub async fn until(&mut self, condition: &str) {
        eventually(condition, async || self.eval(&format!("Boolean({condition})")).await == true).await;
    }

    /// The visible text of everything that the selector matches.
    pub async fn text(&mut self, selector: &str) -> String {
        self.eval(&texts(selector)).await.as_str().unwrap().into()
    }

    pub async fn sees(&mut self, selector: &str, text: &str) {
        self.until(&format!("{}.includes({})", texts(selector), json!(text))).await;
    }

    /// Waits for an enabled control within `scope` whose text has `label`, and clicks on the last such with the mouse.
    pub async fn click(&mut self, scope: &str, label: &str) {
        self.click_for_the(1, scope, label).await;
    }

    /// As the `nth` click of a quick series.
    pub async fn click_for_the(&mut self, nth: u32, scope: &str, label: &str) {
        let (selector, label) = (json!(format!("{scope} :is(a, button, summary):not([aria-disabled])")), json!(label));
        let control =
            format!("[...document.querySelectorAll({selector})].findLast(e => e.innerText.includes({label}))");
        self.until(&control).await;
        let middle = "e.scrollIntoView({block: 'center'}); const r = e.getClientRects()[0]; \
                      return {x: r.x + r.width / 2, y: r.y + r.height / 2}";
        let mut event = self.eval(&format!("(e => {{ {middle} }})({control})")).await;
        (event["button"], event["clickCount"]) = ("left".into(), nth.into());
        for kind in ["mousePressed", "mouseReleased"] {
            event["type"] = kind.into();
            self.call("Input.dispatchMouseEvent", event.clone()).await;
        }
    }

    /// `key` is a character, or a name such as `Enter`.
    pub async fn press(&mut self, key: &str) {
        let (code, text) = match key {
            "Tab" => (9, ""),
            "Enter" => (13, "\r"),
            "Escape" => (27, ""),
            _ => (0, if key.len() == 1 { key } else { "" }),
        };
        for kind in ["keyDown", "keyUp"] {
            let event = json!({"type": kind, "key": key, "text": text, "windowsVirtualKeyCode": code});
            self.call("Input.dispatchKeyEvent", event).await;
        }
    }

    /// Types into the focused field of a dialog, and presses Enter.
    pub async fn submit(&mut self, text: &str) {
        self.until("document.activeElement.name === 'text'").await;
        self.call("Input.insertText", json!({"text": text})).await;
        self.press("Enter").await;
    }

    pub async fn call(&mut self, method: &str, params: Value) -> Value {
        self.calls += 1;
        let mut message = json!({"id": self.calls, "method": method, "params": params});
        self.session.iter().for_each(|session| message["sessionId"] = session.clone());
        _ = self.input.write_all(format!("{message}\0").as_bytes()).await;
        loop {
            let mut bytes = Vec::new();
            soon("the browser answers", self.output.read_until(0, &mut bytes)).await.unwrap();
            assert_eq!(bytes.pop(), Some(0), "Chromium is missing, or has ended; CHROMIUM names another program");
            let mut heard: Value = serde_json::from_slice(&bytes).unwrap();
            let entry = &heard["params"]["entry"];
            let is_fault = entry["level"] == "error" && entry["source"] != "network";
            assert!(!is_fault && heard["method"] != "Runtime.exceptionThrown", "the page failed: {heard}");
            if heard["id"] == self.calls {
                assert!(heard["error"].is_null(), "{method} failed: {heard}");
                return heard["result"].take();
            }
        }
    }
}

fn texts(selector: &str) -> String {
    format!("[...document.querySelectorAll({})].map(e => e.innerText).join('\\n')", json!(selector))
}
