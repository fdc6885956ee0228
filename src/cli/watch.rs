//! `keepwarm watch`

use std::path::PathBuf;

use anyhow::Context;
use reqwest::Method;

use super::remote::Remote;
use super::text;
use crate::conversation::files::{WatchOrder, WatchReport};
use crate::store::Watched;

/// Record a folder's files at each model step, so that `rewind --files` can put them back
#[derive(clap::Args)]
#[command(after_help = "Examples:
  keepwarm watch ~/src/shop           for agents that say they work there
  keepwarm watch ~/src/shop --link    and for the latest conversation, whatever its agent says
  keepwarm watch                      list what is watched")]
pub struct Watch {
    /// A folder on the machine where `keepwarm serve` runs
    #[arg(value_name = "DIR")]
    folder: Option<PathBuf>,
    /// Make a conversation belong to it, from its next step until its agent names another folder [default: latest]
    #[arg(long, value_name = "ID", num_args = 0..=1, default_missing_value = "latest", requires = "folder")]
    link: Option<String>,
    /// Stop watching it. Its conversations' snapshots are kept
    #[arg(long, requires = "folder", conflicts_with = "link")]
    stop: bool,
    #[command(flatten)]
    remote: Remote,
}

impl Watch {
    pub async fn run(self) -> anyhow::Result<()> {
        let remote = &self.remote;
        let Some(folder) = self.folder else {
            return remote.print(remote.request(Method::GET, &["watched"])?, list).await;
        };
        let folder = std::path::absolute(folder)?.to_str().context("the folder's own path must be UTF-8")?.to_owned();
        if self.stop {
            let request = remote.request(Method::DELETE, &["watched"])?.query(&[("folder", folder)]);
            return remote.print(request, |one: Watched| format!("No longer watching {}.", one.folder)).await;
        }
        remote
            .print(remote.request(Method::POST, &["watched"])?.json(&WatchOrder { folder, link: self.link }), describe)
            .await
    }
}

fn describe(WatchReport { folder, files, skipped, linked }: WatchReport) -> String {
    let skipped =
        if skipped > 0 { format!(" Not covered, as over 2 MiB or unreadable: {skipped}.") } else { String::new() };
    let members = match linked {
        Some(conversation) => format!("Conversation {} belongs to it from its next step on.", conversation.0.short()),
        None => {
            "A conversation belongs to it while its agent says that it works there. For any other, add --link.".into()
        }
    };
    format!("Watching {folder}. Files covered: {files}.{skipped}\n{members}")
}

fn list(watched: Vec<Watched>) -> String {
    if watched.is_empty() {
        return "No folder is watched. To watch one: keepwarm watch DIR".into();
    }
    let source = |one: &Watched| if one.is_configured { "the config" } else { "keepwarm watch" }.to_owned();
    text::table(["FOLDER", "FROM"], watched.iter().map(|one| [one.folder.clone(), source(one)]))
}
