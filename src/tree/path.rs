//! Node ids, and the path of nodes that a request lies on.

use std::fmt;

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
}

/// The hash of a message's canonical form and of its parent's id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, utoipa::ToSchema)]
pub struct NodeId(pub Digest);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, utoipa::ToSchema)]
pub struct ConversationId(pub Digest);

impl Path {
    pub fn of(tenant: &str, request: &ChatRequest) -> Self {
        let root = NodeId(Digest::of_parts(["tenant", tenant]));
        let system = Digest::of_parts(request.head().iter().map(|message| message.meaning));
        let nodes = request.history().iter().scan(root, |node, message| {
            *node = node.child(message);
            Some(*node)
        });
        Self { root, system, head: system.then(request.tools()), nodes: nodes.collect() }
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
