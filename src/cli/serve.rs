//! `keepwarm serve`: puts the parts together, and takes them down in order.

use std::io::Write;
use std::net::SocketAddr;
use std::os::unix::process::CommandExt;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use futures_util::future::select_all;
use rustix::process::{Resource, getrlimit};
use tokio::net::TcpListener;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::file;
use crate::config::{self, Address, BaseUrl, Config, Location};
use crate::conversation::{Account, Tenant};
use crate::engine::{Backend, Child, Fleet, Origin};
use crate::server;
use crate::store::{Notes, Store};
use crate::telemetry::{self, Metrics};
use crate::wire::ChatRequest;

/// llama-server's, SGLang's and Ollama's own defaults.
pub const USUAL_PORTS: [u16; 3] = [8080, 30000, 11434];

/// Run the proxy
#[derive(clap::Args)]
#[command(after_help = "Examples:
  keepwarm serve                                    use the engine on port 8080, 30000 or 11434
  keepwarm serve --backend http://gpu-box:8080
  keepwarm serve --model qwen.gguf -- --ctx-size 131072")]
pub struct Serve {
    /// An engine's URL; may be repeated
    #[arg(long, value_name = "URL")]
    backend: Vec<BaseUrl>,
    /// Start llama-server on this model, and keep it running
    #[arg(long, value_name = "FILE.gguf")]
    model: Option<Location>,
    /// The address to listen on [default: 127.0.0.1:8090]
    #[arg(long, value_name = "ADDRESS")]
    listen: Option<Address>,
    /// Where conversations are stored [default: ~/.local/share/keepwarm]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<Location>,
    /// The settings file [default: ~/.config/keepwarm/keepwarm.toml, if there is one]
    #[arg(long, value_name = "FILE")]
    config: Option<Location>,
    /// Override one setting; may be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// Stop when the last agent of `keepwarm launch` has ended
    #[arg(long)]
    until_unused: bool,
    /// Print the address as JSON
    #[arg(long)]
    json: bool,
    /// More flags for llama-server, with --model
    #[arg(last = true, value_name = "LLAMA_SERVER_ARGS")]
    engine_args: Vec<String>,
}

impl Serve {
    pub async fn run(self) -> anyhow::Result<()> {
        spare_address_space();
        let (json, until_unused, (config, slips)) = (self.json, self.until_unused, self.settings()?);
        let kept = config.warming.keep.iter().map(|path| file::request(&path.0, ChatRequest::from_document));
        let mut kept = kept.collect::<anyhow::Result<_>>().context("warming.keep")?;
        telemetry::start_log();
        slips.iter().for_each(|slip| tracing::warn!("{slip}"));
        let metrics = Arc::new(Metrics::install()?);
        let mut signals = Signals([signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?]);
        // A limit on file size then fails the write, as a full disk does, and does not end the process.
        drop(signal(SignalKind::from_raw(rustix::process::Signal::XFSZ.as_raw()))?);
        let data_dir = config.server.data_dir().context("there is no home directory; name a folder with --data-dir")?;
        let store =
            Store::open(&data_dir).with_context(|| format!("cannot use the data directory {}", data_dir.display()))?;
        let store = Arc::new(store);
        let Address(address) = config.server.listen;
        let listener = TcpListener::bind(address).await;
        let listener =
            listener.with_context(|| format!("cannot listen on {address} (choose another with --listen)"))?;
        let address = listener.local_addr()?;

        let child =
            config.engine.model.as_ref().map(|model| Child::new(&config.engine, &model.0, &data_dir)).transpose()?;
        let accounts = Account::all(&config, &data_dir, &store)?;
        let stores: Vec<_> = accounts.iter().map(|(_, store)| store.clone()).collect();
        let notes = |backend: &str| Notes::new(store.clone(), backend.into(), &stores);
        let backends = backends(&config, child.as_ref(), notes, address).await?;
        // No keepwarm will be there to save these later.
        let saved =
            Vec::from_iter(backends.iter().take(if until_unused { usize::MAX } else { child.iter().count() }).cloned());
        let (stop_serving, stop_engine) = (CancellationToken::new(), CancellationToken::new());
        let (mut background, mut engine) = (JoinSet::new(), JoinSet::new());
        engine.extend(child.map(|child| child.supervise(config.server.frozen_after.0, stop_engine.clone())));
        let fleet = Arc::new(Fleet { backends, wait: config.server.engine_wait.0 });
        let mut tenants = Vec::new();
        for (account, store) in accounts {
            let tenant = Arc::new(Tenant::new(&config, account, fleet.clone(), store, metrics.clone()));
            tenant.resume_files().await;
            tenant.resume_warming(std::mem::take(&mut kept), config.warming.duration.as_seconds()).await;
            tenants.push(tenant);
        }
        background.extend(
            fleet.backends.iter().map(|backend| backend.clone().run_background(fleet.clone(), stop_serving.clone())),
        );

        let dormant = config.server.retention.iter().flat_map(|_| Account::dormant(&config, &data_dir, &store));
        let dormant =
            dormant.map(|(account, store)| Tenant::new(&config, account, fleet.clone(), store, metrics.clone()));
        let _expiring = JoinSet::from_iter(tenants.iter().cloned().chain(dormant.map(Arc::new)).map(Tenant::expire));
        let patience = config.server.client_timeout.0;
        let mut server =
            std::pin::pin!(server::serve(listener, server::router(&tenants), patience, stop_serving.clone()));
        announce(address, &config, json);
        tokio::select! {
            () = &mut server => {}
            Some(ended) = engine.join_next() => return ended?,
            () = signals.next() => {}
            () = unused(&tenants), if until_unused => {}
        }

        tracing::info!("stopping after the requests in flight; signal again to stop at once");
        tenants.iter().for_each(|tenant| tenant.launches.closing.cancel());
        stop_serving.cancel();
        let wind_down = async {
            server.await;
            background.join_all().await;
            for backend in saved {
                backend.save(true, &CancellationToken::new()).await;
            }
        };
        tokio::select! {
            () = wind_down => {}
            () = signals.next() => {}
        }
        stop_engine.cancel();
        engine.join_all().await.into_iter().collect()
    }

