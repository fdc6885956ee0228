//! Experiments on what differs between builds, whatever the model.

use super::{Probe, SHORT, filler, forked};
use crate::engine::link::EngineError;
use crate::plan::Build;

impl Probe<'_> {
    pub(super) async fn build(&mut self) -> Result<Build, EngineError> {
        let mut build = Build::default();
        if self.ground.has_ram_cache {
            (build.pins_swap, build.refusals_swap) = (self.pins_swap().await?, self.refusals_swap().await?);
        }
        if !self.ground.rewinds {
            // Older builds give so short a prompt no checkpoint.
            let line = filler(SHORT);
            self.afresh(&line).await?;
            build.thins_checkpoints = (1..SHORT - 2).contains(&self.cached(&forked(&line, SHORT - 2)).await?);
        }
        Ok(build)
    }

    async fn pins_swap(&mut self) -> Result<bool, EngineError> {
        let line = filler(SHORT + 1);
        self.afresh(&line[..SHORT]).await?;
        self.afresh(&filler(2)).await?;
        Ok(self.cached(&line).await? > SHORT / 2)
    }

    /// The fork keeps over half of the slot, so the engine overwrites the rest without a copy of its own.
    async fn refusals_swap(&mut self) -> Result<bool, EngineError> {
        let (line, kept) = (filler(SHORT + 1), SHORT / 2 + 1);
        self.afresh(&line[..SHORT]).await?;
        if !self.api.offer(None, &line[..SHORT / 3]).await? {
            return Ok(false);
        }
        self.cached(&forked(&line, kept)).await?;
        self.afresh(&filler(2)).await?;
        let back = self.prefill(None, &line, false).await?;
        self.ground.spare = back.slot;
        Ok(back.cached > kept && self.equals_cold(&back, &line).await?)
    }
}
