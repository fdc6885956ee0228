//! `keepwarm tree`

use std::collections::{HashMap, HashSet};

use reqwest::Method;

use super::remote::Remote;
use super::screen::{self, Screen, Tone};
use super::text;
use crate::conversation::drawing::{Drawing, FoldEvent};
use crate::store::TreeNode;

/// However narrow the terminal, this many columns of a message are shown.
const LEAST_PREVIEW: usize = 16;

/// Draw a conversation's messages, branches and folds
#[derive(clap::Args)]
#[command(after_help = "Example: keepwarm tree 3fa9")]
pub struct Tree {
    /// A conversation or one of its nodes, by the start of its id
    #[arg(default_value = "latest")]
    id: String,
    #[command(flatten)]
    remote: Remote,
}

impl Tree {
    pub async fn run(self) -> anyhow::Result<()> {
        self.remote.print(self.remote.request(Method::GET, &["conversations", &self.id, "tree"])?, render).await
    }
}

/// Only a fork indents, so a long straight run stays at the margin.
fn render(tree: Drawing) -> Screen {
    let mut children: HashMap<_, Vec<&TreeNode>> = HashMap::new();
    tree.nodes.iter().for_each(|node| children.entry(node.parent).or_default().push(node));
    let turns = tree.turns.iter().filter(|turn| turn.purpose == "client");
    let turns: HashMap<_, _> = turns.map(|turn| (turn.replies.first().unwrap_or(&turn.node), turn)).collect();
    let below = |parent, indent: &str| -> Vec<(&TreeNode, String, String)> {
        let nodes = children.get(&parent).map_or(&[][..], Vec::as_slice);
        let placed = nodes.iter().enumerate().rev().map(|(index, node)| {
            let (own, rest) = match nodes.len() {
                1 => ("", ""),
                count if index + 1 < count => ("├─ ", "│  "),
                _ => ("└─ ", "   "),
            };
            (*node, format!("{indent}{own}"), format!("{indent}{rest}"))
        });
        placed.collect()
    };
    let (folded, width): (HashSet<_>, _) = (tree.folded.iter().collect(), screen::width());
    let (mut screen, mut pending) = (Screen::default(), below(None, ""));
    screen.put(Tone::Strong, format!("conversation {}\n", tree.conversation.0.short()));
    while let Some((node, own, rest)) = pending.pop() {
        let turn = turns.get(&node.id);
        let figures = turn.map(|turn| text::turn(turn)).filter(|words| !words.is_empty());
        let figures = figures.map(|words| format!("  [{words}]")).unwrap_or_default();
        let is_amiss = turn.is_some_and(|turn| turn.miss.is_some() || turn.replies.is_empty());
        let latest = if node.id == tree.leaf { "  ← latest" } else { "" };
        let (mark, tone) = if folded.contains(&node.id) { ('░', Tone::Faint) } else { (' ', Tone::Plain) };
        let (id, role) = (node.id.0.short(), format!("{mark}{:<9} ", node.role));
        let taken: usize = [&own, &id, &role, &figures, latest].map(console::measure_text_width).iter().sum();
        let preview = screen::clip(&node.preview, width.saturating_sub(taken).max(LEAST_PREVIEW));
        screen.put(Tone::Plain, own).put(Tone::Id, id).put(tone, role + &preview);
        screen.put(if is_amiss { Tone::Doubtful } else { Tone::Faint }, figures).put(Tone::Good, format!("{latest}\n"));
        for event in tree.folds.iter().filter(|event| event.node == node.id) {
            screen.put(Tone::Plain, &rest).put(Tone::Strong, describe(event) + "\n");
        }
        pending.extend(below(Some(node.id), &rest));
    }
    if !folded.is_empty() {
        let id = tree.conversation.0.short();
        screen.put(Tone::Faint, format!("\n░ hidden from the model by a fold. `keepwarm undo {id}` brings them back."));
    }
    screen
}

fn describe(FoldEvent { event, fold, .. }: &FoldEvent) -> String {
    let (kind, first, last) = (fold.kind.name(), fold.range.start + 1, fold.range.end);
    match event.as_str() {
        "made" => {
            format!("◆ {kind} of messages {first} to {last}: {} → {} tokens", fold.tokens_before, fold.tokens_after)
        }
        "undone" => format!("◇ {kind} of messages {first} to {last} undone"),
        other => format!("◆ {kind} of messages {first} to {last} {other}"),
    }
}
