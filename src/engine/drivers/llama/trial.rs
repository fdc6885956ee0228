//! The doctor's experiment on a llama-server. It keeps to one slot, and only to one whose content it cannot lose.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::api::Api;
use super::folder;
use super::probe::{NoFiles, Probe, Traits, filler, forked};
use crate::engine::link::EngineError;
use crate::plan::{Files, Reuse, SlotStatus};
use crate::wire::Counts;

pub const TOKENS: usize = 48;
/// The engine cannot delete a file, so every run uses the same two names.
const FILE: &str = "keepwarm-doctor.bin";
const ASIDE: &str = "keepwarm-doctor-aside.bin";

/// Where the experiment may run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Room {
    Unused(usize),
    /// As for any small request, the engine moves the slot's content to its RAM cache, checkpoints included.
    EnginesChoice,
    /// The content is saved and restored. That would lose a hybrid model's checkpoints, and with them its cache.
    Aside(usize),
}

pub struct Findings {
    /// Of [`TOKENS`] that the next prompt began with.
    pub reused: usize,
    pub traits: Traits,
    pub files: Result<Files, NoFiles>,
    /// Tokens that the engine computed.
    pub read: usize,
}

impl Room {
    /// Otherwise, why there is none.
    pub fn among(
        statuses: Option<&[SlotStatus]>,
        has_ram_cache: bool,
        may_put_aside: bool,
    ) -> Result<Self, &'static str> {
        let slots = statuses.ok_or("the engine does not show whether its slots are in use")?;
        let oldest = slots.iter().enumerate().min_by_key(|(_, status)| status.task);
        match oldest.filter(|_| slots.iter().all(|status| !status.busy)) {
            None => Err("the engine is busy"),
            Some((slot, status)) if status.task.is_none() => Ok(Self::Unused(slot)),
            Some(_) if has_ram_cache => Ok(Self::EnginesChoice),
            Some((slot, _)) if may_put_aside => Ok(Self::Aside(slot)),
            Some(_) => Err("every slot may hold a conversation that a test would destroy"),
        }
    }
}

/// `by_file` is what the model's file suggests, and `slot_dir` the configured folder.
pub async fn run(
    api: &Api,
    mut probe: Probe<'_>,
    room: Room,
    by_file: Option<Reuse>,
    slot_dir: Option<PathBuf>,
) -> Result<Findings, EngineError> {
    let Room::Aside(slot) = room else {
        let slot = if let Room::Unused(slot) = room { Some(slot) } else { None };
        return experiment(api, &mut probe, slot, by_file, slot_dir).await;
    };
    if api.slot_action(slot, "save", ASIDE).await?.bytes == 0 {
        return Err(EngineError::Status(reqwest::StatusCode::OK, NoFiles::Unwritable.to_string()));
    }
    let findings = experiment(api, &mut probe, Some(slot), by_file, slot_dir).await;
    for action in ["erase", "restore"] {
        api.slot_action(slot, action, ASIDE).await?;
    }
    folder::find(ASIDE).inspect(|folder| _ = std::fs::remove_file(folder.join(ASIDE)));
    findings
}

async fn experiment(
    api: &Api,
    probe: &mut Probe<'_>,
    slot: Option<usize>,
    by_file: Option<Reuse>,
    slot_dir: Option<PathBuf>,
) -> Result<Findings, EngineError> {
    let line = filler(TOKENS + 2);
    let slot = probe.begin(slot, &line[..TOKENS], true).await?.slot;
    // Without `cache_prompt`, as a client sends it: the engine's default is on trial too.
    let longer = json!({"prompt": line, "id_slot": slot, "n_predict": 0, "temperature": 0});
    let mut counts = Counts::default();
    counts.absorb(&api.call::<Value>("/completion", longer).await?);
    let reused = counts.cached.unwrap_or(0);
    probe.ground.spare = slot;
    probe.ground.rewinds = probe.prefill(Some(slot), &forked(&line, 2), false).await?.cached >= 2;
    let saved = probe.first_save(FILE).await?;
    let traits = probe.traits(by_file).await?;
    let files = match saved {
        Ok(_) => probe.files(traits, slot_dir.or_else(|| folder::find(FILE)).as_deref()).await?,
        Err(lack) => Err(lack),
    };
    probe.tidy().await?;
    let read = probe.read + line.len().saturating_sub(reused);
    Ok(Findings { reused, traits, files: files.map(|saving| saving.files), read })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slot_is_taken_only_if_what_it_holds_will_survive() {
        let idle = |task| SlotStatus { busy: false, task };
        let (used, with_unused) = ([idle(Some(9)), idle(Some(4))], [idle(Some(9)), idle(None)]);
        assert_eq!(Room::among(Some(&with_unused), true, true), Ok(Room::Unused(1)));
        assert_eq!(Room::among(Some(&used), true, true), Ok(Room::EnginesChoice));
        assert_eq!(Room::among(Some(&used), false, true), Ok(Room::Aside(1)));
        assert!(Room::among(Some(&used), false, false).is_err());
        assert!(Room::among(Some(&[SlotStatus { busy: true, task: Some(1) }, idle(None)]), true, true).is_err());
        assert!(Room::among(None, true, true).is_err());
    }
}
