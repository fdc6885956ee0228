//! `keepwarm compact`, `undo`, `redo`, `rewind` and `handoff`: each sends one order for a conversation.

use std::path::PathBuf;

use reqwest::Method;

use super::file;
use super::remote::FilesRewound;
use super::restore::restore;
use super::target::Target;
use crate::config::Strategy;
use crate::conversation::files::Destination;
use crate::conversation::orders::{Order, Report};
use crate::tree::Address;

#[derive(clap::Subcommand)]
pub enum Fold {
    /// Replace a conversation's older messages with a summary
    #[command(after_help = "Example: keepwarm compact --dry-run -i 'A is finished, keep what matters for B'")]
    Compact {
        /// What to keep or drop, for this one time
        #[arg(long, short)]
        instruction: Option<String>,
        /// Print the fold's text and change nothing. The same command without this flag then uses that summary
        #[arg(long)]
        dry_run: bool,
        /// Use this text in place of the model's summary (- for standard input)
        #[arg(long, value_name = "FILE", conflicts_with_all = ["instruction", "strategy"])]
        summary: Option<PathBuf>,
        /// In place of the configured one
        #[arg(long, ignore_case = true)]
        strategy: Option<Strategy>,
        #[command(flatten)]
        target: Target,
    },
    /// Take back the last compaction, tangent, rewind or handoff
    #[command(after_help = "Example: keepwarm undo -i 'keep every detail of the schema'")]
    Undo {
        /// Make it again from its originals under this instruction instead
        #[arg(long, short)]
        instruction: Option<String>,
        #[command(flatten)]
        target: Target,
    },
    /// Make again what was last undone; after `rewind --files`, bring back the steps and the files
    #[command(after_help = "Example: keepwarm redo")]
    Redo {
        /// Do not ask first if files have changed since the rewind
        #[arg(long, short)]
        yes: bool,
        #[command(flatten)]
        target: Target,
    },
    /// Take back the last model steps, and with --files what they did to a watched folder
    #[command(after_help = "Example: keepwarm rewind 3 --files --edits")]
    Rewind {
        /// How many
        steps: usize,
        /// Put the files back too, after showing what will change. `keepwarm redo` brings everything back
        #[arg(long)]
        files: bool,
        /// Count only the steps that changed files. Implies --files
        #[arg(long)]
        edits: bool,
        /// Do not ask first
        #[arg(long, short)]
        yes: bool,
        #[command(flatten)]
        target: Target,
    },
    /// Start afresh with a summary and a plan in full
    #[command(after_help = "Example: keepwarm handoff --plan PLAN.md")]
    Handoff {
        /// The plan (- for standard input) [default: the last reply]
        #[arg(long, value_name = "FILE")]
        plan: Option<PathBuf>,
        #[command(flatten)]
        target: Target,
    },
}

impl Fold {
    pub async fn run(self) -> anyhow::Result<()> {
        let read = |path: Option<PathBuf>| {
            path.map(|path| file::text(&path).map(|text| text.trim_start_matches('\u{feff}').into())).transpose()
        };
        let is_preview = matches!(self, Self::Compact { dry_run: true, .. });
        let yes = matches!(self, Self::Redo { yes: true, .. });
        let (name, order, target) = match self {
            Self::Compact { instruction, dry_run, summary, strategy, target } => {
                ("compact", Order::Compact { instruction, summary: read(summary)?, strategy, dry_run }, target)
            }
            Self::Undo { instruction, target } => ("undo", Order::Undo { instruction }, target),
            Self::Redo { target, .. } => ("redo", Order::Redo {}, target),
            Self::Rewind { steps, edits: true, yes, target, .. } => {
                return restore(Destination::Edits(steps), yes, target).await;
            }
            Self::Rewind { steps, files: true, yes, target, .. } => {
                return restore(Destination::Steps(steps), yes, target).await;
            }
            Self::Rewind { steps, target, .. } => ("rewind", Order::Rewind { steps }, target),
            Self::Handoff { plan, target } => ("handoff", Order::Handoff { plan: read(plan)? }, target),
        };
        let render = |report: Report| {
            let preview =
                report.fold.filter(|_| is_preview).map(|fold| format!("{}\n\n", fold.text)).unwrap_or_default();
            // The server words its hints for a chat box.
            let address = Address { conversation: report.conversation, node: report.node }.short();
            let message = ["undo", "redo"].into_iter().fold(report.message, |message, order| {
                message.replace(&format!(". ::{order}"), &format!(". `keepwarm {order} {address}`"))
            });
            format!("{preview}Conversation {}: {message}", report.conversation.0.short())
        };
        let (id, remote) = (target.name(), &target.remote);
        match remote.print(remote.request(Method::POST, &["conversations", &id, name])?.json(&order), render).await {
            Err(error) if error.is::<FilesRewound>() => restore(Destination::Redo, yes, target).await,
            done => done,
        }
    }
}
