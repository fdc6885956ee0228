//! Finds out by small experiments how an engine's cache behaves. It reports none of this, and builds misreport their
//! own numbers.

mod build;
mod files;
mod window;

use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

pub use self::files::{NoFiles, Saving};
use super::api::Api;
use crate::engine::link::EngineError;
use crate::plan::{Build, FILLER, Outcome, Prefill, Reading, Reuse, Token, Window};

/// Further back than speculative decoding lets a hybrid model step.
const SHORT: usize = 24;

pub struct Probe<'a> {
    api: &'a Api,
    /// Tokens that the engine has computed for the experiments.
    pub read: usize,
    pub ground: Ground,
    /// An experiment was inconclusive, perhaps because another client disturbed it.
    pub is_unsure: bool,
}

/// What the experiments have to work with.
#[derive(Clone, Default)]
pub struct Ground {
    pub slots: usize,
    pub context: usize,
    /// A slot that holds nothing of value.
    pub spare: usize,
    /// A short prompt was served up to where it parted from another, with no checkpoint.
    pub rewinds: bool,
    pub has_ram_cache: bool,
    pub sweeps: bool,
    /// The name under which a slot can be saved, if it can.
    pub file: Option<String>,
}

/// What takes longer to find out, and depends only on the model, the build and the [`Ground`].
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Traits {
    pub build: Build,
    pub reuse: Reuse,
    pub window: Option<Window>,
}

impl<'a> Probe<'a> {
    pub fn new(api: &'a Api, slots: usize, context: usize) -> Self {
        Self { api, read: 0, is_unsure: false, ground: Ground { slots, context, ..Ground::default() } }
    }

    /// A slot is first reached unpinned, so whatever it held goes to the RAM cache as for any small request.
    pub async fn find_ground(&mut self) -> Result<(), EngineError> {
        let line = filler(SHORT + 2);
        let first = self.begin(None, &line[..SHORT], false).await?;
        // This keeps so little of the slot that the engine copies the slot to its RAM cache, if it has one.
        let fork = self.prefill(None, &forked(&line, 2), false).await?;
        self.ground.rewinds = fork.cached >= 2;
        // And this is so unlike any slot that the engine looks for it there.
        let back = self.prefill(None, &line[..=SHORT], false).await?;
        (self.ground.has_ram_cache, self.ground.spare) = (back.cached > SHORT / 2, back.slot);
        if self.ground.slots > 1 && self.prefill(None, &[FILLER.end], true).await?.slot != back.slot {
            self.ground.sweeps = self.prefill(Some(back.slot), &line, false).await?.cached == 0;
        }
        // An engine that wants a closer match gave the fork another slot.
        if fork.slot != first.slot {
            let line = filler(SHORT);
            self.afresh(&line).await?;
            self.ground.rewinds = self.cached(&forked(&line, 2)).await? >= 2;
        }
        Ok(())
    }

    /// `by_file` is what the model's file suggests. It only spares experiments.
    pub async fn traits(&mut self, by_file: Option<Reuse>) -> Result<Traits, EngineError> {
        let build = self.build().await?;
        let window = self.window(build, by_file).await?;
        let reuse = match (self.ground.rewinds, window) {
            (true, _) => Reuse::Anywhere,
            (false, None) => Reuse::Checkpoints,
            (false, Some(_)) => Reuse::Window,
        };
        Ok(Traits { build, reuse, window })
    }

    /// Leaves the file all but empty, and the slot with no checkpoint.
    pub async fn tidy(&mut self) -> Result<(), EngineError> {
        if let Some(name) = &self.ground.file {
            for action in ["erase", "save"] {
                _ = self.api.slot_action(self.ground.spare, action, name).await;
            }
        }
        self.afresh(&[FILLER.start]).await.map(drop)
    }

    async fn afresh(&mut self, tokens: &[Token]) -> Result<Reading, EngineError> {
        self.prefill(Some(self.ground.spare), tokens, true).await
    }

    /// How many of `tokens` the spare slot serves.
    async fn cached(&mut self, tokens: &[Token]) -> Result<usize, EngineError> {
        Ok(self.prefill(Some(self.ground.spare), tokens, false).await?.cached)
    }

    /// Whether `warm`, which is a reading of `tokens`, predicted what a cold one does.
    async fn equals_cold(&mut self, warm: &Reading, tokens: &[Token]) -> Result<bool, EngineError> {
        let cold = self.prefill(Some(warm.slot), tokens, true).await?;
        Ok(cold.odds.agree_with(&warm.odds))
    }

    /// The first reading. Some forks of llama-server have its routes, but answer in another form and behave otherwise.
    pub async fn begin(&mut self, slot: Option<usize>, tokens: &[Token], afresh: bool) -> Result<Reading, EngineError> {
        Some(self.prefill(slot, tokens, afresh).await?)
            .filter(|it| !it.odds.0.is_empty())
            .ok_or(EngineError::Unverifiable)
    }

    pub async fn prefill(
        &mut self,
        slot: Option<usize>,
        tokens: &[Token],
        afresh: bool,
    ) -> Result<Reading, EngineError> {
        let prefill = Prefill { slot, tokens: tokens.to_vec(), afresh, wants_odds: true, ..Prefill::default() };
        let Outcome::Read(reading) = self.api.prefill(&prefill, None, &CancellationToken::new(), 0).await? else {
            return Err(EngineError::Garbled);
        };
        self.read += tokens.len().saturating_sub(reading.cached);
        Ok(reading)
    }
}

/// Random, so that no earlier experiment can have left the same tokens in the cache.
pub fn filler(count: usize) -> Vec<Token> {
    std::iter::repeat_with(|| fastrand::u32(FILLER)).take(count).collect()
}

/// The first `keep` tokens of `line`, and two that it cannot have.
pub fn forked(line: &[Token], keep: usize) -> Vec<Token> {
    [&line[..keep], &[FILLER.end; 2]].concat()
}
