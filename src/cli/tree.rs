//! `keepwarm tree`

use std::collections::HashMap;

use reqwest::Method;

use super::remote::Remote;
use super::text;
use crate::store::{Branches, TreeNode};

/// Draw a conversation's messages and branches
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
fn render(tree: Branches) -> String {
    let mut children: HashMap<_, Vec<&TreeNode>> = HashMap::new();
    tree.nodes.iter().for_each(|node| children.entry(node.parent).or_default().push(node));
    let turns: HashMap<_, _> =
        tree.turns.iter().map(|turn| (turn.replies.first().unwrap_or(&turn.node), turn)).collect();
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
    let (mut out, mut pending) = (format!("conversation {}\n", tree.conversation.0.short()), below(None, ""));
    while let Some((node, own, rest)) = pending.pop() {
        let turn = turns.get(&node.id).map(|turn| text::turn(turn)).filter(|words| !words.is_empty());
        let turn = turn.map(|words| format!("  [{words}]")).unwrap_or_default();
        let latest = if node.id == tree.leaf { "  ← latest" } else { "" };
        out += &format!("{own}{} {:<9} {}{turn}{latest}\n", node.id.0.short(), node.role, node.preview);
        pending.extend(below(Some(node.id), &rest));
    }
    out
}
