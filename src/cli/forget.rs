//! `keepwarm forget`

use std::io::{IsTerminal, Write};

use anyhow::{bail, ensure};
use reqwest::Method;

use super::remote::Remote;
use super::text::harmless;
use crate::conversation::forget::{ForgetOrder, Forgotten};

const MOST_LISTED: usize = 20;

/// Remove conversations for good, from the database and from snapshots of caches and of files
#[derive(clap::Args)]
#[command(after_help = "Examples:
  keepwarm forget b17c
  keepwarm forget --all --yes")]
pub struct Forget {
    /// Conversations, by the start of their ids or of a node's [default: the latest conversation]
    #[arg(value_name = "ID")]
    ids: Vec<String>,
    /// Every conversation and every kept prefix
    #[arg(long, conflicts_with = "ids")]
    all: bool,
    /// Do not ask first
    #[arg(long, short)]
    yes: bool,
    /// Only list what would go
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    remote: Remote,
}

impl Forget {
    pub async fn run(self) -> anyhow::Result<()> {
        let is_guess = self.ids.is_empty() && !self.all;
        let ids = if is_guess { vec!["latest".into()] } else { self.ids };
        let mut order = ForgetOrder { ids, all: self.all, dry_run: true };
        let request = |order: &ForgetOrder| anyhow::Ok(self.remote.request(Method::POST, &["forget"])?.json(order));
        if self.dry_run {
            return self.remote.print(request(&order)?, |doomed| format!("Would forget {}", list(&doomed))).await;
        } else if !self.yes && std::io::stdin().is_terminal() {
            let doomed: Forgotten = self.remote.send(request(&order)?).await?.json().await?;
            confirm(&doomed, self.all)?;
            // Another conversation may have become the latest meanwhile.
            order.ids = doomed.conversations.iter().filter(|_| !self.all).map(|one| one.id.to_string()).collect();
        } else if !self.yes && (is_guess || self.all) {
            bail!("there is no terminal to ask on; name the conversation, or give --yes");
        }
        order.dry_run = false;
        self.remote.print(request(&order)?, report).await
    }
}

fn confirm(doomed: &Forgotten, with_kept: bool) -> anyhow::Result<()> {
    let kept = if with_kept { "and every kept prefix. " } else { "" };
    write!(std::io::stderr(), "This will forget {}{kept}It cannot be undone. Go on? [y/N] ", harmless(&list(doomed)))?;
    let mut answer = String::new();
    std::io::stdin().read_line(&mut answer)?;
    ensure!(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"), "nothing was forgotten");
    Ok(())
}

fn list(forgotten: &Forgotten) -> String {
    let all = &forgotten.conversations;
    let lines =
        all.iter().take(MOST_LISTED).map(|one| format!("  {} {:10} {}\n", one.id.0.short(), one.kind, one.title));
    let more = (all.len() > MOST_LISTED).then(|| format!("  and {} more\n", all.len() - MOST_LISTED));
    let noun = if all.len() == 1 { "conversation" } else { "conversations" };
    let folders = forgotten.folders.iter();
    let folders =
        folders.map(|folder| format!("  with the snapshots from which `redo` and `restore` put back {folder}\n"));
    format!("{} {noun}:\n{}", all.len(), lines.chain(more).chain(folders).collect::<String>())
}

fn report(done: Forgotten) -> String {
    let kept = done.kept.iter().map(|id| format!("Removed the kept prefix {}.\n", id.short()));
    let remains = done.remains.iter().map(|remains| format!("  {remains}\n"));
    let (kept, remains) = (kept.collect::<String>(), remains.collect::<String>());
    format!("Forgot {}Messages removed: {}.\n{kept}What remains:\n{remains}", list(&done), done.messages)
}
