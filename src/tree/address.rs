//! Names a node as part of one conversation: chats that open alike share their first nodes.

use std::fmt;

use super::{ConversationId, NodeId};

/// Written `CONVERSATION.NODE`, which is one segment of a URL and one word of a command.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Address {
    pub conversation: ConversationId,
    pub node: NodeId,
}

impl Address {
    pub const SEPARATOR: char = '.';

    /// A name that a person has given, within the conversation that they have named, if any.
    pub fn qualify(conversation: Option<&str>, name: &str) -> String {
        conversation.map_or_else(|| name.into(), |conversation| format!("{conversation}{}{name}", Self::SEPARATOR))
    }

    /// The conversation's name, if there is one, and the node's.
    pub fn split(name: &str) -> (Option<&str>, &str) {
        name.rsplit_once(Self::SEPARATOR).map_or((None, name), |(conversation, node)| (Some(conversation), node))
    }

    /// For a person or a model to read.
    pub fn short(self) -> String {
        Self::qualify(Some(&self.conversation.0.short()), &self.node.0.short())
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}{}", self.conversation.0, Self::SEPARATOR, self.node.0)
    }
}
