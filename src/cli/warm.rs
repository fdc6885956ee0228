//! `keepwarm warm`

use std::path::Path;

use anyhow::ensure;
use reqwest::Method;
use serde_json::value::RawValue;

use super::remote::Remote;
use super::target::{Within, looks_like_id};
use super::{file, text};
use crate::conversation::warm::{WarmOrder, WarmReport, in_words};
use crate::store::Kept;
use crate::wire::ChatRequest;

/// Have the engine read a conversation or a prompt now
#[derive(clap::Args)]
#[command(after_help = "Examples:
  keepwarm warm --head --keep     keep the latest conversation's tools and system prompt warm for good
  keepwarm warm system-prompt.txt")]
pub struct Warm {
    /// A conversation's or node's id; or a file with a request, a messages array or a system prompt (- for stdin)
    #[arg(default_value = "latest", value_name = "ID|FILE")]
    what: String,
    /// Only its tools and leading system messages
    #[arg(long)]
    head: bool,
    /// Keep it warm for good, across restarts
    #[arg(long)]
    keep: bool,
    /// The model to warm it on
    #[arg(long)]
    model: Option<String>,
    /// List what is kept
    #[arg(long, conflicts_with_all = ["what", "head", "keep", "conversation", "model", "release"])]
    list: bool,
    /// Stop keeping a prefix
    #[arg(long, value_name = "ID", conflicts_with_all = ["what", "head", "keep", "conversation", "model"])]
    release: Option<String>,
    #[command(flatten)]
    within: Within,
    #[command(flatten)]
    remote: Remote,
}

impl Warm {
    pub async fn run(self) -> anyhow::Result<()> {
        let remote = &self.remote;
        if self.list {
            return remote.print(remote.request(Method::GET, &["kept"])?, list).await;
        } else if let Some(id) = &self.release {
            let released = |kept: Kept| format!("No longer keeping {} warm.", kept.name);
            return remote.print(remote.request(Method::DELETE, &["kept", id])?, released).await;
        }
        let mut order = WarmOrder { model: self.model, head: self.head, keep: self.keep, ..WarmOrder::default() };
        order.conversation = self.within.conversation;
        let is_id = self.what == "latest" || looks_like_id(&self.what);
        if is_id && !Path::new(&self.what).is_file() {
            order.id = Some(self.what);
        } else {
            let request = file::request(Path::new(&self.what), ChatRequest::from_document)?;
            order.request = Some(RawValue::from_string(String::from_utf8_lossy(request.body()).into_owned())?);
            order.name = Some(self.what);
        }
        let mut is_warm = false;
        let render = |report: WarmReport| {
            is_warm = report.backends.iter().any(|warmed| warmed.outcome == "warm");
            describe(&report)
        };
        remote.print(remote.request(Method::POST, &["warm"])?.json(&order), render).await?;
        ensure!(is_warm, "it is not warm. `keepwarm doctor` checks the engine, and says what to change");
        Ok(())
    }
}

fn describe(report: &WarmReport) -> String {
    let lines = report.backends.iter().map(|one| format!("{} on {}: {}\n", report.name, one.backend, in_words(one)));
    let id = report.id.short();
    lines
        .chain(report.kept.then(|| format!("It is kept for good. To stop that: keepwarm warm --release {id}")))
        .collect()
}

fn list(kept: Vec<Kept>) -> String {
    if kept.is_empty() {
        return "Nothing is kept, besides any files under `warming.keep` in the config.".into();
    }
    text::table(["ID", "WHAT"], kept.into_iter().map(|kept| [kept.id.short(), kept.name]))
}
