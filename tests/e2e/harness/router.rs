//! A real llama-server in router mode, with the models `dense` and `hybrid`.

use std::fs;
use std::ops::Deref;
use std::process::{Command, Stdio};

use reqwest::Method;
use tempfile::TempDir;

use super::process::Process;
use super::{Client, Model, Port, STEADY_FLAGS, eventually, llama_server};

pub struct Router {
    process: Process,
    client: Client,
    _port: Port,
    _folder: TempDir,
}

impl Router {
    pub async fn start(flags: &[&str]) -> Self {
        let (folder, port) = (TempDir::with_prefix("keepwarm-router-").unwrap(), Port::reserve());
        let [models, slots, cache] = ["models", "slots", "cache"].map(|name| folder.path().join(name));
        [&models, &slots, &cache].into_iter().for_each(|folder| fs::create_dir(folder).unwrap());
        for file in Model::BOTH.map(Model::file) {
            std::os::unix::fs::symlink(&file, models.join(file.file_name().unwrap())).unwrap();
        }
        let mut command = Command::new(llama_server());
        command.args(["--host", "127.0.0.1", "--port", &port.address().port().to_string(), "--metrics"]);
        command.arg("--models-dir").arg(models).arg("--slot-save-path").arg(slots);
        command.args(STEADY_FLAGS.iter().take_while(|flag| **flag != "--alias")).args(flags);
        // It would also list the models that the user has downloaded.
        command.env("LLAMA_CACHE", cache).env("GGML_NO_BACKTRACE", "1").stdout(Stdio::null());
        let process = Process::spawn(&mut command, &folder.path().join("router.log"));
        let router = Self { process, client: Client::new(port.url()), _port: port, _folder: folder };
        let is_up = async || router.request(Method::GET, "/health").send().await.is_ok_and(|r| r.status() == 200);
        eventually("the router is healthy", is_up).await;
        router
    }

    /// The models that are loaded or loading.
    pub async fn loaded(&self) -> Vec<String> {
        let list = self.get("/v1/models").await.ok().json;
        let loaded = list["data"].as_array().unwrap().iter().filter(|model| model["status"]["value"] != "unloaded");
        loaded.map(|model| model["id"].as_str().unwrap().into()).collect()
    }

    pub async fn unload(&self, model: &str) {
        self.post("/models/unload", &serde_json::json!({"model": model})).await.ok();
    }
}

impl Deref for Router {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

impl Drop for Router {
    /// Killed, it would not wait for its children.
    fn drop(&mut self) {
        self.process.stop();
    }
}
