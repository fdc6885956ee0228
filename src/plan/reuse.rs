//! How much of a cached sequence a model can go on from.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reuse {
    /// The cache can be cut back to any token: full attention, or a sliding window with `--swa-full`.
    Anywhere,
    /// A hybrid model goes on from the cache's end, or goes back to a checkpoint.
    Checkpoints,
    /// So does a model with a sliding window. It can also step back a little by itself, which is not counted on.
    Window,
}

impl Reuse {
    /// How many tokens need not be read, of a prompt that has its first `common` in common with a cache of `held`.
    /// The checkpoints are in rising order.
    pub fn usable(self, common: usize, held: usize, checkpoints: &[usize]) -> usize {
        match self {
            Self::Checkpoints | Self::Window if common != held => self.by_checkpoint(common, checkpoints),
            _ => common,
        }
    }

    pub fn by_checkpoint(self, common: usize, checkpoints: &[usize]) -> usize {
        last_checkpoint(checkpoints, common.saturating_sub(usize::from(self == Self::Window)))
    }

    pub fn needs_checkpoints(self) -> bool {
        self != Self::Anywhere
    }

    /// The kind of model, as people call it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Anywhere => "full attention",
            Self::Checkpoints => "hybrid",
            Self::Window => "sliding window",
        }
    }
}

pub fn last_checkpoint(checkpoints: &[usize], limit: usize) -> usize {
    checkpoints.iter().copied().rfind(|at| *at <= limit).unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn full_attention_uses_every_common_token() {
        assert_eq!([0, 99, 500].map(|common| Reuse::Anywhere.usable(common, 500, &[])), [0, 99, 500]);
    }

    #[test]
    fn a_hybrid_model_uses_the_whole_cache_or_goes_back_to_a_checkpoint() {
        let usable = |common| Reuse::Checkpoints.usable(common, 500, &[100, 400]);
        assert_eq!([99, 100, 399, 499, 500].map(usable), [0, 100, 100, 400, 500]);
    }
}
