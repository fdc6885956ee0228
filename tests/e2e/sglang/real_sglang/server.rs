//! A real SGLang server, as `scripts/sglang` installs and runs it.

use std::fs::{self, File};
use std::ops::Deref;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

use reqwest::Method;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::sync::{Mutex, MutexGuard};

use crate::harness::*;

/// A start takes about a minute on two idle cores.
const START_LIMIT: Duration = Duration::from_secs(600);
const LINES_SHOWN: usize = 30;

/// A server takes gigabytes and every core, so tests take turns.
static TURN: Mutex<()> = Mutex::const_new(());

/// A running server, and a [`Client`] that goes round the proxy. It answers to any model name.
pub struct Server {
    child: Child,
    client: Client,
    port: Port,
    folder: TempDir,
    _turn: MutexGuard<'static, ()>,
}

impl Server {
    /// With no `flags` it has a pool of 16,384 tokens and reports cached counts.
    pub async fn start(flags: &[&str]) -> Self {
        let _turn = TURN.lock().await;
        let (port, folder) = (Port::reserve(), TempDir::with_prefix("keepwarm-sglang-").unwrap());
        let child = spawn(&port, &folder, flags);
        let mut server = Self { child, client: Client::new(port.url()), port, folder, _turn };
        server.wait_until_ready().await;
        server
    }

    /// Kills it and starts it on the same port, with these flags in place of the old.
    pub async fn restart(&mut self, flags: &[&str]) {
        self.kill();
        self.child = spawn(&self.port, &self.folder, flags);
        self.wait_until_ready().await;
    }

    /// Prompt tokens computed for the requests that have ended, whoever sent them.
    pub async fn computed(&self) -> usize {
        let prompts = self.metric("sglang:prompt_tokens_total", &[]).await;
        (prompts - self.metric("sglang:cached_tokens_total", &[]).await) as usize
    }

    /// A chat request's prompt.
    pub async fn tokens(&self, body: &Value) -> Vec<u64> {
        let body = with(body.clone(), "stream", false);
        serde_json::from_value(self.post("/v1/tokenize", &body).await.ok().json["tokens"].take()).unwrap()
    }

    /// Empties the cache, once the running requests have ended.
    pub async fn flush(&self) {
        self.post("/flush_cache?timeout=50", &json!({})).await.ok();
    }

    /// Its scheduler and detokenizer end with it.
    fn kill(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
        _ = fs::remove_dir_all(installation().join(format!("run-{}", self.port.address().port())));
    }

    async fn wait_until_ready(&mut self) {
        let started = Instant::now();
        while !self.request(Method::GET, "/ready").send().await.is_ok_and(|response| response.status().is_success()) {
            assert_eq!(self.child.try_wait().unwrap(), None, "SGLang ended");
            assert!(started.elapsed() < START_LIMIT, "gave up waiting until SGLang is ready");
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    }
}

impl Deref for Server {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
        if thread::panicking() {
            let log = fs::read_to_string(self.folder.path().join("sglang.log")).unwrap_or_default();
            let lines: Vec<_> = log.lines().filter(|line| !line.contains("\"GET /")).collect();
            eprintln!("--- the end of SGLang's log\n{}", lines[lines.len().saturating_sub(LINES_SHOWN)..].join("\n"));
        }
    }
}

fn installation() -> PathBuf {
    env::var_os("KEEPWARM_SGLANG").expect("KEEPWARM_SGLANG is not set; run scripts/test --sglang").into()
}

fn spawn(port: &Port, folder: &TempDir, flags: &[&str]) -> Child {
    let log = File::create(folder.path().join("sglang.log")).unwrap();
    let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/sglang"));
    command.arg("serve").arg(installation()).arg(port.address().port().to_string()).args(flags);
    command.stdin(Stdio::null()).stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap()
}
