//! The forms in which an engine has taken what it had refused.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Standing, View};
use crate::digest::Digest;
use crate::wire::{ChatRequest, Message, Role, read_json};

/// The form in which the model sees the node's message. It is made from the capped one, if there is one.
#[derive(Debug, Serialize, Deserialize)]
pub struct Mend {
    /// Of the original. It does not hold for any other.
    pub spelling: Digest,
    pub json: String,
    /// What has been changed, in words.
    pub changes: Vec<String>,
}

impl Standing {
    pub fn mend_of(&self, at: usize, message: &Message) -> Option<&Mend> {
        self.mends.get(&at).map(|mend| &**mend).filter(|mend| mend.spelling == message.spelling)
    }

    pub(super) fn has_mends(&self) -> bool {
        self.alternates || !self.mends.is_empty()
    }

    /// Each kind of change once.
    pub(super) fn mended(&self, request: &ChatRequest) -> BTreeSet<String> {
        let shown = self.mends.keys().filter(|at| !self.hides(**at));
        let changes = shown.filter_map(|at| self.mend_of(*at, request.history().get(*at)?));
        let changes = changes.flat_map(|mend| mend.changes.iter().cloned());
        changes.chain(self.alternates.then(|| "fillers make the roles alternate".into())).collect()
    }
}

impl View<'_> {
    /// For a template that wants a prompt first, and one final reply after each. Calls and results do not count.
    pub(super) fn alternate(&mut self) {
        let mut last = None;
        for item in std::mem::take(&mut self.items) {
            let is_read = item.role == Role::Assistant || item.written.is_some();
            let message: Value = is_read.then(|| read_json(self.bytes_of(&item)).ok()).flatten().unwrap_or_default();
            let role = if message["role"] == "user" { Role::User } else { item.role };
            let (is_final, at) = (role == Role::Assistant && message["tool_calls"].get(0).is_none(), item.range.start);
            if role == Role::User && last == Some(Role::User) {
                self.write(at..at, Role::Assistant, "Understood.");
            } else if role == Role::Assistant && (last.is_none() || (is_final && last == Some(Role::Assistant))) {
                self.write(at..at, Role::User, "Continue.");
                last = Some(Role::User);
            }
            last = if role == Role::User || is_final { Some(role) } else { last };
            self.items.push(item);
        }
    }
}
