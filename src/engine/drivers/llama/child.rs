//! Runs a llama-server for `keepwarm serve --model`, and starts it again when it dies or freezes.

use std::ffi::OsString;
use std::fs;
use std::io::{Read, Seek, SeekFrom};
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use rustix::process::{Pid, Signal, kill_process};
use tokio::process::Command;
use tokio_util::sync::CancellationToken;

use super::child_flags;
use super::child_log::{ChildLog, VERBOSE_FLAGS};
use super::flags::Flags;
use crate::config::{self, BaseUrl, Secret, Size};
use crate::digest::Digest;
use crate::disk::{private_file, private_folder};
use crate::engine::link::{EngineError, Link};

/// keepwarm must know these, so it chooses them.
const RESERVED_FLAGS: &[&str] = &["--host", "--port", "--api-key", "--api-key-file", "--api-prefix", "-m", "--model"];
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
const TIME_TO_EXIT: Duration = Duration::from_secs(15);
const LARGEST_LOG: u64 = 16 << 20;

pub struct Child {
    program: PathBuf,
    args: Vec<OsString>,
    log: PathBuf,
    /// How to reach it. The key is random, so that web pages and other users cannot.
    pub backend: config::Backend,
}

impl Child {
    /// As a backend. Its port changes from run to run, and its snapshots are filed under its name.
    pub const NAME: &str = "llama-server";

    pub fn new(settings: &config::Engine, model: &Path, data_dir: &Path) -> anyhow::Result<Self> {
        let mut magic = [0; 4];
        let read = fs::File::open(model).and_then(|mut file| file.read_exact(&mut magic));
        read.with_context(|| format!("cannot read the model {}", model.display()))?;
        ensure!(&magic == b"GGUF", "{} is not a GGUF file", model.display());
        if let Some(flag) = settings.args.iter().find(|arg| RESERVED_FLAGS.contains(&arg.as_str())) {
            bail!(
                "keepwarm sets llama-server's {flag} itself; to choose it, run llama-server yourself and use --backend"
            );
        }
        let slots = data_dir.join("slots");
        private_folder(&slots)?;
        let port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port();
        let mut backend = config::Backend::at(BaseUrl::loopback(port));
        backend.api_key = Some(Secret(Digest::random().to_string()));
        backend.slot_dir = Some(config::Location(slots.clone()));
        backend.kind = Some(config::Kind::Llama);

        let text = |word: OsString| word.to_string_lossy().into_owned();
        let variables = std::env::vars_os().map(|(name, value)| (text(name), text(value)));
        let mut flags = Flags::new(variables, settings.args.clone());
        let suited = child_flags::suited(model, &flags);
        flags.0.extend(suited.clone());
        backend.ram_cache = flags.ram_bytes().map(Size);
        backend.shared_pool = flags.shares_pool().then_some(true);

        let mut args = vec!["--model".into(), fs::canonicalize(model)?.into(), "--slot-save-path".into(), slots.into()];
        let port = port.to_string();
        let fixed = ["--host", "127.0.0.1", "--port", &port, "--jinja", "--metrics"];
        args.extend(fixed.into_iter().chain(suited.iter().chain(&settings.args).map(String::as_str)).map(Into::into));
        let named = settings
            .program
            .clone()
            .map(|program| program.0)
            .or_else(|| std::env::var_os("LLAMA_SERVER").map(Into::into));
        Ok(Self {
            program: named.unwrap_or("llama-server".into()),
            args,
            log: data_dir.join("llama-server.log"),
            backend,
        })
    }

