//! A real llama-server on one of the tiny models that `scripts/testbed` makes.

use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::{env, fs};

use reqwest::Method;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::process::Process;
use super::{Answer, Client, Port, eventually};

/// Flash attention's rounding would look like a wrong cache state, and tests run side by side.
pub const STEADY_FLAGS: &[&str] = &["-t", "1", "-fa", "off", "-c", "32768", "--alias", "local"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Model {
    Dense,
    Hybrid,
    Window,
}

/// A running llama-server, and a [`Client`] that goes round the proxy.
pub struct Engine {
    process: Process,
    client: Client,
    /// Takes effect at the next restart, as `flags` does.
    pub model: PathBuf,
    pub flags: Vec<String>,
    port: Port,
    folder: TempDir,
}

impl Model {
    pub const BOTH: [Self; 2] = [Self::Dense, Self::Hybrid];
    pub const ALL: [Self; 3] = [Self::Dense, Self::Hybrid, Self::Window];

    pub fn file(self) -> PathBuf {
        testbed().join(match self {
            Self::Dense => "models/dense.gguf",
            Self::Hybrid => "models/hybrid.gguf",
            Self::Window => "models/window.gguf",
        })
    }
}

pub fn testbed() -> PathBuf {
    let usual = || env::home_dir().unwrap_or_default().join(".cache/keepwarm-testbed");
    env::var_os("KEEPWARM_TESTBED").map_or_else(usual, Into::into)
}

pub fn llama_server() -> PathBuf {
    env::var_os("LLAMA_SERVER").map_or_else(|| testbed().join("llama/bin/llama-server"), Into::into)
}

impl Engine {
    /// With a `--slot-save-path`. With no `flags` it has four slots that share a pool, and a RAM cache.
    pub async fn start(model: Model, flags: &[&str]) -> Self {
        let folder = TempDir::with_prefix("keepwarm-engine-").unwrap();
        let slots = folder.path().join("slots");
        Self::start_in(folder, model, &[flags, &["--slot-save-path", slots.to_str().unwrap()]].concat()).await
    }

    pub async fn start_without_files(model: Model, flags: &[&str]) -> Self {
        Self::start_in(TempDir::with_prefix("keepwarm-engine-").unwrap(), model, flags).await
    }

    pub async fn start_with(model: Model, flags: &[&str], has_files: bool) -> Self {
        if has_files { Self::start(model, flags).await } else { Self::start_without_files(model, flags).await }
    }

    async fn start_in(folder: TempDir, model: Model, flags: &[&str]) -> Self {
        println!("on the {model:?} model, with {flags:?}");
        fs::create_dir(folder.path().join("slots")).unwrap();
        let (model, port) = (model.file(), Port::reserve());
        let flags: Vec<String> = flags.iter().map(ToString::to_string).collect();
        let process = spawn(&model, &flags, &port, &folder);
        let mut engine = Self { process, client: Client::new(port.url()), model, flags, port, folder };
        engine.wait_until_healthy().await;
        engine
    }

    /// Kills it and starts it on the same port. Its counters start from zero.
    pub async fn restart(&mut self) {
        self.kill();
        self.process = spawn(&self.model, &self.flags, &self.port, &self.folder);
        self.wait_until_healthy().await;
    }

    pub fn kill(&mut self) {
        self.process.kill();
    }

    pub fn signal(&mut self, kind: rustix::process::Signal) {
        self.process.send(kind);
    }

    /// `None` while it is running.
    pub fn status(&mut self) -> Option<ExitStatus> {
        self.process.status()
    }

    pub fn log(&self) -> String {
        self.process.log()
    }

    /// Prompt tokens computed, whoever asked. Cancelled prefills are left out. Asking wakes a sleeping engine.
    pub async fn computed(&self) -> usize {
        self.metric("llamacpp:prompt_tokens_total", &[]).await as usize
    }

    /// Tasks that were broken off. The engine logs one that it refuses as cancelled too.
    pub fn cancellations(&self) -> usize {
        let log = self.log();
        log.matches("cancel task").count().saturating_sub(log.matches("send_error").count())
    }

    pub async fn busy_slots(&self) -> usize {
        self.metric("llamacpp:requests_processing", &[]).await as usize
    }

    /// The answer from an empty cache. It disturbs the engine's cache, so ask at the end of a test.
    pub async fn cold(&self, body: &Value) -> Answer {
        let mut body = body.clone();
        body["cache_prompt"] = false.into();
        self.chat(&body).await
    }

    /// A chat request's prompt.
    pub async fn tokens(&self, body: &Value) -> Vec<u64> {
        let text = self.post("/apply-template", body).await.ok().json["prompt"].take();
        let tokens = self.post("/tokenize", &json!({"content": text, "add_special": true})).await.ok();
        serde_json::from_value(tokens.json["tokens"].clone()).unwrap()
    }

    /// `action` is `save`, `restore` or `erase`.
    pub async fn slot_action(&self, slot: usize, action: &str, file: &str) {
        self.post(&format!("/slots/{slot}?action={action}"), &json!({"filename": file})).await.ok();
    }

    /// Everything in the `--slot-save-path`, with its size, largest first.
    pub fn files(&self) -> Vec<(PathBuf, u64)> {
        let entries = fs::read_dir(self.folder.path().join("slots")).unwrap().map(Result::unwrap);
        let mut files: Vec<_> = entries.map(|entry| (entry.path(), entry.metadata().unwrap().len())).collect();
        files.sort_by_key(|(_, size)| std::cmp::Reverse(*size));
        files
    }

    async fn wait_until_healthy(&mut self) {
        eventually("llama-server is healthy", async || {
            assert_eq!(self.status(), None, "llama-server ended");
            self.request(Method::GET, "/health").send().await.is_ok_and(|response| response.status().is_success())
        })
        .await;
    }
}

impl Deref for Engine {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

fn spawn(model: &Path, flags: &[String], port: &Port, folder: &TempDir) -> Process {
    assert!(model.exists(), "{} is missing; scripts/testbed makes it", model.display());
    let mut command = Command::new(llama_server());
    command.args(["--host", "127.0.0.1", "--port", &port.address().port().to_string(), "--metrics", "-m"]).arg(model);
    // Newer builds would keep earlier reasoning unless a request says otherwise.
    command.env("LLAMA_ARG_REASONING_PRESERVE", "0");
    // An abort would otherwise start a debugger to print its backtrace, and may leave a core file.
    command.env("GGML_NO_BACKTRACE", "1").current_dir(folder.path());
    Process::spawn(command.args(STEADY_FLAGS).args(flags).stdout(Stdio::null()), &folder.path().join("engine.log"))
}
