//! A real SGLang or vLLM, as its script installs and runs it.

use std::fs::{self, File};
use std::ops::Deref;
use std::panic::AssertUnwindSafe;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

use futures_util::FutureExt;
use reqwest::Method;
use rustix::process::Signal;
use tempfile::TempDir;
use tokio::sync::{Mutex, MutexGuard};

use super::{Client, Port, signal};

/// A start takes about a minute on two idle cores.
const START_LIMIT: Duration = Duration::from_secs(600);
const LINES_SHOWN: usize = 30;

/// A server takes gigabytes and every core, so tests take turns.
static TURN: Mutex<()> = Mutex::const_new(());

#[derive(Clone, Copy)]
pub struct Script {
    /// Under `scripts`, and as a flag of `scripts/test`.
    pub name: &'static str,
    /// Answers 200 once the server is ready.
    pub ready: &'static str,
    pub ends_on: Signal,
}

/// A running server, and a [`Client`] that goes round the proxy.
pub struct Scripted {
    script: Script,
    child: Child,
    client: Client,
    port: Port,
    folder: TempDir,
    _turn: MutexGuard<'static, ()>,
}

impl Scripted {
    pub async fn start(script: Script, flags: &[&str]) -> Self {
        let _turn = TURN.lock().await;
        let (port, folder) = (Port::reserve(), TempDir::with_prefix("keepwarm-engine-").unwrap());
        let child = script.spawn(&port, &folder, flags);
        let mut server = Self { script, child, client: Client::new(port.url()), port, folder, _turn };
        server.wait_until_ready().await;
        server
    }

    /// Kills it and starts it on the same port, with these flags in place of the old.
    pub async fn restart(&mut self, flags: &[&str]) {
        self.kill();
        self.child = self.script.spawn(&self.port, &self.folder, flags);
        self.wait_until_ready().await;
    }

    /// Its other processes end with it.
    fn kill(&mut self) {
        if self.child.try_wait().unwrap().is_none() {
            signal(self.child.id(), self.script.ends_on);
        }
        _ = self.child.wait();
        _ = fs::remove_dir_all(self.script.installation().join(format!("run-{}", self.port.address().port())));
    }

    async fn wait_until_ready(&mut self) {
        let started = Instant::now();
        while !self
            .request(Method::GET, self.script.ready)
            .send()
            .await
            .is_ok_and(|response| response.status().is_success())
        {
            assert_eq!(self.child.try_wait().unwrap(), None, "the server ended");
            assert!(started.elapsed() < START_LIMIT, "gave up waiting until the server is ready");
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    }
}

impl Deref for Scripted {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

impl Drop for Scripted {
    fn drop(&mut self) {
        self.kill();
        if thread::panicking() {
            let log = fs::read_to_string(self.folder.path().join("server.log")).unwrap_or_default();
            let lines: Vec<_> = log.lines().filter(|line| !line.contains("\"GET /")).collect();
            eprintln!(
                "--- the end of the server's log\n{}",
                lines[lines.len().saturating_sub(LINES_SHOWN)..].join("\n")
            );
        }
    }
}

impl Script {
    fn installation(self) -> PathBuf {
        let variable = format!("KEEPWARM_{}", self.name.to_uppercase());
        env::var_os(&variable)
            .unwrap_or_else(|| panic!("{variable} is not set; run scripts/test --{}", self.name))
            .into()
    }

    /// A folder with this `config.json` and the installed model's tokenizer, for `--load-format dummy`.
    pub fn model(self, config: &str) -> TempDir {
        let folder = TempDir::with_prefix("keepwarm-model-").unwrap();
        fs::write(folder.path().join("config.json"), config).unwrap();
        for file in ["tokenizer.json", "tokenizer_config.json"] {
            fs::copy(self.installation().join("model").join(file), folder.path().join(file)).unwrap();
        }
        folder
    }

    fn spawn(self, port: &Port, folder: &TempDir, flags: &[&str]) -> Child {
        let log = File::create(folder.path().join("server.log")).unwrap();
        let mut command = Command::new(format!("{}/scripts/{}", env!("CARGO_MANIFEST_DIR"), self.name));
        command.arg("serve").arg(self.installation()).arg(port.address().port().to_string()).args(flags);
        command.stdin(Stdio::null()).stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap()
    }
}

/// Goes on after a check has failed, so that one run shows every failure.
#[derive(Default)]
pub struct Checks {
    failed: Vec<&'static str>,
}

impl Checks {
    pub async fn run(&mut self, check: impl Future<Output = ()>) {
        let name = std::any::type_name_of_val(&check);
        self.failed.extend(AssertUnwindSafe(check).catch_unwind().await.is_err().then_some(name));
    }

    pub fn finish(self) {
        assert!(self.failed.is_empty(), "these checks failed: {:#?}", self.failed);
    }
}
