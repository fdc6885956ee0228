//! A conversation's whole tree, with what has been folded on each branch.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::conversation::{Error, Tenant};
use crate::store::{self, Branches, TreeNode, TurnRow};
use crate::tree::{ConversationId, NodeId};
use crate::view::{Action, Entry, Fold, Standing};

#[derive(Serialize, Deserialize, utoipa::ToSchema)]
pub struct Drawing {
    pub conversation: ConversationId,
    pub leaf: NodeId,
    /// Parents before children, and older siblings first.
    pub nodes: Vec<TreeNode>,
    pub turns: Vec<TurnRow>,
    /// Oldest first.
    pub folds: Vec<FoldEvent>,
    /// The nodes that are under a fold on the path to the leaf.
    pub folded: Vec<NodeId>,
}

/// It holds for every path through its node.
#[derive(Serialize, Deserialize, utoipa::ToSchema)]
pub struct FoldEvent {
    pub node: NodeId,
    /// `made`, `undone` or `redone`.
    pub event: String,
    pub fold: Arc<Fold>,
}

pub async fn draw(tenant: &Tenant, id: String) -> Result<Drawing, Error> {
    let branches = tenant.store.run(move |db| store::branches(db, store::resolve(db, &id)?.conversation));
    let Branches { conversation, leaf, nodes, turns } = branches.await?;
    let log = tenant.logs.of(conversation).await.entries();
    Ok(Drawing { folds: events(&log), folded: folded(&log, &nodes, leaf), conversation, leaf, nodes, turns })
}

fn events(log: &[Entry]) -> Vec<FoldEvent> {
    let mut made = HashMap::new();
    let event = |entry: &'_ Entry| {
        let (event, id) = match &entry.action {
            Action::Fold(fold) => ("made", made.entry(fold.id).or_insert(fold.clone()).id),
            Action::Undo { fold, .. } => ("undone", *fold),
            Action::Redo { fold } => ("redone", *fold),
            _ => return None,
        };
        Some(FoldEvent { node: entry.node, event: event.into(), fold: made.get(&id)?.clone() })
    };
    log.iter().filter_map(event).collect()
}

fn folded(log: &[Entry], nodes: &[TreeNode], leaf: NodeId) -> Vec<NodeId> {
    let parents: HashMap<_, _> = nodes.iter().map(|node| (node.id, node.parent)).collect();
    let mut path: Vec<_> = std::iter::successors(Some(leaf), |node| *parents.get(node)?).collect();
    path.reverse();
    let mut standing = Standing::default();
    for entry in log.iter().filter(|entry| path.get(entry.at) == Some(&entry.node)) {
        standing.apply(entry.at, &entry.action);
    }
    let hidden: HashSet<_> = standing.visible().into_iter().flat_map(|fold| fold.range.clone()).collect();
    path.into_iter().enumerate().filter(|(at, _)| hidden.contains(at)).map(|(_, node)| node).collect()
}
