//! The content of a slot or of an entry in the engine's RAM cache, and how much of a prompt it can serve.

use std::sync::Arc;

use super::{EngineProfile, Mark, Prompt, Token, checkpoints, shared};
use crate::clock::Seconds;
use crate::wire::Role;

#[derive(Clone)]
pub struct Holding {
    pub prompt: Arc<Prompt>,
    /// How many of the prompt's tokens are here.
    pub held: usize,
    /// Tokens after those that are not known one by one: a reply, a decoy, or somebody else's prompt.
    pub unseen: usize,
    /// In rising order.
    pub checkpoints: Vec<usize>,
    /// A prompt with less than this in common cannot go on from here without a checkpoint.
    pub floor: usize,
    /// The task was broken off, so any prefix of the above may be here.
    pub unsure: bool,
    /// When saving it in a quiet moment was last considered.
    pub considered: Seconds,
    /// Its conversation has been forgotten, and the engine still has it.
    pub is_forgotten: bool,
}

impl Holding {
    pub fn new(prompt: Arc<Prompt>, held: usize, unseen: usize) -> Self {
        Self {
            prompt,
            held,
            unseen,
            checkpoints: Vec::new(),
            floor: 0,
            unsure: false,
            considered: 0.0,
            is_forgotten: false,
        }
    }

    pub fn unknown() -> Self {
        Self::new(Prompt::unknown(), 0, 1)
    }

    pub fn tokens(&self) -> &[Token] {
        let all = self.prompt.tokens();
        &all[..self.held.min(all.len())]
    }

    /// The tokens that its conversation's next request is expected to share.
    pub fn worth_keeping(&self) -> &[Token] {
        let tokens = self.tokens();
        &tokens[..self.prompt.mark(Mark::Resume).map_or(tokens.len(), |resume| resume.min(tokens.len()))]
    }

    pub fn len(&self) -> usize {
        self.held + self.unseen
    }

    pub fn bytes(&self, profile: &EngineProfile) -> u64 {
        profile.bytes(self.len(), self.checkpoints.len())
    }

    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.prompt, &other.prompt) && self.held == other.held
    }

    /// Whether all of it is known to stand at the start of `tokens`.
    pub fn is_prefix_of(&self, tokens: &[Token]) -> bool {
        shared(self.tokens(), tokens) == self.len()
    }

    /// How many tokens of `wanted` the base model can take from here.
    pub fn serves(&self, wanted: &[Token], profile: &EngineProfile) -> usize {
        if self.prompt.adapter.is_some() { 0 } else { self.usable(wanted, profile) }
    }

    /// The same, under the adapter that it was read with.
    pub fn usable(&self, wanted: &[Token], profile: &EngineProfile) -> usize {
        match shared(self.tokens(), wanted) {
            common if common < self.floor => profile.reuse.by_checkpoint(common, &self.checkpoints),
            common => profile.reuse.usable(common, self.len(), &self.checkpoints),
        }
    }

    /// Notes the checkpoints of a task that went on from `cached` to a prompt's end at `total`.
    pub fn note_read(&mut self, cached: usize, total: usize, profile: &EngineProfile) {
        let request = self.prompt.request.as_ref().filter(|_| self.prompt.expected.is_none() && cached > 0);
        let opens_turn = total >= self.prompt.tokens().len()
            && request.and_then(|request| request.messages().last()).is_some_and(|last| last.role == Role::User);
        if profile.reuse.needs_checkpoints() {
            checkpoints::note_read(&mut self.checkpoints, cached, total, opens_turn, profile.build);
        }
    }
}