    /// Keeps the engine running until `stop`. Fails if it exits without ever having served, as that will not mend.
    pub async fn supervise(self, frozen_after: Duration, stop: CancellationToken) -> anyhow::Result<()> {
        let link = Link::new(&self.backend)?;
        let (mut has_served, mut pause) = (false, Duration::ZERO);
        loop {
            let (mut engine, _watchdog, child_log) = self.spawn()?;
            let started = Instant::now();
            let watch_health = async {
                while link.ask::<serde_json::Value>("/health").await.is_err() {
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
                has_served = true;
                child_log.note_serving();
                tracing::debug!("llama-server is ready");
                while !link.is_silent_for(frozen_after).await {
                    tokio::time::sleep(frozen_after / 4).await;
                }
            };
            let status = tokio::select! {
                status = engine.wait() => status?,
                () = watch_health => {
                    tracing::warn!("llama-server {}", EngineError::Frozen(frozen_after));
                    engine.kill().await?;
                    engine.wait().await?
                }
                () = stop.cancelled() => return end(engine).await,
            };
            drop(_watchdog);
            child_log.finish().await;
            ensure!(
                has_served,
                "llama-server did not start ({status}). {} ends with:\n{}",
                self.log.display(),
                self.log_tail()
            );
            pause = if started.elapsed() > LONGEST_PAUSE { Duration::ZERO } else { (pause * 2).min(LONGEST_PAUSE) };
            pause = pause.max(Duration::from_millis(100));
            tracing::warn!("llama-server ended ({status}), and is being started again; see {}", self.log.display());
            if stop.run_until_cancelled(tokio::time::sleep(pause)).await.is_none() {
                return Ok(());
            }
        }
    }

    fn spawn(&self) -> anyhow::Result<(tokio::process::Child, Watchdog, ChildLog)> {
        let log = private_file(&self.log)?;
        if log.metadata()?.len() > LARGEST_LOG {
            log.set_len(0)?;
        }
        let is_verbose = self.args.iter().any(|arg| VERBOSE_FLAGS.iter().any(|flag| arg == flag));
        let (child_log, log) = ChildLog::start(log, is_verbose)?;
        let mut command = Command::new(&self.program);
        command.args(&self.args).stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
        command.envs(self.backend.api_key.iter().map(|key| ("LLAMA_API_KEY", &key.0)));
        // A group of its own keeps Ctrl-C from reaching it before its slots are saved.
        let engine = command.process_group(0).kill_on_drop(true).spawn().with_context(|| {
            format!(
                "cannot run {}. Install llama.cpp (conda-forge and Homebrew have it), and put llama-server on the PATH \
                 or name it in LLAMA_SERVER",
                self.program.display()
            )
        })?;
        let pid = engine.id().context("llama-server ended at once")?;
        tracing::info!("started llama-server (process {pid}); its log is {}", self.log.display());
        Ok((engine, Watchdog::over(pid)?, child_log))
    }

    fn log_tail(&self) -> String {
        let mut tail = Vec::new();
        if let Ok(mut log) = fs::File::open(&self.log) {
            _ = log.seek(SeekFrom::End(-4096));
            _ = log.read_to_end(&mut tail);
        }
        let text = String::from_utf8_lossy(&tail);
        let lines: Vec<&str> = text.lines().collect();
        lines[lines.len().saturating_sub(10)..].join("\n")
    }
}

async fn end(mut engine: tokio::process::Child) -> anyhow::Result<()> {
    if let Some(pid) = engine.id().and_then(|pid| Pid::from_raw(pid as i32)) {
        kill_process(pid, Signal::TERM)?;
    }
    if tokio::time::timeout(TIME_TO_EXIT, engine.wait()).await.is_err() {
        engine.kill().await?;
    }
    Ok(())
}

/// A shell that ends the engine when its input closes, which happens however keepwarm dies. An orphaned engine would
/// keep the GPU's memory from the next one.
struct Watchdog(std::process::Child);

impl Watchdog {
    fn over(pid: u32) -> std::io::Result<Self> {
        use std::os::unix::process::CommandExt;

        let mut shell = std::process::Command::new("/bin/sh");
        shell
            .args(["-c", &format!("read line; kill {pid}")])
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        shell.process_group(0).spawn().map(Self)
    }
}

impl Drop for Watchdog {
    /// It must be gone before its input closes: by then the engine's process id may be another program's.
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_backend_is_described_as_the_engine_will_read_its_flags() {
        let folder = tempfile::tempdir().unwrap();
        let model = folder.path().join("model.gguf");
        fs::write(&model, "GGUF").unwrap();
        let args = ["-np", "-1", "--cache-ram", "-1"].map(Into::into).into();
        let child = Child::new(&config::Engine { args, ..Default::default() }, &model, folder.path()).unwrap();
        assert_eq!(
            (child.backend.shared_pool, child.backend.ram_cache.map(|size| size.0)),
            (Some(true), Some(u64::MAX))
        );
    }
}
