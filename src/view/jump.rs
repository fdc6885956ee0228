//! A rewind that goes on from another place in the tree.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Fold, Item, Standing, View};
use crate::digest::Digest;
use crate::tree::NodeId;
use crate::wire::{Role, read_json};

#[derive(Debug, Serialize, Deserialize)]
pub struct Jump {
    pub fold: Digest,
    /// The reply that it has come to, if that is on another branch, and the one that it has left.
    pub to: Option<NodeId>,
    pub from: Option<NodeId>,
    /// What the model sees before the fold's text that is not in the history, as JSON texts.
    pub messages: Vec<String>,
}

impl Standing {
    pub fn jump_of(&self, fold: &Fold) -> Option<&Jump> {
        self.jumps.get(&fold.id).map(|jump| &**jump)
    }
}

impl View<'_> {
    /// Each message stands for the fold's whole range, so a later fold takes all of them or none.
    pub(super) fn splice(&mut self, jump: Option<&Jump>, range: std::ops::Range<usize>) {
        for json in jump.iter().flat_map(|jump| &jump.messages) {
            let role = Role::deserialize(&read_json::<Value>(json).unwrap_or_default()["role"]).unwrap_or(Role::Other);
            self.items.push(Item { range: range.clone(), role, original: None, written: Some(json.clone()) });
        }
    }
}
