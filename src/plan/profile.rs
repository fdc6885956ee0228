//! What kind of engine the planner faces.

use serde::{Deserialize, Serialize};

use super::Reuse;
use super::checkpoints::MICRO_BATCH;
use crate::digest::Digest;

/// llama-server's default `--cache-ram`.
pub const USUAL_RAM_CACHE: u64 = 8 << 30;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EngineProfile {
    /// Names the model, its template and the engine's build. A snapshot is valid only under the same name,
    pub model: Digest,
    /// and the same layout of the cache: its types, flash attention, shared or separate slots, and adapters.
    pub layout: Digest,
    pub slots: usize,
    /// The most tokens that one slot can hold.
    pub context: usize,
    pub reuse: Reuse,
    pub window: Option<Window>,
    pub build: Build,
    /// The engine takes a slot for its content only if that covers more than this share of the prompt.
    pub similar: f64,
    /// Starting a task moves every other idle slot to the RAM cache.
    pub sweeps: bool,
    /// The most tokens that all slots together can hold, if they share their memory.
    pub pool: Option<usize>,
    pub ram_bytes: u64,
    /// The model's, from which its sizes are guessed where no file can be measured.
    pub parameters: f64,
    /// `None` if slots cannot be saved, or if restoring one gains nothing.
    pub files: Option<Files>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Window {
    pub tokens: usize,
    /// A file or a RAM entry has only the last window of the layers that slide.
    pub is_trimmed: bool,
}

/// Where builds of llama-server differ, whatever the model.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Build {
    /// A task that names its slot goes to the RAM cache as any other does, unless the slot is empty.
    pub pins_swap: bool,
    /// A task that is refused for an invalid token has by then been to the RAM cache.
    pub refusals_swap: bool,
    /// Checkpoints come at user messages and however close together, and never periodically. A full list is thinned.
    pub thins_checkpoints: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Files {
    /// The recurrent state or the window, which is also the size of a checkpoint.
    pub fixed_bytes: u64,
    pub bytes_per_token: u64,
    pub checkpoints: AfterRestore,
}

/// Which checkpoints a slot has after a restore.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum AfterRestore {
    None,
    /// Those of the previous occupant. The engine trusts them, so any that do not fit the file give wrong answers.
    Stale,
    FromFile,
}

impl Files {
    pub const TYPICAL_PARAMETERS: f64 = 27e9;
    /// The sizes of a hybrid model with that many.
    pub const TYPICAL: Self =
        Self { fixed_bytes: 150 << 20, bytes_per_token: 64 << 10, checkpoints: AfterRestore::None };
}

impl EngineProfile {
    /// The kind of model, as people call it.
    pub fn kind(&self) -> &'static str {
        self.window.map_or(self.reuse, |_| Reuse::Window).name()
    }

    /// The engine takes a trimmed state for a whole one, and answers a fork in its last window from cells that are
    /// not there.
    pub fn leaves_holes(&self) -> bool {
        self.reuse == Reuse::Anywhere && self.window.is_some_and(|window| window.is_trimmed)
    }

    /// The shortest common prefix from which a state of `len` tokens can go on without a checkpoint, once it has been
    /// to a file or to the RAM cache.
    pub(super) fn floor_once_stored(&self, len: usize, in_file: bool) -> usize {
        match self.window.filter(|window| window.is_trimmed) {
            Some(_) if self.leaves_holes() => len.saturating_sub(1),
            // The driver gives a file the one cell that the engine finds lacking.
            Some(_) if !in_file => len + 1,
            _ => 0,
        }
    }

    /// The window and the cells that all slots share for it, where a stored state may need every one of those.
    pub(super) fn shared_ring(&self) -> Option<(usize, usize)> {
        let window = self.window.filter(|window| self.reuse == Reuse::Window && !window.is_trimmed);
        window.filter(|_| self.pool.is_some()).map(|window| (window.tokens, window.tokens * self.slots + MICRO_BATCH))
    }

    /// A state within the window cannot go on without a checkpoint, and a file may have none.
    pub(super) fn shortest_snapshot(&self) -> usize {
        self.window.filter(|_| self.reuse == Reuse::Window).map_or(0, |window| window.tokens + 4)
    }

    pub fn bytes(&self, tokens: usize, checkpoints: usize) -> u64 {
        let by = |sizes: Files| sizes.fixed_bytes * (1 + checkpoints as u64) + sizes.bytes_per_token * tokens as u64;
        // A cache grows with a model's depth and width, and its weights with the depth and the square of the width.
        let guess = || by(Files::TYPICAL) as f64 * (self.parameters / Files::TYPICAL_PARAMETERS).sqrt();
        self.files.map_or_else(|| guess() as u64, by)
    }

    pub(super) fn file_bytes(&self, tokens: usize, checkpoints: usize) -> u64 {
        self.bytes(tokens, if self.after_restore() == AfterRestore::FromFile { checkpoints } else { 0 })
    }

    /// The RAM cache has lost what it was believed to hold. Even with no limit in bytes, it has one in tokens.
    pub(super) fn shrink_ram(&mut self) {
        self.ram_bytes = if self.ram_bytes == u64::MAX { USUAL_RAM_CACHE } else { self.ram_bytes / 2 };
    }

    pub(super) fn after_restore(&self) -> AfterRestore {
        self.files.map_or(AfterRestore::None, |files| files.checkpoints)
    }
}

impl Default for EngineProfile {
    /// Assumes nothing that could do harm.
    fn default() -> Self {
        Self {
            model: Digest::default(),
            layout: Digest::default(),
            slots: 1,
            context: usize::MAX,
            reuse: Reuse::Checkpoints,
            window: None,
            build: Build::default(),
            similar: 0.1,
            sweeps: false,
            pool: None,
            ram_bytes: 0,
            parameters: Files::TYPICAL_PARAMETERS,
            files: None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_miss_ends_the_belief_in_a_ram_cache_with_no_limit() {
        let mut profile = EngineProfile { ram_bytes: u64::MAX, ..EngineProfile::default() };
        let after_misses = [(); 2].map(|()| {
            profile.shrink_ram();
            profile.ram_bytes
        });
        assert_eq!(after_misses, [8 << 30, 4 << 30]);
    }
}
