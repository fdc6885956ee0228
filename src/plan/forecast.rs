//! How much of a prompt the engine could be spared, for choosing between two prompts.

use std::sync::Arc;

use super::{Planner, Prompt, Token};

impl Planner {
    /// [`Self::spared`] counts only those whose tokens have been measured.
    pub fn resident(&self) -> Vec<Arc<Prompt>> {
        self.mirror.holdings().map(|holding| holding.prompt.clone()).collect()
    }

    /// The most of `wanted` that a slot, the RAM cache or a snapshot serves.
    pub fn spared(&self, wanted: &[Token]) -> usize {
        let held = self.mirror.holdings().filter(|holding| !holding.unsure);
        held.map(|holding| holding.serves(wanted, &self.profile))
            .fold(self.snapshot_files.serves(wanted, &self.profile), usize::max)
    }
}
