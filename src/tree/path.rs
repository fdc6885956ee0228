//! Node ids, and the path of nodes that a request lies on.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::digest::Digest;
use crate::wire::{ChatRequest, Message};

/// The nodes of a request's history. The head is kept apart, so a changed date does not orphan a conversation.
#[derive(Clone, Debug)]
pub struct Path {
    /// Names the tenant, and stands in as the parent of a first message.
    pub root: NodeId,
    /// Of the meaning of the leading system messages.
    pub system: Digest,
    /// Of `system` and the tools.
    pub head: Digest,
    /// Never empty.
    pub nodes: Vec<NodeId>,
    /// Some message has changed in passing, and has kept the node of an earlier form.
    pub is_revised: bool,
    /// One for each node.
    meanings: Vec<Digest>,
}

/// The hash of a message's canonical form, as it was first seen, and of its parent's id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, utoipa::ToSchema)]
pub struct NodeId(pub Digest);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, utoipa::ToSchema)]
pub struct ConversationId(pub Digest);

impl Path {
    pub fn of(tenant: &str, request: &ChatRequest) -> Self {
        Self::like(tenant, request, |_| None)
    }

    /// Hashes only what is not on the path that `known` gives for the first node.
    pub fn like(tenant: &str, request: &ChatRequest, known: impl FnOnce(NodeId) -> Option<Arc<Self>>) -> Self {
        let (root, history) = (NodeId(Digest::of_parts(["tenant", tenant])), request.history());
        let system = Digest::of_parts(request.head().iter().map(|message| message.meaning));
        let meanings: Vec<_> = history.iter().map(|message| message.meaning).collect();
        let mut nodes = Vec::with_capacity(history.len());
        if let Some(known) = known(root.child(&history[0])).filter(|known| !known.is_revised) {
            let shared = known.meanings.iter().zip(&meanings).take_while(|(old, new)| old == new).count();
            nodes.extend_from_slice(&known.nodes[..shared]);
        }
        Self { root, system, head: system.then(request.tools()), nodes, is_revised: false, meanings }.grown()
    }

    /// The same path, which starts with these nodes whatever its messages now say.
    pub fn keeping(self: &Arc<Self>, nodes: &[NodeId]) -> Arc<Self> {
        let nodes = &nodes[..nodes.len().min(self.nodes.len())];
        if nodes.last() == self.nodes[..nodes.len()].last() {
            return self.clone();
        }
        Arc::new(Self { nodes: nodes.to_vec(), is_revised: true, meanings: self.meanings.clone(), ..**self }.grown())
    }

    /// With a node for each message that has none yet.
    fn grown(mut self) -> Self {
        for at in self.nodes.len()..self.meanings.len() {
            self.nodes.push(NodeId(self.tip().0.then(self.meanings[at])));
        }
        self
    }

    pub fn tip(&self) -> NodeId {
        self.nodes.last().copied().unwrap_or(self.root)
    }
}

impl NodeId {
    pub fn child(self, message: &Message) -> Self {
        Self(self.0.then(message.meaning))
    }
}

impl fmt::Display for NodeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Display for ConversationId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
