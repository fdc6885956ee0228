//! The `keepwarm` binary, with a home of its own. `KEEPWARM_BINARY` names another than the one just built.

use std::fs::{self, File};
use std::ops::Deref;
use std::path::PathBuf;
use std::process::{Command, ExitStatus};

use rustix::fs::{Mode, OFlags};
use rustix::process::Signal;
use rustix::pty::{self, OpenptFlags};
use serde_json::Value;
use tempfile::TempDir;

use super::process::Process;
use super::{Client, eventually, soon};

/// Passed with `--set` to every `serve`, ahead of the test's own flags, which therefore win.
const DEFAULT_SETTINGS: &[&str] = &["warming.enabled=false", "server.keep_alive=1h"];

/// A user's folders, so that no test reads or writes the real ones.
pub struct Home {
    folder: TempDir,
    /// More environment variables for every command.
    pub variables: Vec<(&'static str, String)>,
    /// A program and its arguments, through which every command is run.
    pub wrapper: &'static [&'static str],
}

/// A running `keepwarm serve`, and a [`Client`] of it.
pub struct Proxy {
    process: Process,
    client: Client,
    pub args: Vec<String>,
    pub home: Home,
}

pub struct Ending {
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl Home {
    pub fn new() -> Self {
        Self { folder: TempDir::with_prefix("keepwarm-test-").unwrap(), variables: Vec::new(), wrapper: &[] }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn data_dir(&self) -> PathBuf {
        self.path("data")
    }

    /// Gives the file's path, as an argument.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        let file = self.path(name);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(&file, content).unwrap();
        file.to_str().unwrap().into()
    }

    /// Writes the settings file that `serve` reads when none is named.
    pub fn configure(&self, toml: &str) {
        self.write("config/keepwarm/keepwarm.toml", toml);
    }

    /// What a `serve` that must fail says.
    pub async fn refusal_to_serve(&self, args: &[&str]) -> String {
        run(self.serve(args)).await.expect_err("keepwarm should have refused")
    }

    /// Standard output, or on failure standard error.
    pub async fn run(&self, args: &[&str]) -> Result<String, String> {
        let mut command = self.command();
        command.args(args);
        run(command).await
    }

    pub async fn ending(&self, args: &[&str]) -> Ending {
        let mut command = self.command();
        command.args(args);
        end(command).await
    }

    fn serve(&self, args: &[impl AsRef<str>]) -> Command {
        let args: Vec<&str> = args.iter().map(AsRef::as_ref).collect();
        let names_engine = args.iter().any(|arg| matches!(*arg, "--backend" | "--model"));
        assert!(names_engine, "with no engine named, keepwarm would call on whatever is on the usual ports");
        let mut command = self.command();
        command.args(["serve", "--listen", "127.0.0.1:0", "--data-dir"]).arg(self.data_dir());
        command.args(DEFAULT_SETTINGS.iter().flat_map(|setting| ["--set", setting])).args(args);
        command
    }

    pub fn command(&self) -> Command {
        let binary = std::env::var("KEEPWARM_BINARY").unwrap_or(env!("CARGO_BIN_EXE_keepwarm").into());
        let line = [self.wrapper, &[&binary]].concat();
        let mut command = Command::new(line[0]);
        command.args(&line[1..]);
        command.env("XDG_CONFIG_HOME", self.path("config")).env("XDG_DATA_HOME", self.path("share"));
        command.env("LLAMA_SERVER", super::llama_server()).env("KEEPWARM_LOG", "debug").env_remove("KEEPWARM_URL");
        command.env_remove("KEEPWARM_KEY");
        for name in ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"] {
            command.env_remove(name).env_remove(name.to_lowercase());
        }
        command.envs(self.variables.iter().cloned());
        command
    }

    async fn launch(&self, args: &[String]) -> (Process, Client) {
        let out = self.path("keepwarm.out");
        let mut process =
            Process::spawn(self.serve(args).stdout(File::create(&out).unwrap()), &self.path("keepwarm.log"));
        let url = || {
            let printed = fs::read_to_string(&out).unwrap();
            Some(printed[printed.find("http://")?..].split_once("/v1\n")?.0.to_owned())
        };
        eventually("keepwarm prints its base URL", async || {
            assert_eq!(process.status(), None, "keepwarm ended");
            url().is_some()
        })
        .await;
        (process, Client::new(url().unwrap()))
    }
}

impl Proxy {
    /// In front of the engine at `backend`, with more arguments for `serve`.
    pub async fn start(backend: &str, args: &[&str]) -> Self {
        Self::start_in(Home::new(), &[&["--backend", backend], args].concat()).await
    }

    pub async fn start_in(home: Home, args: &[&str]) -> Self {
        let args: Vec<String> = args.iter().map(ToString::to_string).collect();
        let (process, client) = home.launch(&args).await;
        Self { process, client, args, home }
    }

    /// Starts it again with `self.args`, on a new port and with an empty log. If it is running it is killed first.
    pub async fn restart(&mut self) {
        self.kill();
        (self.process, self.client) = self.home.launch(&self.args).await;
    }

    pub fn kill(&mut self) {
        self.process.kill();
    }

