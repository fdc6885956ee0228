//! `keepwarm doctor`

use std::io::Write;

use anyhow::Context;
use reqwest::Method;
use serde_json::json;

use super::exit::Cause;
use super::progress;
use super::remote::Remote;
use super::screen::{Screen, Tone, print_json};
use super::serve::USUAL_PORTS;
use crate::config::{self, BaseUrl, Config, Location};
use crate::engine::{Exam, Verdict, examine_alone};
use crate::store::Explanation;

/// Test the engine's cache, and say which flags to change
///
/// It asks the running keepwarm about its backends. If none runs, it examines the engines in the settings file, or
/// else those on ports 8080, 30000 and 11434. Its experiment reads some 300 tokens, and spares cached conversations.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  keepwarm doctor
  keepwarm doctor --backend http://gpu-box:8080")]
pub struct Doctor {
    /// Examine this engine, without asking a running keepwarm; may be repeated
    #[arg(long, value_name = "URL")]
    backend: Vec<BaseUrl>,
    /// The settings file, for backends and their keys [default: ~/.config/keepwarm/keepwarm.toml, if there is one]
    #[arg(long, value_name = "FILE")]
    config: Option<Location>,
    /// Experiment even if that could cost a cached conversation, or wake the engine
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    remote: Remote,
}

impl Doctor {
    pub async fn run(mut self) -> anyhow::Result<()> {
        let (mut screen, url) = (Screen::default(), self.remote.url.clone());
        let mut is_direct = !self.backend.is_empty();
        if !is_direct {
            match self.remote.request(Method::GET, &["backends"])?.send().await.map(|answer| answer.status().as_u16()) {
                // Whoever gives --url the engine's address wants that engine examined.
                Ok(404 | 503) => (is_direct, self.backend) = (true, vec![url]),
                Err(error) if error.is_connect() => {
                    screen.put(Tone::Faint, format!("No keepwarm answers at {url}; asking the engine itself.\n\n"));
                    is_direct = true;
                }
                _ => {}
            }
        }
        let exams: Vec<Exam> = if is_direct {
            let (config, slips) = config::load(self.config.as_ref(), &[])?;
            slips.iter().for_each(|slip| _ = writeln!(std::io::stderr(), "keepwarm: {slip}"));
            progress::during(self.directly(config), async || Vec::new()).await?
        } else {
            let request = self.remote.request(Method::POST, &["doctor"])?.json(&json!({"force": self.force}));
            self.remote
                .send(request)
                .await?
                .json()
                .await
                .context("that is not keepwarm; name an engine with --backend")?
        };
        exams.iter().for_each(|exam| render(exam, &mut screen));
        if !is_direct && !self.remote.json {
            self.recent_misses(&mut screen).await;
        }
        if self.remote.json { print_json(&json!(exams).to_string()) } else { screen.print() }?;
        match exams.iter().find(|exam| !exam.is_sound()) {
            None => Ok(()),
            Some(Exam { engine: None, backend, .. }) => Err(Cause::Engine.error(format!(
                "{backend} could not be examined. Try again once it serves, or name your engine with --backend URL"
            ))),
            Some(Exam { backend, .. }) => Err(Cause::Engine.error(format!("{backend} failed a check"))),
        }
    }

    /// The costliest of the last day, as `why` gives it. An engine can pass every check while a client defeats its cache.
    async fn recent_misses(&self, screen: &mut Screen) -> Option<()> {
        let request = self.remote.request(Method::GET, &["misses"]).ok()?.query(&[("limit", 1)]);
        let mut listed: serde_json::Value = self.remote.send(request).await.ok()?.json().await.ok()?;
        let miss: Explanation = serde_json::from_value(listed.pointer_mut("/misses/0")?.take()).ok()?;
        let conversation = miss.conversation.filter(|_| miss.is_avoidable)?.0.short();
        screen.put(Tone::Strong, format!("The last day's costliest miss, in conversation {conversation}:"));
        screen.put(Tone::Plain, format!("\n{miss}"));
        Some(())
    }

    async fn directly(&self, config: Config) -> anyhow::Result<Vec<Exam>> {
        let described = |url: &BaseUrl| {
            let known = config.backends.iter().find(|known| known.url == *url);
            known.cloned().unwrap_or(config::Backend::at(url.clone()))
        };
        let named = if self.backend.is_empty() {
            config.backends.clone()
        } else {
            self.backend.iter().map(described).collect()
        };
        let is_guess = named.is_empty();
        if is_guess && config.engine.model.is_some() {
            return Err(Cause::NoServer.error("keepwarm runs the engine itself, so start `keepwarm serve` first"));
        }
        let mut exams = Vec::new();
        for backend in if is_guess { USUAL_PORTS.map(|port| described(&BaseUrl::loopback(port))).into() } else { named }
        {
            exams.extend(examine_alone(&backend, config.cache.disk.0, self.force).await?);
        }
        if is_guess && exams.iter().any(|exam| exam.engine.is_some()) {
            exams.retain(|exam| exam.engine.is_some());
        }
        Ok(exams)
    }
}

fn render(exam: &Exam, screen: &mut Screen) {
    let build = exam.build.as_ref().map(|build| format!(", build {build}")).unwrap_or_default();
    let engine = exam.engine.as_ref().map(|engine| format!(": {engine}{build}")).unwrap_or_default();
    screen.put(Tone::Strong, format!("{}{engine}\n", exam.backend));
    let slots = exam.slots.map(|slots| match exam.shared_pool.filter(|_| slots > 1) {
        Some(true) => format!("{slots}, which share the context"),
        Some(false) => format!("{slots}, each with that context"),
        None => slots.to_string(),
    });
    let kind = exam.kind.as_ref().map(|kind| match kind.as_str() {
        "hybrid" => "hybrid: its cache goes back only to a checkpoint".into(),
        "sliding window" => exam.window.map_or(kind.clone(), |tokens| format!("{kind} of {tokens} tokens")),
        _ => format!("{kind}: its cache serves any shared prefix"),
    });
    let context = exam.context.map(|tokens| format!("{tokens} tokens"));
    for (name, fact) in [("model", exam.model.clone()), ("kind", kind), ("context", context), ("slots", slots)] {
        fact.inspect(|fact| _ = screen.put(Tone::Plain, format!("  {name:<10}{fact}\n")));
    }
    for check in &exam.checks {
        let (tone, word) = match check.verdict {
            Verdict::Works => (Tone::Good, "ok"),
            Verdict::Off => (Tone::Doubtful, "off"),
            Verdict::Untried => (Tone::Doubtful, "not tested"),
            Verdict::Broken => (Tone::Bad, "FAILED"),
        };
        screen.put(Tone::Plain, format!("  {:<10}", check.name)).put(tone, word);
        screen.put(Tone::Plain, ":").paragraph(12, &check.detail);
    }
    if let Some(fault) = &exam.fault {
        screen.put(Tone::Bad, format!("  It {fault}.\n"));
    } else if exam.advice.is_empty()
        && exam.checks.iter().all(|check| matches!(check.verdict, Verdict::Works | Verdict::Off))
    {
        screen.put(Tone::Good, "\n  Nothing to change.\n");
    }
    for advice in &exam.advice {
        screen
            .put(Tone::Plain, "\n  Use ")
            .put(Tone::Strong, &advice.change)
            .put(Tone::Plain, "\n   ")
            .paragraph(4, &advice.why);
    }
    screen.put(Tone::Plain, "\n");
}
