//! Cached states that the engine would go on from although they are wrong for a task: one that was read under another
//! adapter, and one whose window has been trimmed. Where either can occur, only what the mirror knows is trusted.

use super::holding::Holding;
use super::mirror::{Landing, Mirror};
use super::{EngineProfile, Prompt, shared};
use crate::digest::Digest;

#[derive(Clone, Default)]
pub struct Trust {
    /// The RAM cache may have entries that the mirror does not.
    pub has_unlisted_entries: bool,
    /// The first two choices of adapters that this engine process has read under.
    adapters: Vec<Option<Digest>>,
}

impl Trust {
    pub fn note_adapter(&mut self, adapter: Option<Digest>) {
        if self.adapters.len() < 2 && !self.adapters.contains(&adapter) {
            self.adapters.push(adapter);
        }
    }

    pub fn has_other_adapter(&self, prompt: &Prompt) -> bool {
        self.adapters.iter().any(|adapter| *adapter != prompt.adapter)
    }
}

impl Mirror {
    /// Whether the engine may hold a state that is wrong for this prompt.
    pub fn needs_care(&self, prompt: &Prompt, profile: &EngineProfile) -> bool {
        profile.leaves_holes() || self.trust.has_other_adapter(prompt)
    }

    /// The RAM cache knows its entries only by their tokens, so one adapter's entry can stand in for another's.
    pub(super) fn distrusts_ram(&self, task: &Holding, profile: &EngineProfile) -> bool {
        profile.ram_bytes > 0
            && (self.trust.has_other_adapter(&task.prompt)
                || (profile.leaves_holes() && self.trust.has_unlisted_entries))
    }

    pub(super) fn would_mislead(&self, landing: &Landing, task: &Holding, profile: &EngineProfile) -> bool {
        (landing.swapped && self.distrusts_ram(task, profile))
            || landing.source.as_ref().is_some_and(|source| self.is_wrong_for(source, task, profile))
    }

    /// Whether an unpinned task that is expected on `slot` could come to harm on another.
    pub(super) fn may_stray(&self, slot: usize, task: &Holding, profile: &EngineProfile) -> bool {
        let others = self.slots.iter().enumerate().filter(|(other, _)| *other != slot);
        others.flat_map(|(_, other)| &other.holding).any(|other| self.is_wrong_for(other, task, profile))
    }

    /// For a prompt whose tokens are not known. Holes in the RAM cache are the engine's own, and are left to it.
    pub fn could_mislead(&self, prompt: &Prompt, profile: &EngineProfile) -> bool {
        let has_hole = |holding: &Holding| profile.leaves_holes() && holding.floor > 0;
        self.trust.has_other_adapter(prompt) || self.slots.iter().flat_map(|slot| &slot.holding).any(has_hole)
    }

    /// After a task whose slot will never be known.
    pub fn lose_track(&mut self, profile: &EngineProfile) {
        if profile.leaves_holes() || self.trust.adapters.iter().any(Option::is_some) {
            self.slots.iter_mut().for_each(|slot| slot.holding = Some(Holding::unknown()));
            self.trust.has_unlisted_entries = true;
        }
    }

    fn is_wrong_for(&self, source: &Holding, task: &Holding, profile: &EngineProfile) -> bool {
        if !self.needs_care(&task.prompt, profile) {
            return false;
        }
        let common = shared(source.tokens(), task.tokens());
        let is_hole = profile.leaves_holes() && common.min(task.len().saturating_sub(1)) < source.floor;
        source.tokens().is_empty() || (common > 0 && (is_hole || source.prompt.adapter != task.prompt.adapter))
    }
}
