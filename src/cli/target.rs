//! The arguments that name the node on which a command acts.

use super::remote::Remote;
use crate::tree::Address;

#[derive(clap::Args)]
pub struct Target {
    /// A conversation for its latest node, a node, or CONVERSATION.NODE, by the starts of their ids
    #[arg(default_value = "latest")]
    id: String,
    #[command(flatten)]
    within: Within,
    #[command(flatten)]
    pub remote: Remote,
}

#[derive(clap::Args)]
pub struct Within {
    /// The conversation in which the node is meant [default: of those that have it, the one used last]
    #[arg(long = "in", visible_alias = "conversation", value_name = "CONVERSATION")]
    pub conversation: Option<String>,
}

impl Target {
    /// As the admin API takes it.
    pub fn name(&self) -> String {
        Address::qualify(self.within.conversation.as_deref(), &self.id)
    }
}

/// Whether a word could be an id, or two ids that make an address.
pub fn looks_like_id(word: &str) -> bool {
    word.split(Address::SEPARATOR).all(|id| !id.is_empty() && id.bytes().all(|byte| byte.is_ascii_hexdigit()))
}
