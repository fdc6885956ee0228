//! Experiments that tell a sliding window from a recurrent state and from full attention, and find its size. Over a
//! short prompt it passes for the one, or with `--swa-full` for the other.

use super::{Probe, SHORT, filler, forked};
use crate::engine::link::EngineError;
use crate::plan::{Build, Reading, Reuse, Token, Window};

/// A window's size is found to this many tokens.
const STEP: usize = 128;
/// Prompts that are longer than the usual windows, and than the widest.
const USUAL: usize = 1024 + 3 * STEP;
const WIDEST: usize = 4096 + 3 * STEP;

impl Probe<'_> {
    pub(super) async fn window(&mut self, build: Build, by_file: Option<Reuse>) -> Result<Option<Window>, EngineError> {
        if self.ground.rewinds {
            return if by_file == Some(Reuse::Anywhere) { Ok(None) } else { self.trimmed_window(build, by_file).await };
        }
        let by_size = self.sizes().await?.map(|(fixed, per_token)| fixed < SHORT as u64 * per_token);
        let longest = match by_size.or(by_file.map(|reuse| reuse != Reuse::Checkpoints)) {
            Some(false) => return Ok(None),
            Some(true) => WIDEST,
            None => USUAL,
        };
        let Some(tokens) = self.live_window(longest).await? else { return Ok(None) };
        let line = filler(tokens + STEP + 1);
        let back = self.stored_and_extended(&line, build).await?;
        Ok(Some(Window { tokens, is_trimmed: back.is_some_and(|back| back.cached + 1 < line.len()) }))
    }

    /// A slot steps back without a checkpoint only to a place that is past its first window.
    async fn live_window(&mut self, longest: usize) -> Result<Option<usize>, EngineError> {
        let line = filler(longest + STEP);
        for window in (STEP..longest.min(self.room()) - STEP).step_by(STEP) {
            // Older builds can also step back from a later checkpoint. The first read leaves one so close before that
            // they make no other.
            self.cached(&line[..window - SHORT]).await?;
            self.cached(&line[..window + SHORT]).await?;
            if self.steps_back(&line, window + 1).await? {
                return Ok(Some(window));
            }
        }
        Ok(None)
    }

    /// A stored state that has only its last window steps back no further than that.
    async fn trimmed_window(&mut self, build: Build, by_file: Option<Reuse>) -> Result<Option<Window>, EngineError> {
        for len in [USUAL, WIDEST].map(|len| len.min(self.room())) {
            let line = filler(len + 1);
            let Some(back) = self.stored_and_extended(&line, build).await? else { return Ok(None) };
            if back.cached < len {
                self.is_unsure = true;
                return Ok(by_file
                    .filter(|reuse| *reuse == Reuse::Window)
                    .map(|_| Window { tokens: len, is_trimmed: true }));
            }
            for tokens in (STEP..len - STEP).step_by(STEP) {
                if !self.steps_back(&line, len - tokens).await? {
                    return Ok(Some(Window { tokens, is_trimmed: true }));
                }
            }
        }
        Ok(None)
    }

    async fn steps_back(&mut self, line: &[Token], to: usize) -> Result<bool, EngineError> {
        Ok(self.cached(&forked(line, to)).await? == to)
    }

    /// Reads the last token of `line` after the rest has been to a file or to the RAM cache. `None` with neither.
    async fn stored_and_extended(&mut self, line: &[Token], build: Build) -> Result<Option<Reading>, EngineError> {
        let (slot, start) = (self.ground.spare, &line[..line.len() - 1]);
        if self.ground.file.is_some() {
            self.save(start).await?;
            return self.restored(true, line).await.map(Some);
        } else if !self.ground.has_ram_cache {
            return Ok(None);
        }
        self.afresh(start).await?;
        for _ in 0..self.ground.slots {
            let taken = self.prefill(build.pins_swap.then_some(slot), &filler(2), true).await?.slot;
            if taken == slot || self.ground.sweeps {
                break;
            }
        }
        let back = self.prefill(None, line, false).await?;
        self.ground.spare = back.slot;
        Ok(Some(back))
    }

    fn room(&self) -> usize {
        self.ground.context.saturating_sub(STEP).max(STEP)
    }
}
