//! `keepwarm restore`, and the preview and question that `rewind --files` and `redo` share with it.

use std::io::{self, Write};

use anyhow::{bail, ensure};
use reqwest::Method;

use super::target::Target;
use super::text::harmless;
use crate::conversation::files::{Destination, RestoreOrder, RestoreReport};
use crate::workspace::Untouched;

/// Put a watched folder's files back to a snapshot, and leave the conversation as it is
#[derive(clap::Args)]
#[command(after_help = "Example: keepwarm restore 9c41e07b")]
pub struct Restore {
    /// By the start of its id, as `show --files`, `rewind --files` and `redo` print it
    snapshot: String,
    /// Do not ask first
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    target: Target,
}

impl Restore {
    pub async fn run(self) -> anyhow::Result<()> {
        restore(Destination::Snapshot(self.snapshot), self.yes, self.target).await
    }
}

pub async fn restore(to: Destination, yes: bool, target: Target) -> anyhow::Result<()> {
    let (id, remote) = (target.name(), target.remote);
    let request = |dry_run, expect| {
        let order = RestoreOrder { to: to.clone(), dry_run, expect };
        anyhow::Ok(remote.request(Method::POST, &["conversations", &id, "restore"])?.json(&order))
    };
    let (mut expect, mut is_shown) = (None, false);
    if !yes {
        let preview: RestoreReport = remote.send(request(true, None)?).await?.json().await?;
        (expect, is_shown) = (Some(preview.plan), preview.replaces_work);
        if is_shown {
            let mut out: Box<dyn Write> = if remote.json { Box::new(io::stderr()) } else { Box::new(io::stdout()) };
            write!(out, "{}Go ahead? [y/N] ", harmless(&listing(&preview)))?;
            out.flush()?;
            let mut answer = String::new();
            if io::stdin().read_line(&mut answer)? == 0 {
                writeln!(out)?;
                bail!("nothing has changed, as there was no answer; --yes skips the question");
            }
            ensure!(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"), "nothing has changed");
        }
    }
    let mut failures = 0;
    let render = |report: RestoreReport| {
        failures = report.failed.len();
        let (snapshot, conversation) = (report.before.short(), report.conversation.0.short());
        let way_back = match to {
            Destination::Steps(_) | Destination::Edits(_) => {
                format!(
                    "`keepwarm redo {conversation}` brings everything back. The files as they were are snapshot {snapshot}."
                )
            }
            _ => format!("`keepwarm restore {snapshot} {conversation}` puts the files back as they were just now."),
        };
        let changes = if is_shown { String::new() } else { listing(&report) };
        let retry = (failures + report.untouched.len() > 0).then(|| {
            format!("`keepwarm restore {} {conversation}` tries again for what was left.\n", report.target.short())
        });
        format!("{changes}{}{}{way_back}", reasons("Could not be restored", &report.failed), retry.unwrap_or_default())
    };
    remote.print(request(false, expect)?, render).await?;
    ensure!(failures == 0, "{failures} of the files could not be restored");
    Ok(())
}

fn listing(report: &RestoreReport) -> String {
    let RestoreReport { conversation, folder, message, changes, untouched, .. } = report;
    let heading = match (changes.is_empty(), report.is_done) {
        (true, _) => format!("No file in {folder} changes."),
        (_, true) => format!("In {folder}:"),
        (_, false) => format!("In {folder}, these will be:"),
    };
    let lines: String = changes.iter().map(|change| format!("  {change}\n")).collect();
    format!(
        "Conversation {}: {message}.\n{heading}\n{lines}{}Processes, commits and network effects are not undone.\n",
        conversation.0.short(),
        reasons("Left as they are", untouched)
    )
}

fn reasons(heading: &str, files: &[Untouched]) -> String {
    let lines: String = files.iter().map(|Untouched { path, reason }| format!("  {path}: {reason}\n")).collect();
    if files.is_empty() { lines } else { format!("{heading}:\n{lines}") }
}
