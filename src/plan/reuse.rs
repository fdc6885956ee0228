//! How much of a cached sequence a model can go on from.

use serde::{Deserialize, Serialize};

/// Stored as a boolean, which is true for [`Self::Anywhere`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "bool", into = "bool")]
pub enum Reuse {
    /// Full attention: the cache can be cut back to any token.
    Anywhere,
    /// A hybrid model goes on from the cache's end, or goes back to a checkpoint.
    Checkpoints,
}

impl Reuse {
    /// How many tokens need not be read, of a prompt that has its first `common` in common with a cache of `held`.
    /// The checkpoints are in rising order.
    pub fn usable(self, common: usize, held: usize, checkpoints: &[usize]) -> usize {
        match self {
            Self::Checkpoints if common != held => last_checkpoint(checkpoints, common),
            Self::Checkpoints | Self::Anywhere => common,
        }
    }

    /// From how much was cached of a prompt that parted from a short one, which had no checkpoint.
    pub fn shown_by_fork(cached: usize) -> Self {
        if cached > 0 { Self::Anywhere } else { Self::Checkpoints }
    }

    /// The kind of model, as people call it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Anywhere => "full attention",
            Self::Checkpoints => "hybrid",
        }
    }
}

impl From<bool> for Reuse {
    fn from(rewinds: bool) -> Self {
        if rewinds { Self::Anywhere } else { Self::Checkpoints }
    }
}

impl From<Reuse> for bool {
    fn from(reuse: Reuse) -> Self {
        reuse == Reuse::Anywhere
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
