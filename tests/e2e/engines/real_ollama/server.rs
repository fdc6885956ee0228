//! A real Ollama with its default settings, and two models that are the tiny dense one: `local` can think, and `plain`
//! cannot.

use std::ops::Deref;
use std::process::{Command, Stdio};
use std::{env, fs};

use reqwest::Method;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::*;

const THOUGHT: &str = "{{ if .Thinking }}<think>{{ .Thinking }}</think>{{ end }}";
const NO_THOUGHT: &str = "{{ if and .IsThinkSet (not .Think) }}<think></think>{{ end }}";

pub struct Server {
    process: Process,
    client: Client,
    _port: Port,
    _folder: TempDir,
}

/// One prompt, as Ollama's log tells of it.
#[derive(Debug)]
pub struct Reading {
    pub prompt: usize,
    pub read: usize,
}

impl Server {
    pub async fn start() -> Self {
        let (port, folder) = (Port::reserve(), TempDir::with_prefix("keepwarm-ollama-").unwrap());
        let program = env::var_os("KEEPWARM_OLLAMA").expect("KEEPWARM_OLLAMA is not set; run scripts/test --ollama");
        let ollama = |args: &[&str]| {
            let mut command = Command::new(&program);
            command.env_clear().env("HOME", folder.path()).env("OLLAMA_HOST", port.address().to_string());
            command.env("OLLAMA_NO_CLOUD", "1").env("OLLAMA_DEBUG", "1");
            command.args(args).current_dir(folder.path()).stdout(Stdio::null());
            command
        };
        let (mut serve, client) = (ollama(&["serve"]), Client::new(port.url()));
        let process = Process::spawn(&mut serve, &folder.path().join("ollama.log"));
        eventually("Ollama is up", async || client.request(Method::GET, "/").send().await.is_ok()).await;
        for (name, thought, opening) in [("local", THOUGHT, NO_THOUGHT), ("plain", "", "")] {
            let turn = ["<|im_start|>{{ .Role }}\n", thought, "{{ .Content }}<|im_end|>\n"].concat();
            let template = ["{{ range .Messages }}", &turn, "{{ end }}<|im_start|>assistant\n", opening].concat();
            let file = Model::Dense.file().display().to_string();
            // Tests run side by side.
            let recipe = format!("FROM {file}\nPARAMETER num_thread 1\nTEMPLATE \"\"\"{template}\"\"\"");
            fs::write(folder.path().join("Modelfile"), recipe).unwrap();
            let created = ollama(&["create", name]).output().unwrap();
            assert!(created.status.success(), "{}", String::from_utf8_lossy(&created.stderr));
        }
        Self { process, client, _port: port, _folder: folder }
    }

    /// Every prompt so far.
    pub fn readings(&self) -> Vec<Reading> {
        let figure = |line: &str, name| line.split_once(name).unwrap().1.split(' ').next().unwrap().parse().unwrap();
        let log = self.process.log();
        let lines = log.lines().filter(|line| line.contains("loading cache slot"));
        lines.map(|line| Reading { prompt: figure(line, " prompt="), read: figure(line, " remaining=") }).collect()
    }

    /// How often it has dropped messages, the start of a prompt, or a part of it during the reply. It counts those
    /// that it only rendered, too.
    pub fn cuts(&self) -> usize {
        let log = self.process.log();
        log.matches("truncating input").count() + log.matches("context limit hit").count()
    }

    pub async fn rendered(&self, body: &Value) -> String {
        let answer = self.chat(&with(with(body.clone(), "stream", false), "_debug_render_only", true)).await;
        answer.json["_debug_info"]["rendered_template"].as_str().unwrap().into()
    }

    pub async fn loaded(&self) -> Vec<Value> {
        self.get("/api/ps").await.ok().json["models"].as_array().unwrap().clone()
    }

    pub async fn unload(&self) {
        self.post("/api/generate", &json!({"model": "local", "keep_alive": 0})).await.ok();
    }
}

impl Deref for Server {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

impl Drop for Server {
    /// Killed, it would leave its runners behind.
    fn drop(&mut self) {
        self.process.stop();
    }
}
