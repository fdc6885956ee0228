//! Which conversations the engine may hold without our knowing: after our own restart, or somebody else's use of it.

use std::collections::HashSet;

use super::Prompt;
use crate::digest::Digest;
use crate::wire::Role;

/// After this many conversations, whatever the engine held before has been pushed out.
const ENOUGH: usize = 256;

/// The conversations that have been to the engine since it was used unseen, by their first message.
#[derive(Default)]
pub struct MaybeCached(Option<HashSet<Digest>>);

impl MaybeCached {
    pub fn raise(&mut self) {
        self.0 = Some(HashSet::new());
    }

    pub fn covers(&self, prompt: &Prompt) -> bool {
        let Some((settled, request)) = self.0.as_ref().zip(prompt.request.as_ref()) else { return false };
        let has_a_past = prompt.expected.is_some() || request.history().iter().any(|m| m.role == Role::Assistant);
        has_a_past && !settled.contains(&request.history()[0].meaning)
    }

    pub fn settle(&mut self, prompt: &Prompt) {
        if let Some((settled, request)) = self.0.as_mut().zip(prompt.request.as_ref()) {
            settled.insert(request.history()[0].meaning);
        }
        self.0.take_if(|settled| settled.len() >= ENOUGH);
    }
}