    fn settings(self) -> anyhow::Result<(Config, Vec<String>)> {
        let (mut config, slips) = config::load(self.config.as_ref(), &self.set)?;
        config.server.listen = self.listen.unwrap_or(config.server.listen);
        config.server.data_dir = self.data_dir.or(config.server.data_dir);
        // Flags say which engines to use. The file still gives the settings of any that it also names.
        if !self.backend.is_empty() || self.model.is_some() {
            let described = |url: BaseUrl| {
                config.backends.iter().find(|known| known.url == url).cloned().unwrap_or(config::Backend::at(url))
            };
            config.backends = self.backend.into_iter().map(described).collect();
            config.engine.model = self.model;
        }
        ensure!(
            self.engine_args.is_empty() || config.engine.model.is_some(),
            "flags after `--` are for llama-server, and need --model"
        );
        ensure!(
            config.server.listen.is_loopback() || config.server.open || !config.keys.is_empty(),
            "anyone who can reach {} could read every conversation. Add a key to the config, as `[keys.NAME]` with \
             `key = \"…\"`, or accept that with `--set server.open=true`",
            config.server.listen.0
        );
        config.engine.args.extend(self.engine_args);
        Ok((config, slips))
    }
}

/// Ends once agents have been launched and none is left, or if the first does not come.
async fn unused(tenants: &[Arc<Tenant>]) {
    const FIRST_WITHIN: Duration = Duration::from_secs(60);

    let mut counts = Vec::from_iter(tenants.iter().map(|tenant| tenant.launches.count.subscribe()));
    _ = tokio::time::timeout(FIRST_WITHIN, select_all(counts.iter_mut().map(|count| Box::pin(count.changed())))).await;
    while let Some(used) = counts.iter_mut().find(|count| *count.borrow() > 0) {
        _ = used.wait_for(|count| *count == 0).await;
    }
}

/// glibc reserves 64 MiB of addresses for each thread, which under `ulimit -v` leaves none for a large body. Only a
/// variable that it reads at start-up stops that, so the process starts again in place. If it cannot, it goes on.
fn spare_address_space() {
    const ARENAS: &str = "MALLOC_ARENA_MAX";

    if cfg!(target_env = "gnu")
        && getrlimit(Resource::As).current.is_some()
        && std::env::var_os(ARENAS).is_none()
        && let Ok(program) = std::env::current_exe()
    {
        _ = std::process::Command::new(program).args(std::env::args_os().skip(1)).env(ARENAS, "1").exec();
    }
}

/// The engine that keepwarm runs comes first. With none named, the usual ports are tried.
async fn backends(
    config: &Config,
    child: Option<&Child>,
    notes: impl Fn(&str) -> Notes,
    own: SocketAddr,
) -> anyhow::Result<Vec<Arc<Backend>>> {
    let open =
        |name: &str, settings: &config::Backend, origin| Backend::new(name, settings, config, notes(name), origin);
    let is_own = |url: &BaseUrl| url.is_loopback() && url.name().ends_with(&format!(":{}", own.port()));
    let mut backends =
        child.iter().map(|child| open(Child::NAME, &child.backend, Origin::Managed)).collect::<Result<Vec<_>, _>>()?;
    for settings in &config.backends {
        let name = settings.url.name();
        ensure!(!is_own(&settings.url), "the backend {name} is keepwarm's own address; name the engine's");
        ensure!(backends.iter().all(|other| other.name != name), "the backend {name} is named twice");
        backends.push(open(name, settings, Origin::Configured)?);
    }
    if backends.is_empty() {
        for url in USUAL_PORTS.map(BaseUrl::loopback).into_iter().filter(|url| !is_own(url)) {
            let guess = open(url.name(), &config::Backend::at(url.clone()), Origin::Guessed)?;
            if guess.is_present().await {
                tracing::info!("found an engine at {url}");
                return Ok(vec![guess]);
            }
            backends.push(guess);
        }
        tracing::warn!(
            "no engine is on port 8080, 30000 or 11434 yet. Start one there, name one with --backend URL, or use --model FILE.gguf"
        );
    }
    Ok(backends)
}

fn announce(address: SocketAddr, config: &Config, json: bool) {
    if !config.server.listen.is_loopback() && config.keys.is_empty() {
        tracing::warn!("anyone who can reach {address} can use the engine and read every conversation");
    }
    let url = Address(address).url();
    let (url, base_url) = (url.to_string(), url.join("/v1"));
    _ = match json {
        true => writeln!(std::io::stdout(), "{}", serde_json::json!({"url": url, "base_url": base_url})),
        false => writeln!(std::io::stdout(), "keepwarm is listening. Give your agent this base URL: {base_url}"),
    };
}

struct Signals([Signal; 2]);

impl Signals {
    async fn next(&mut self) {
        let [terminate, interrupt] = &mut self.0;
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    }
}
