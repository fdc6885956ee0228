//! Finds the running keepwarm or starts one, and holds the lease that keeps a started one running.

use std::convert::Infallible;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::Context;
use reqwest::{Method, Response};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};
use tokio::time::{Instant, sleep};

use super::remark;
use crate::cli::exit::Cause;
use crate::cli::remote::Remote;
use crate::config::{BaseUrl, Config, Location};
use crate::conversation::launches::LaunchList;
use crate::disk::{private_file, private_folder};
use crate::engine::{Status, http_client};
use crate::store::StoreError;

pub const PAUSE: Duration = Duration::from_millis(50);
/// How long another keepwarm may hold the data directory without answering, as it does while it saves and stops.
const TIME_TO_STOP: Duration = Duration::from_secs(120);
const LARGEST_LOG: u64 = 16 << 20;

/// What the flags say of the server.
pub struct Wish {
    pub url: Option<BaseUrl>,
    pub backend: Option<BaseUrl>,
    pub model: Option<Location>,
}

pub struct Server {
    pub remote: Remote,
    started: Option<Started>,
}

struct Started {
    process: Child,
    /// Its log, and where its own lines begin there.
    log: (PathBuf, usize),
}

pub struct Lease {
    name: String,
    response: Option<Response>,
}

impl Server {
    pub async fn reach(
        wish: &Wish,
        key: Option<String>,
        config: &Config,
        data_dir: &Path,
        name: &str,
    ) -> anyhow::Result<(Self, Lease)> {
        let named = std::env::var("KEEPWARM_URL").ok().filter(|url| !url.is_empty() && wish.url.is_none());
        let named = named
            .map(|url| url.parse::<BaseUrl>().map_err(|why| Cause::BadInput.error(format!("KEEPWARM_URL: {why}"))));
        let named = named.transpose()?;
        let url = wish.url.clone().or(named.clone()).unwrap_or_else(|| config.server.listen.url());
        let may_start = wish.url.is_none() && named.as_ref().is_none_or(|url| url.is_loopback() && !url.is_tls());
        let (since, mut has_said) = (Instant::now(), false);
        loop {
            let mut server = Self { remote: Remote::at(url.clone(), key.clone()), started: None };
            if !may_start || is_listening(&url).await {
                server.check(wish).await?;
            } else {
                let mut started = Started::spawn(wish, named.as_ref(), data_dir)?;
                match started.url().await {
                    Ok(url) => (server.remote.url, server.started) = (url, Some(started)),
                    Err(why)
                        if why.to_string().contains(&StoreError::InUse.to_string())
                            && since.elapsed() < TIME_TO_STOP =>
                    {
                        if since.elapsed() > 20 * PAUSE && !std::mem::replace(&mut has_said, true) {
                            remark(&format!(
                                "waiting for the keepwarm that uses {} to stop. If it is running on another address, name that with --url",
                                data_dir.display()
                            ));
                        }
                        sleep(4 * PAUSE).await;
                        continue;
                    }
                    Err(why) => return Err(why),
                }
            }
            let mut lease = Lease { name: name.into(), response: None };
            match lease.renew(&server.remote).await {
                Ok(()) => return Ok((server, lease)),
                // It has stopped just now, as its last agent has ended.
                Err(_) if may_start && server.started.is_none() && !is_listening(&url).await => {}
                Err(error) => {
                    let failure = server.failure().await;
                    server.started.iter().for_each(Started::stop);
                    return Err(failure.unwrap_or(error));
                }
            }
        }
    }

    /// A keepwarm that is running must have the engine that was asked for.
    async fn check(&self, wish: &Wish) -> anyhow::Result<()> {
        let wanted = match (&wish.backend, &wish.model) {
            (Some(url), _) => {
                let backends: Vec<Status> = self.get("backends").await?;
                backends.iter().all(|backend| backend.name != url.name()).then(|| url.to_string())
            }
            (_, Some(Location(file))) => {
                let running = self.get::<LaunchList>("launches").await?.model_file;
                (running.as_deref() != file.file_name().and_then(|name| name.to_str()))
                    .then(|| file.display().to_string())
            }
            _ => None,
        };
        let Some(wanted) = wanted else { return Ok(()) };
        Err(Cause::NotPossible.error(format!(
            "the keepwarm at {} does not serve {wanted}. Stop it first, or leave the flag out to use its engine",
            self.remote.url
        )))
    }

    pub async fn get<T: serde::de::DeserializeOwned>(&self, route: &str) -> anyhow::Result<T> {
        Ok(self.remote.send(self.remote.request(Method::GET, &[route])?).await?.json().await?)
    }