    pub fn id(&self) -> u32 {
        self.process.id()
    }

    /// The process ids of the engines that it has started.
    pub fn engines(&self) -> Vec<u32> {
        let log = self.log();
        let starts = log.split("started llama-server (process ").skip(1);
        starts.map(|rest| rest.split(')').next().unwrap().parse().unwrap()).collect()
    }

    pub fn signal(&mut self, kind: Signal) {
        self.process.send(kind);
    }

    pub async fn exit(&mut self) -> ExitStatus {
        self.process.exit().await
    }

    /// Sends SIGTERM, and expects a clean exit.
    pub async fn terminate(&mut self) {
        self.signal(Signal::TERM);
        let status = self.exit().await;
        assert!(status.success(), "keepwarm ended with {status}");
    }

    /// At debug level, since the last start.
    pub fn log(&self) -> String {
        self.process.log()
    }

    pub async fn wait_for_log(&self, text: &str) {
        eventually(&format!("the log says {text:?}"), async || self.log().contains(text)).await;
    }

    /// Runs a command against this server. Gives standard output, or on failure standard error.
    pub async fn try_cli(&self, args: &[&str]) -> Result<String, String> {
        self.home.run(&[args, &["--url", &self.url]].concat()).await
    }

    pub async fn try_cli_with_input(&self, args: &[&str], input: &str) -> Result<String, String> {
        let mut command = self.home.command();
        command.args(args).args(["--url", &self.url]).stdin(File::open(self.home.write("input", input)).unwrap());
        run(command).await
    }

    /// With a terminal for its standard input, on which `typed` has been typed.
    pub async fn try_cli_on_terminal(&self, args: &[&str], typed: &str) -> Result<String, String> {
        let keyboard = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
        pty::grantpt(&keyboard).and_then(|()| pty::unlockpt(&keyboard)).unwrap();
        let name = pty::ptsname(&keyboard, Vec::new()).unwrap();
        let terminal = rustix::fs::open(name, OFlags::RDONLY | OFlags::NOCTTY, Mode::empty()).unwrap();
        rustix::io::write(&keyboard, typed.as_bytes()).unwrap();
        let mut command = self.home.command();
        command.args(args).args(["--url", &self.url]).stdin(terminal);
        run(command).await
    }

    pub async fn cli(&self, args: &[&str]) -> String {
        self.try_cli(args).await.unwrap()
    }

    pub async fn cli_json(&self, args: &[&str]) -> Value {
        serde_json::from_str(&self.cli(&[args, &["--json"]].concat()).await).unwrap()
    }

    /// Waits until it knows what kind of engine its first backend is.
    pub async fn wait_for_backend(&self) {
        let backends = async || self.get("/keepwarm/v1/backends").await.ok().json;
        eventually("the backend is known", async || backends().await[0]["kind"].is_string()).await;
    }

    /// The status of its first backend.
    pub async fn backend(&self) -> Value {
        self.get("/keepwarm/v1/backends").await.ok().json[0].take()
    }

    /// Waits until this many requests have ended in this way.
    pub async fn wait_for_outcome(&self, outcome: &str, count: u32) {
        let ended = async || self.metric("keepwarm_requests_total", &[("outcome", outcome)]).await;
        eventually(&format!("{count} requests are {outcome}"), async || ended().await >= f64::from(count)).await;
    }

    /// Attempts to warm that have these labels: `cause`, `outcome`, `backend` or `model`.
    pub async fn warmings(&self, labels: &[(&str, &str)]) -> usize {
        self.metric("keepwarm_warmings_total", labels).await as usize
    }

    pub async fn wait_for_warmings(&self, labels: &[(&str, &str)], count: usize) {
        eventually(&format!("{count} warmings have {labels:?}"), async || self.warmings(labels).await >= count).await;
    }

    /// Lets the timer go off this many more times.
    pub async fn wait_for_timer(&self, count: usize) {
        let timer = [("cause", "timer")];
        self.wait_for_warmings(&timer, self.warmings(&timer).await + count).await;
    }

    /// Tokens that warming has read or restored.
    pub async fn warmed(&self) -> usize {
        self.metric("keepwarm_warmed_tokens_total", &[]).await as usize
    }

    /// Waits until warming has read or restored this many tokens in all.
    pub async fn wait_for_warmed(&self, tokens: usize) {
        eventually(&format!("{tokens} tokens have been warmed"), async || self.warmed().await >= tokens).await;
    }

    /// `operation` is `save`, `restore`, `failed` or `rejected`.
    pub async fn snapshot_count(&self, operation: &str) -> usize {
        self.metric("keepwarm_snapshot_operations_total", &[("operation", operation)]).await as usize
    }
}

impl Deref for Proxy {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

async fn run(command: Command) -> Result<String, String> {
    let Ending { code, out, err } = end(command).await;
    if code == 0 { Ok(out) } else { Err(err) }
}

async fn end(command: Command) -> Ending {
    let mut command = tokio::process::Command::from(command);
    let output = soon("the command ends", command.kill_on_drop(true).output()).await.unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Ending { code: output.status.code().unwrap_or(-1), out: text(output.stdout), err: text(output.stderr) }
}
