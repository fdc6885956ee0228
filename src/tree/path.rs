//! Node ids, and the path of nodes that a request lies on.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::digest::Digest;
use crate::wire::{ChatRequest, Message, Role};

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
    /// One for each node.
    pub(super) links: Vec<Link>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Link {
    meaning: Digest,
    /// Of the replies up to here, and of nothing else.
    pub replies: Digest,
}

/// The hash of a message's canonical form and of its parent's id.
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
        let (mut nodes, mut links) = (Vec::with_capacity(history.len()), Vec::with_capacity(history.len()));
        if let Some(known) = known(root.child(&history[0])) {
            let shared = known.links.iter().zip(history).take_while(|(link, one)| link.meaning == one.meaning).count();
            nodes.extend_from_slice(&known.nodes[..shared]);
            links.extend_from_slice(&known.links[..shared]);
        }
        for message in &history[nodes.len()..] {
            let replies = links.last().map_or(root.0, |last: &Link| last.replies);
            let replies = if message.role == Role::Assistant { replies.then(message.meaning) } else { replies };
            nodes.push(nodes.last().unwrap_or(&root).child(message));
            links.push(Link { meaning: message.meaning, replies });
        }
        Self { root, system, head: system.then(request.tools()), nodes, links }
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