    /// Why the server that was started here has ended, if it has.
    pub async fn failure(&mut self) -> Option<anyhow::Error> {
        let started = self.started.as_mut()?;
        tokio::time::timeout(40 * PAUSE, started.process.wait()).await.ok().map(|_| started.last_words())
    }

    /// Waits for a server that was started here to save and stop, unless other agents still use it.
    pub async fn leave(mut self, lease: Lease) {
        let is_last =
            self.started.is_some() && self.get("launches").await.is_ok_and(|all: LaunchList| all.launches.len() == 1);
        drop(lease);
        let Some(started) = self.started.as_mut().filter(|_| is_last) else { return };
        let wait = async {
            // Another key's agents are not in the list.
            sleep(40 * PAUSE).await;
            if !is_listening(&self.remote.url).await {
                remark("saving the cache; Ctrl-C leaves that to go on by itself");
                _ = tokio::signal::ctrl_c().await;
            }
        };
        tokio::select! {
            _ = started.process.wait() => {}
            () = wait => {}
        }
    }
}

impl Started {
    fn spawn(wish: &Wish, address: Option<&BaseUrl>, data_dir: &Path) -> anyhow::Result<Self> {
        private_folder(data_dir).with_context(|| format!("cannot use the data directory {}", data_dir.display()))?;
        let path = data_dir.join("keepwarm.log");
        let log = private_file(&path).with_context(|| format!("cannot write {}", path.display()))?;
        if log.metadata()?.len() > LARGEST_LOG {
            log.set_len(0)?;
        }
        let start = log.metadata()?.len() as usize;
        let mut command = Command::new(std::env::current_exe()?);
        command.args(["serve", "--json", "--until-unused"]);
        command.args(address.map(|url| format!("--listen={}", url.name())));
        command.args(wish.backend.as_ref().map(|url| format!("--backend={url}")));
        wish.model.iter().for_each(|file| _ = command.arg("--model").arg(&file.0));
        // A group of its own keeps the terminal's signals from it.
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(log).process_group(0);
        Ok(Self { process: command.spawn().context("cannot start keepwarm")?, log: (path, start) })
    }

    async fn url(&mut self) -> anyhow::Result<BaseUrl> {
        let line = BufReader::new(self.process.stdout.take().context("it has no output")?).lines().next_line().await?;
        let announced: Value = serde_json::from_str(&line.unwrap_or_default()).unwrap_or_default();
        if let Some(url) = announced["url"].as_str().and_then(|url| url.parse().ok()) {
            return Ok(url);
        }
        self.process.wait().await?;
        Err(self.last_words())
    }

    fn last_words(&self) -> anyhow::Error {
        let (path, start) = &self.log;
        let log = fs::read(path).unwrap_or_default();
        let log = format!("\n{}", String::from_utf8_lossy(log.get(*start..).unwrap_or_default()));
        match log.rsplit_once("\nkeepwarm: ") {
            Some((_, words)) => anyhow::anyhow!("{}", words.trim()),
            None => anyhow::anyhow!("the server has ended; see {}", path.display()),
        }
    }

    fn stop(&self) {
        super::agent::signal(&self.process, rustix::process::Signal::TERM);
    }
}

impl Lease {
    async fn renew(&mut self, remote: &Remote) -> anyhow::Result<()> {
        let request = remote.request(Method::POST, &["launches"])?.json(&json!({"name": self.name}));
        self.response = Some(remote.send(request).await?);
        Ok(())
    }

    pub async fn until_warm(&mut self) {
        if let Some(response) = &mut self.response {
            _ = response.chunk().await;
        }
    }

    /// Takes it again if the server is restarted. It says nothing, as the terminal is the agent's.
    pub async fn keep(&mut self, remote: &Remote) -> Infallible {
        loop {
            while let Some(response) = &mut self.response {
                if !matches!(response.chunk().await, Ok(Some(_))) {
                    self.response = None;
                }
            }
            sleep(20 * PAUSE).await;
            if let Ok(request) = remote.request(Method::POST, &["launches"]) {
                self.response = request.json(&json!({"name": self.name})).send().await.ok();
            }
        }
    }
}

async fn is_listening(url: &BaseUrl) -> bool {
    let Ok(client) = http_client(url).timeout(Duration::from_secs(5)).build() else { return false };
    client.get(url.join("/health")).send().await.err().is_none_or(|error| !error.is_connect())
}
