//! A real Prometheus with the settings under `config/`, and promtool. `scripts/prometheus` installs both.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use reqwest::Method;
use serde_json::Value;

use super::llama::testbed;
use super::process::Process;
use super::{Answer, Client, Home, Port, eventually};

pub struct Prometheus {
    _process: Process,
    pub client: Client,
    _held: (Port, Home),
}

pub fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// Runs it at the repository's root, and expects success.
pub fn promtool(args: &[&str], input: &str) {
    let (home, mut command) = (Home::new(), Command::new(testbed().join("prometheus/promtool")));
    command.args(args).current_dir(in_repository("")).stdin(File::open(home.write("input", input)).unwrap());
    let output = command.output().expect("promtool is missing; scripts/test installs it");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&[output.stdout, output.stderr].concat()));
}

impl Prometheus {
    /// Only the target's address and the intervals differ from what is shipped.
    pub async fn scraping(url: &str) -> Self {
        let (home, port) = (Home::new(), Port::reserve());
        let shipped = |name: &str| fs::read_to_string(in_repository("config/prometheus").join(name)).unwrap();
        let settings = shipped("prometheus.yml");
        assert!(settings.contains("127.0.0.1:8090") && settings.contains("15s"), "{settings}");
        let settings = settings.replace("127.0.0.1:8090", url.trim_start_matches("http://")).replace("15s", "1s");
        home.write("alerts.yml", shipped("alerts.yml"));
        let mut command = Command::new(testbed().join("prometheus/prometheus"));
        command.args(["--config.file", &home.write("prometheus.yml", settings)]).stdout(Stdio::null());
        command.args(["--web.listen-address", &port.address().to_string(), "--storage.tsdb.path"]).arg(home.data_dir());
        let (mut process, client) = (Process::spawn(&mut command, &home.path("log")), Client::new(port.url()));
        eventually("Prometheus is ready", async || {
            assert_eq!(process.status(), None, "Prometheus ended");
            client.request(Method::GET, "/-/ready").send().await.is_ok_and(|answer| answer.status().is_success())
        })
        .await;
        Self { _process: process, client, _held: (port, home) }
    }

    /// The value of each series that the query gives now.
    pub async fn query(&self, query: &str) -> Vec<f64> {
        let answer = Answer::to(self.client.request(Method::GET, "/api/v1/query").query(&[("query", query)])).await;
        let value = |series: &Value| series["value"][1].as_str().unwrap().parse().unwrap();
        answer.ok().json["data"]["result"].as_array().unwrap().iter().map(value).collect()
    }

    pub async fn rules(&self) -> Vec<Value> {
        self.client.get("/api/v1/rules").await.ok().json["data"]["groups"][0]["rules"].as_array().unwrap().clone()
    }
}
