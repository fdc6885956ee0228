//! What kind of engine the planner faces.

use serde::{Deserialize, Serialize};

use super::Reuse;
use crate::digest::Digest;

/// llama-server's default `--cache-ram`.
pub const USUAL_RAM_CACHE: u64 = 8 << 30;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EngineProfile {
    /// Names the model, its template and the engine's build. A snapshot is valid only under the same name.
    pub model: Digest,
    pub slots: usize,
    /// The most tokens that one slot can hold.
    pub context: usize,
    #[serde(rename = "rewinds")]
    pub reuse: Reuse,
    /// Starting a task moves every other idle slot to the RAM cache.
    pub sweeps: bool,
    /// All slots together can hold only `context` tokens.
    pub shared_pool: bool,
    pub ram_bytes: u64,
    /// `None` if slots cannot be saved, or if restoring one gains nothing.
    pub files: Option<Files>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Files {
    /// The recurrent state, which is also the size of a checkpoint.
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
    /// A 27B hybrid model's sizes, assumed where nothing can be measured.
    pub const TYPICAL: Self =
        Self { fixed_bytes: 150 << 20, bytes_per_token: 64 << 10, checkpoints: AfterRestore::None };
}

impl EngineProfile {
    pub fn bytes(&self, tokens: usize, checkpoints: usize) -> u64 {
        let sizes = self.files.unwrap_or(Files::TYPICAL);
        sizes.fixed_bytes * (1 + checkpoints as u64) + sizes.bytes_per_token * tokens as u64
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
            slots: 1,
            context: usize::MAX,
            reuse: Reuse::Checkpoints,
            sweeps: false,
            shared_pool: false,
            ram_bytes: 0,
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
