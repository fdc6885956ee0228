//! Experiments on saving a slot to a file, and on what a restore gives back.

use std::path::Path;

use reqwest::StatusCode;
use serde::{Deserialize, Serialize};

use super::super::state_file;
use super::{Probe, Traits, filler, forked};
use crate::digest::Digest;
use crate::engine::link::EngineError;
use crate::plan::{AfterRestore, FILLER, Files, Reading, Reuse, Token};

/// Long enough to be given a checkpoint, and shorter than any window.
const LONG: usize = 80;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Saving {
    pub files: Files,
    /// A file is of use only after [`state_file::widen`].
    pub widens: bool,
}

/// Why snapshots are not used, each with what the user can do.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum NoFiles {
    #[error("start llama-server with `--slot-save-path DIR`, and a restart will stop costing a re-read")]
    NoFolder,
    #[error(
        "this build cannot save slots while a vision projector is loaded; with `--no-mmproj` or a newer build, a \
         restart will stop costing a re-read"
    )]
    Projector,
    #[error("llama-server cannot write to its `--slot-save-path`, so a restart costs a re-read")]
    Unwritable,
    #[error("this build re-reads a restored slot from the start; upgrade llama.cpp to gain from snapshots")]
    Useless,
    #[error(
        "this build re-reads a restored sliding-window model unless keepwarm can mend the file; let it write to the \
         engine's `--slot-save-path` and name that as `slot_dir`, or start llama-server with `--swa-full`"
    )]
    Window,
}

impl Probe<'_> {
    /// The engine checks that it can save at all before it checks the name, and this name is invalid.
    pub async fn can_save(&self) -> Result<Result<(), NoFiles>, EngineError> {
        match self.api.slot_action(0, "save", "").await {
            Err(EngineError::Status(StatusCode::BAD_REQUEST, _)) => Ok(Ok(())),
            Err(EngineError::Status(_, why)) if why.contains("multimodal") => Ok(Err(NoFiles::Projector)),
            Err(EngineError::Status(..)) | Ok(_) => Ok(Err(NoFiles::NoFolder)),
            Err(error) => Err(error),
        }
    }

    /// Saves one token under `name`, which later experiments then use too. Gives the file's size.
    pub async fn first_save(&mut self, name: &str) -> Result<Result<u64, NoFiles>, EngineError> {
        if let Err(lack) = self.can_save().await? {
            return Ok(Err(lack));
        }
        self.ground.file = Some(name.into());
        let saved = match self.save(&[FILLER.start]).await {
            Err(EngineError::Status(_, why)) if why.contains("multimodal") => Err(NoFiles::Projector),
            Err(EngineError::Status(..)) | Ok(0) => Err(NoFiles::Unwritable),
            saved => Ok(saved?),
        };
        self.ground.file.take_if(|_| saved.is_err());
        Ok(saved)
    }

    /// Names the layout of the cache, from the file of [`Self::first_save`].
    pub async fn layout(&self, bytes: u64, folder: Option<&Path>) -> Result<Digest, EngineError> {
        let shape = folder.and_then(|folder| state_file::shape(&folder.join(self.name())));
        let adapters = self.api.adapters().await?;
        Ok(Digest::of(format!("{bytes} {shape:?} {} {adapters}", self.ground.rewinds)))
    }

    pub async fn files(
        &mut self,
        traits: Traits,
        folder: Option<&Path>,
    ) -> Result<Result<Saving, NoFiles>, EngineError> {
        match self.try_files(traits, folder).await {
            Err(EngineError::Status(..)) => Ok(Err(NoFiles::Unwritable)),
            found => found,
        }
    }

    async fn try_files(
        &mut self,
        traits: Traits,
        folder: Option<&Path>,
    ) -> Result<Result<Saving, NoFiles>, EngineError> {
        let Some((fixed_bytes, bytes_per_token)) = self.sizes().await? else { return Ok(Err(NoFiles::Unwritable)) };
        let mut files = Files { fixed_bytes, bytes_per_token, checkpoints: AfterRestore::None };
        let window = traits.window.filter(|_| traits.reuse == Reuse::Window);
        let line = filler(window.map_or(0, |window| window.tokens) + 2 * LONG + 1);

        self.save(&line[..LONG]).await?;
        let fork = forked(&line, LONG - 2);
        if traits.reuse.needs_checkpoints() && self.restored(false, &fork).await?.cached > 0 {
            let is_from_file = self.restored(true, &fork).await?.cached > 0;
            files.checkpoints = if is_from_file { AfterRestore::FromFile } else { AfterRestore::Stale };
        }
        let Some(window) = window else {
            let is_of_use = self.restored(true, &line[..=LONG]).await?.cached == LONG;
            return Ok(if is_of_use { Ok(Saving { files, widens: false }) } else { Err(NoFiles::Useless) });
        };

        // Past the window, a file may grow only by the layers that see everything.
        let len = line.len() - 1;
        let shorter = self.save(&line[..len - LONG]).await?;
        self.cached(&line[..len]).await?;
        let longer = self.api.slot_action(self.ground.spare, "save", self.name()).await?.bytes;
        files.bytes_per_token = longer.saturating_sub(shorter) / LONG as u64;
        files.fixed_bytes = longer.saturating_sub(files.bytes_per_token * len as u64);
        let widens = window.is_trimmed;
        if widens && folder.and_then(|folder| state_file::widen(&folder.join(self.name()))).is_none() {
            return Ok(Err(NoFiles::Window));
        }
        let back = self.restored(true, &line).await?;
        let is_sound = back.cached == len && self.equals_cold(&back, &line).await?;
        Ok(if is_sound { Ok(Saving { files, widens }) } else { Err(NoFiles::Useless) })
    }

    /// A file's fixed size and the size of a token, from two prompts that are too short for a checkpoint.
    pub(super) async fn sizes(&mut self) -> Result<Option<(u64, u64)>, EngineError> {
        if self.ground.file.is_none() {
            return Ok(None);
        }
        let (one, three) = (self.save(&filler(1)).await?, self.save(&filler(3)).await?);
        let per_token = three.saturating_sub(one) / 2;
        Ok((one > 0 && per_token > 0).then(|| (one.saturating_sub(per_token), per_token)))
    }

    pub(super) async fn save(&mut self, tokens: &[Token]) -> Result<u64, EngineError> {
        self.afresh(tokens).await?;
        Ok(self.api.slot_action(self.ground.spare, "save", self.name()).await?.bytes)
    }

    /// Reads `tokens` after a restore. With `clear`, the slot first loses its checkpoints.
    pub(super) async fn restored(&mut self, clear: bool, tokens: &[Token]) -> Result<Reading, EngineError> {
        let slot = self.ground.spare;
        // Erased first, or some builds would put the slot in the RAM cache, where a later step could find it.
        self.api.slot_action(slot, "erase", self.name()).await?;
        if clear {
            self.afresh(&[FILLER.start]).await?;
            self.api.slot_action(slot, "erase", self.name()).await?;
        }
        self.api.slot_action(slot, "restore", self.name()).await?;
        self.prefill(Some(slot), tokens, false).await
    }

    fn name(&self) -> &str {
        self.ground.file.as_deref().unwrap_or_default()
    }
}
