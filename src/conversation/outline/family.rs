//! The shape of a conversation's tree: which path to show, and where others leave it.

use std::collections::HashMap;

use serde::Serialize;

use crate::store::{Branches, TreeNode};
use crate::tree::NodeId;

/// Siblings listed on each side of the one that is shown.
const NEIGHBOURS: usize = 3;

pub struct Family<'a> {
    /// The path to the conversation's leaf, which is the client's branch.
    main: Vec<NodeId>,
    nodes: HashMap<NodeId, &'a TreeNode>,
    /// Oldest first. First messages are under `None`.
    children: HashMap<Option<NodeId>, Vec<&'a TreeNode>>,
    /// The messages on the longest path from each node on.
    heights: HashMap<NodeId, usize>,
}

/// A node's place among its siblings.
#[derive(Serialize, utoipa::ToSchema)]
pub struct Fork {
    /// From 1.
    number: usize,
    of: usize,
    /// The nearest of the others.
    others: Vec<Sibling>,
}

#[derive(Serialize, utoipa::ToSchema)]
struct Sibling {
    number: usize,
    id: NodeId,
    preview: String,
    messages: usize,
    /// The client's branch goes through it.
    is_clients: bool,
}

impl<'a> Family<'a> {
    pub fn of(branches: &'a Branches) -> Self {
        let (mut children, mut heights) = (HashMap::<_, Vec<_>>::new(), HashMap::new());
        branches.nodes.iter().for_each(|node| children.entry(node.parent).or_default().push(node));
        for node in branches.nodes.iter().rev() {
            let below = children.get(&Some(node.id)).into_iter().flatten().filter_map(|child| heights.get(&child.id));
            heights.insert(node.id, 1 + below.max().unwrap_or(&0));
        }
        let nodes = branches.nodes.iter().map(|node| (node.id, node)).collect();
        let family = Self { main: Vec::new(), nodes, children, heights };
        Self { main: family.path_to(branches.leaf), ..family }
    }

    /// From a first message through `node` to an end: the conversation's leaf if that lies beyond, else the newest.
    /// `None` if the node is not in this conversation.
    pub fn path_through(&self, node: Option<NodeId>) -> Option<Vec<NodeId>> {
        let Some(node) = node.filter(|node| !self.main.contains(node)) else { return Some(self.main.clone()) };
        let newest = |node: &NodeId| Some(self.children.get(&Some(*node))?.last()?.id);
        Some(self.path_to(std::iter::successors(Some(self.nodes.get(&node)?.id), newest).last()?))
    }

    /// How many of the path's messages are on the client's branch.
    pub fn shared(&self, path: &[NodeId]) -> usize {
        path.iter().zip(&self.main).take_while(|(one, other)| one == other).count()
    }

    pub fn is_fork(&self, node: NodeId) -> bool {
        self.siblings(node).is_some()
    }

    /// `None` for an only child.
    pub fn fork(&self, node: NodeId) -> Option<Fork> {
        let siblings = self.siblings(node)?;
        let own = siblings.iter().position(|sibling| sibling.id == node)?;
        let near = siblings.iter().enumerate().filter(|(index, _)| (1..=NEIGHBOURS).contains(&index.abs_diff(own)));
        Some(Fork {
            number: own + 1,
            of: siblings.len(),
            others: near.map(|(at, node)| self.sibling(at, node)).collect(),
        })
    }

    /// Branches that go on from the conversation's leaf, which stays where the client left it.
    pub fn beyond(&self, node: NodeId) -> Fork {
        let children = self.children.get(&Some(node)).map_or(&[][..], Vec::as_slice);
        let newest = children.iter().enumerate().skip(children.len().saturating_sub(2 * NEIGHBOURS));
        Fork { number: 0, of: children.len(), others: newest.map(|(at, node)| self.sibling(at, node)).collect() }
    }

    fn siblings(&self, node: NodeId) -> Option<&Vec<&'a TreeNode>> {
        self.children.get(&self.nodes.get(&node)?.parent).filter(|siblings| siblings.len() > 1)
    }

    fn sibling(&self, index: usize, node: &TreeNode) -> Sibling {
        let messages = self.heights.get(&node.id).copied().unwrap_or(1);
        let is_clients = self.main.contains(&node.id);
        Sibling { number: index + 1, id: node.id, preview: node.preview.clone(), messages, is_clients }
    }

    fn path_to(&self, node: NodeId) -> Vec<NodeId> {
        let mut path: Vec<_> = std::iter::successors(Some(node), |node| self.nodes.get(node)?.parent).collect();
        path.reverse();
        path
    }
}
