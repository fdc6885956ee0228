//! `keepwarm launch`

mod agent;
mod engine;
mod overlay;
mod server;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::Context;
use clap::builder::PossibleValuesParser;
use reqwest::Method;
use serde_json::json;

use self::server::{Lease, Server, Wish};
use super::exit::Cause;
use super::remote::Remote;
use crate::config::{self, BaseUrl, Location};
use crate::conversation::files::WatchOrder;
use crate::digest::Digest;
use crate::launch::{AGENTS, Agent, NO_KEY, Target};

/// Run an agent through keepwarm, which is started if it is not running
#[derive(clap::Args)]
#[command(after_help = "Examples:
  keepwarm launch opencode                       use the running keepwarm, or an engine on its usual port
  keepwarm launch claude --model qwen.gguf
  keepwarm launch codex --backend http://gpu-box:8080 -- exec 'Fix the tests'
  keepwarm launch pi --print")]
pub struct Launch {
    /// The agent, whose command must be on the PATH
    #[arg(value_parser = PossibleValuesParser::new(AGENTS.map(|agent| agent.name)), ignore_case = true)]
    agent: String,
    /// A running keepwarm [default: KEEPWARM_URL, or `server.listen`, where one is started if need be]
    #[arg(long, conflicts_with_all = ["backend", "model"])]
    url: Option<BaseUrl>,
    /// The engine's URL
    #[arg(long, value_name = "URL", conflicts_with = "model")]
    backend: Option<BaseUrl>,
    /// Start llama-server on this model, with the flags in the setting `engine.args`
    #[arg(long, value_name = "FILE.gguf")]
    model: Option<Location>,
    /// Which of the engine's models to use [default: the first]
    #[arg(long, value_name = "NAME")]
    model_name: Option<String>,
    /// keepwarm's API key, if it has keys
    #[arg(long, env = "KEEPWARM_KEY", hide_env_values = true)]
    key: Option<String>,
    /// Watch this folder, as `keepwarm watch` does
    #[arg(long, conflicts_with = "print")]
    watch: bool,
    /// Show the settings instead of running the agent
    #[arg(long)]
    print: bool,
    /// With --print, print JSON
    #[arg(long, requires = "print")]
    json: bool,
    /// More arguments for the agent
    #[arg(last = true, value_name = "AGENT_ARGS")]
    agent_args: Vec<OsString>,
}

impl Launch {
    /// Ends the process, with the agent's exit code.
    pub async fn run(self) -> anyhow::Result<()> {
        let agent =
            AGENTS.iter().find(|agent| agent.name.eq_ignore_ascii_case(&self.agent)).context("no such agent")?;
        let program = (!self.print).then(|| find(agent)).transpose()?;
        let (config, _) = config::load(None, &[])?;
        let data_dir = config.server.data_dir().context("there is no home directory; set `server.data_dir`")?;
        let folder = std::env::current_dir().context("cannot tell the current folder")?;
        let name = format!("{}.{}", agent.name, Digest::of(folder.as_os_str().as_encoded_bytes()).short());

        let wish = Wish { url: self.url.clone(), backend: self.backend.clone(), model: self.model.clone() };
        let key = self.key.clone().filter(|key| !key.is_empty());
        let (mut server, mut lease) = Server::reach(&wish, key.clone(), &config, &data_dir, &name).await?;
        let session = async {
            let (model, context) = engine::model(&mut server, self.model_name.as_deref()).await?;
            let overlay = std::path::absolute(data_dir.join("launch").join(&name))?;
            let target = Target {
                url: server.remote.url.join(&format!("/launch/{name}")),
                key: key.map_or(NO_KEY.into(), |key| if self.print { "YOUR-KEY".into() } else { key }),
                model,
                context,
                overlay: overlay.to_str().context("the data directory's path must be UTF-8")?.into(),
                variables: variables(),
            };
            match &program {
                Some(program) => self.start(agent, program, &target, &server.remote, &mut lease).await,
                None => self.show(agent, &target).map(|()| 0),
            }
        };
        let code = session.await;
        server.leave(lease).await;
        std::process::exit(code?)
    }

    async fn start(
        &self,
        agent: &Agent,
        program: &Path,
        target: &Target,
        remote: &Remote,
        lease: &mut Lease,
    ) -> anyhow::Result<i32> {
        if self.watch {
            let folder = std::env::current_dir()?.to_str().context("the folder's own path must be UTF-8")?.into();
            remote.send(remote.request(Method::POST, &["watched"])?.json(&WatchOrder { folder, link: None })).await?;
        }
        let mut setup = (agent.setup)(target);
        let args = setup.take_in(&self.agent_args);
        overlay::write(&setup, target)?;
        // A person can type while the head is read. A script's request would only break into that.
        if !(std::io::stdin().is_terminal() && std::io::stdout().is_terminal()) {
            remote.waiting(lease.until_warm()).await;
        }
        let mut command = agent::command(program, &setup, target, &remote.url);
        command.args(args);
        tokio::select! {
            code = agent::run(command) => code.with_context(|| format!("cannot run {}", program.display())),
            never = lease.keep(remote) => match never {},
        }
    }

    fn show(&self, agent: &Agent, target: &Target) -> anyhow::Result<()> {
        let mut setup = (agent.setup)(target);
        setup.defaults.retain(|(name, _)| !target.variables.contains_key(*name));
        let more =
            Vec::from_iter(setup.take_in(&self.agent_args).iter().map(|word| word.to_string_lossy().into_owned()));
        if !self.json {
            return Ok(write!(std::io::stdout(), "{}", setup.script(agent.name, target, &more))?);
        }
        let env = BTreeMap::from_iter(setup.env.iter().chain(&setup.defaults).cloned());
        let files = setup.files.iter().map(|file| (target.path(file.name), file.text(Default::default())));
        let (args, files) = ([setup.args.clone(), more].concat(), BTreeMap::from_iter(files));
        Ok(writeln!(std::io::stdout(), "{}", json!({"program": agent.name, "args": args, "env": env, "files": files}))?)
    }
}

fn find(Agent { name, install, .. }: &Agent) -> anyhow::Result<PathBuf> {
    agent::on_path(name)
        .ok_or_else(|| Cause::NotPossible.error(format!("{name} is not on the PATH. To get it: {install}")))
}

fn variables() -> BTreeMap<String, String> {
    let text = |(name, value): (OsString, OsString)| name.into_string().ok().zip(value.into_string().ok());
    std::env::vars_os().filter_map(text).collect()
}

/// A line for the person, beside the agent's own output.
fn remark(text: &str) {
    _ = writeln!(std::io::stderr(), "keepwarm: {}", super::text::harmless(text));
}
