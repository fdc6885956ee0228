//! The content of a slot or of an entry in the engine's RAM cache, and how much of a prompt it can serve.

use std::sync::Arc;

use super::{EngineProfile, Mark, Prompt, Reuse, Token, shared};

/// llama-server makes a checkpoint this many tokens before the end of a prompt,
pub const LAST_CHECKPOINT: usize = 4;
/// another one micro-batch earlier,
const MICRO_BATCH: usize = 512;
/// one about this often in a long read,
pub const CHECKPOINT_PERIOD: usize = 8192;
/// and none this close to the one before.
const CHECKPOINT_GAP: usize = 64;
pub const MOST_CHECKPOINTS: usize = 32;

#[derive(Clone)]
pub struct Holding {
    pub prompt: Arc<Prompt>,
    /// How many of the prompt's tokens are here.
    pub held: usize,
    /// Tokens after those that are not known one by one: a reply, a decoy, or somebody else's prompt.
    pub unseen: usize,
    /// In rising order.
    pub checkpoints: Vec<usize>,
    /// The task was broken off, so any prefix of the above may be here.
    pub unsure: bool,
    /// Saving it in a quiet moment has been considered.
    pub settled: bool,
    /// Its conversation has been forgotten, and the engine still has it.
    pub is_forgotten: bool,
}

impl Holding {
    pub fn new(prompt: Arc<Prompt>, held: usize, unseen: usize) -> Self {
        Self { prompt, held, unseen, checkpoints: Vec::new(), unsure: false, settled: false, is_forgotten: false }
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

    /// How many tokens of `wanted` the engine can take from here.
    pub fn serves(&self, wanted: &[Token], profile: &EngineProfile) -> usize {
        profile.reuse.usable(shared(self.tokens(), wanted), self.len(), &self.checkpoints)
    }

    /// Notes the checkpoints of a task that went on from `cached` to a prompt's end at `total`.
    pub fn note_read(&mut self, cached: usize, total: usize, profile: &EngineProfile) {
        if profile.reuse == Reuse::Anywhere {
            return;
        }
        self.checkpoints.retain(|at| *at <= cached);
        let last = total.saturating_sub(LAST_CHECKPOINT);
        let before_last = last.saturating_sub(MICRO_BATCH).max(cached);
        let periodic = (cached + CHECKPOINT_PERIOD..before_last).step_by(CHECKPOINT_PERIOD);
        for at in periodic.chain([before_last, last]).filter(|at| *at >= cached) {
            if at > self.checkpoints.last().unwrap_or(&0) + CHECKPOINT_GAP {
                self.checkpoints.push(at);
            }
        }
        self.checkpoints.drain(..self.checkpoints.len().saturating_sub(MOST_CHECKPOINTS));
    }
}
