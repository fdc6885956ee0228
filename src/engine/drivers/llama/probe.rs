//! Finds out by small experiments how an engine's cache behaves. It reports none of this, and builds misreport their
//! own numbers.

use reqwest::StatusCode;
use tokio_util::sync::CancellationToken;

use super::api::Api;
use crate::engine::link::EngineError;
use crate::plan::{AfterRestore, FILLER, Files, Outcome, Prefill, Reading, Reuse, Token};

/// Further back than speculative decoding lets a hybrid model step.
const SHORT: usize = 24;
/// Long enough to be given a checkpoint.
const LONG: usize = 80;

pub struct Probe<'a> {
    api: &'a Api,
    /// Tokens that the engine has computed for the experiments.
    pub read: usize,
}

pub struct Layout {
    pub reuse: Reuse,
    pub has_ram_cache: bool,
    pub sweeps: bool,
    /// A slot that holds nothing of value.
    pub spare: usize,
}

/// Why snapshots are not used, each with what the user can do.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum NoFiles {
    #[error(
        "start llama-server with `--slot-save-path DIR`, and forks, switches and restarts will stop costing a re-read"
    )]
    NoFolder,
    #[error(
        "this build cannot save slots while a vision projector is loaded; with `--no-mmproj` or a newer build, forks, \
         switches and restarts will stop costing a re-read"
    )]
    Projector,
    #[error("llama-server cannot write to its `--slot-save-path`, so forks, switches and restarts cost a re-read")]
    Unwritable,
    #[error("this build re-reads a restored slot from the start; upgrade llama.cpp to gain from snapshots")]
    Useless,
}

impl<'a> Probe<'a> {
    pub fn new(api: &'a Api) -> Self {
        Self { api, read: 0 }
    }

    /// A slot is first reached unpinned, so whatever it held goes to the RAM cache as for any small request.
    pub async fn layout(&mut self, slots: usize) -> Result<Layout, EngineError> {
        let line = filler(SHORT + 2);
        self.prefill(None, &line[..SHORT], false).await?;
        // This keeps so little of the slot that the engine copies the slot to its RAM cache, if it has one.
        let reuse = Reuse::shown_by_fork(self.prefill(None, &forked(&line, 2), false).await?.cached);
        // And this is so unlike any slot that the engine looks for it there.
        let back = self.prefill(None, &line[..=SHORT], false).await?;
        let mut layout = Layout { reuse, has_ram_cache: back.cached >= SHORT, sweeps: false, spare: back.slot };
        if slots > 1 && self.prefill(None, &[FILLER.end], true).await?.slot != back.slot {
            layout.sweeps = self.prefill(Some(back.slot), &line, false).await?.cached == 0;
        }
        Ok(layout)
    }

    /// The engine checks that it can save at all before it checks the name, and this name is invalid.
    pub async fn can_save(&self) -> Result<Result<(), NoFiles>, EngineError> {
        match self.api.slot_action(0, "save", "").await {
            Err(EngineError::Status(StatusCode::BAD_REQUEST, _)) => Ok(Ok(())),
            Err(EngineError::Status(_, why)) if why.contains("multimodal") => Ok(Err(NoFiles::Projector)),
            Err(EngineError::Status(..)) | Ok(_) => Ok(Err(NoFiles::NoFolder)),
            Err(error) => Err(error),
        }
    }

    pub async fn files(&mut self, layout: &Layout, name: &str) -> Result<Result<Files, NoFiles>, EngineError> {
        let found = match self.try_files(layout, name).await {
            Err(EngineError::Status(_, why)) if why.contains("multimodal") => Err(NoFiles::Projector),
            Err(EngineError::Status(..)) => Err(NoFiles::Unwritable),
            found => found?,
        };
        // Leaves the file all but empty, and the slot with no checkpoint.
        for action in ["erase", "save"] {
            _ = self.api.slot_action(layout.spare, action, name).await;
        }
        self.prefill(Some(layout.spare), &[FILLER.start], true).await?;
        Ok(found)
    }

    async fn try_files(&mut self, layout: &Layout, name: &str) -> Result<Result<Files, NoFiles>, EngineError> {
        let (slot, line) = (layout.spare, filler(LONG + 1));
        // Two prompts too short for a checkpoint give the fixed size and the size of a token.
        let (one, three) = (self.save(slot, &line[..1], name).await?, self.save(slot, &line[..3], name).await?);
        if one == 0 || three <= one {
            return Ok(Err(NoFiles::Unwritable));
        }
        let bytes_per_token = (three - one) / 2;
        let mut files = Files {
            fixed_bytes: one.saturating_sub(bytes_per_token),
            bytes_per_token,
            checkpoints: AfterRestore::None,
        };

        self.save(slot, &line[..LONG], name).await?;
        let fork = forked(&line, LONG - 2);
        if layout.reuse == Reuse::Checkpoints && self.restored(slot, name, false, &fork).await? > 0 {
            let is_from_file = self.restored(slot, name, true, &fork).await? > 0;
            files.checkpoints = if is_from_file { AfterRestore::FromFile } else { AfterRestore::Stale };
        }
        Ok(if self.restored(slot, name, true, &line).await? == LONG { Ok(files) } else { Err(NoFiles::Useless) })
    }

    async fn save(&mut self, slot: usize, tokens: &[Token], name: &str) -> Result<u64, EngineError> {
        self.prefill(Some(slot), tokens, true).await?;
        Ok(self.api.slot_action(slot, "save", name).await?.bytes)
    }

    /// How much of `tokens` is cached after a restore.
    async fn restored(&mut self, slot: usize, name: &str, clear: bool, tokens: &[Token]) -> Result<usize, EngineError> {
        if clear {
            self.prefill(Some(slot), &[FILLER.start], true).await?;
        }
        self.api.slot_action(slot, "restore", name).await?;
        Ok(self.prefill(Some(slot), tokens, false).await?.cached)
    }

    pub async fn prefill(
        &mut self,
        slot: Option<usize>,
        tokens: &[Token],
        afresh: bool,
    ) -> Result<Reading, EngineError> {
        let prefill = Prefill { slot, tokens: tokens.to_vec(), afresh, ..Prefill::default() };
        let Outcome::Read(reading) = self.api.prefill(&prefill, &CancellationToken::new(), 0).await? else {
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
