//! Finds the profile of a new engine process. The longer experiments are run once, and their results are stored.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::api::{Api, Props};
use super::probe::{NoFiles, Probe, Saving, Traits};
use super::{Llama, folder, model_file};
use crate::digest::Digest;
use crate::engine::link::EngineError;
use crate::plan::{EngineProfile, Files, USUAL_RAM_CACHE};
use crate::telemetry;
use crate::turn::Purpose;

#[derive(Clone, Serialize, Deserialize)]
pub struct Probed {
    pub profile: EngineProfile,
    /// See [`Saving::widens`].
    pub widens: bool,
    pub advice: Option<String>,
    /// Not even the first experiment went as it does on llama-server, so nothing is done to its cache.
    #[serde(default)]
    pub is_foreign: bool,
}

impl Llama {
    pub(super) async fn probe(&self, api: &Api, props: &Props) -> Result<Probed, EngineError> {
        let meta = api.listing().await?["meta"].take();
        let facts = ["n_vocab", "n_embd", "n_params", "size"].map(|name| meta[name].to_string()).join(" ");
        let profile = EngineProfile {
            model: Digest::of_parts([&props.model_path, &props.build_info, &props.chat_template, &facts]),
            slots: props.total_slots.clamp(1, 1024),
            context: props.default_generation_settings.n_ctx,
            parameters: meta["n_params"].as_f64().unwrap_or(Files::TYPICAL_PARAMETERS),
            ..EngineProfile::default()
        };
        let mut probe = Probe::new(api, profile.slots, profile.context);
        let mut probed = Probed { profile, widens: false, advice: None, is_foreign: true };
        let found = self.experiment(&mut probe, props, &mut probed).await;
        self.with_source(|source| telemetry::tokens(source, Purpose::Warm, probe.read, 0));
        probed.advice = match found {
            Ok(lack) => lack.map(|lack| lack.to_string()),
            Err(error) if error.is_passing() || error == EngineError::Denied => return Err(error),
            Err(error) if probed.is_foreign => Some(format!("when probed, it {error}; keepwarm does not steer it")),
            Err(error) => Some(format!("when probed, it {error}; snapshots are off")),
        };
        Ok(probed)
    }

    /// Where the engine's snapshot files are, if they can be seen from here.
    pub(super) fn find_folder(&self) -> Option<PathBuf> {
        let settings = &self.common.settings;
        let names = ["probe", "0"].into_iter().filter(|_| settings.url.is_loopback());
        let found = || names.map(|name| self.file_name(name)).find_map(|name| folder::find(&name));
        settings.slot_dir.clone().map(|folder| folder.0).or_else(found)
    }

    async fn experiment(
        &self,
        probe: &mut Probe<'_>,
        props: &Props,
        Probed { profile, widens, is_foreign, .. }: &mut Probed,
    ) -> Result<Option<NoFiles>, EngineError> {
        probe.find_ground().await?;
        *is_foreign = false;
        let ground = probe.ground.clone();
        (profile.sweeps, profile.pool) = (ground.sweeps, ground.sweeps.then_some(profile.context));
        profile.ram_bytes = if ground.has_ram_cache { USUAL_RAM_CACHE } else { 0 };
        let saved = probe.first_save(&self.file_name("probe")).await?;
        let folder = saved.ok().and_then(|_| self.find_folder());
        if let Ok(bytes) = saved {
            profile.layout = probe.layout(bytes, folder.as_deref()).await?;
        }

        let conditions = (ground.rewinds, ground.has_ram_cache, saved.is_ok(), profile.context.min(1 << 13));
        let note = format!("traits {}", profile.model.then(Digest::of(format!("{conditions:?}"))));
        let traits = match self.notes.get::<Traits>(&note).await.pop() {
            Some(traits) => traits,
            None => {
                let by_file = model_file::reuse_if_local(&props.model_path, &self.common.settings.url).await;
                let traits = probe.traits(by_file).await?;
                if !probe.is_unsure {
                    self.notes.put(&note, traits);
                }
                traits
            }
        };
        (profile.build, profile.reuse, profile.window) = (traits.build, traits.reuse, traits.window);
        if let Err(lack) = saved {
            return Ok(Some(lack));
        }

        let note = format!("saving {}", profile.model.then(profile.layout));
        let saving = match self.notes.get::<Saving>(&note).await.pop() {
            Some(saving) => Ok(saving),
            None => probe.files(traits, folder.as_deref()).await?,
        };
        probe.tidy().await?;
        if let Ok(saving) = saving {
            self.notes.put(&note, saving);
            (profile.files, *widens) = (Some(saving.files), saving.widens);
        }
        Ok(saving.err())
    }
}

pub fn describe(profile: &EngineProfile) -> String {
    let window = profile.window.map(|window| format!(" of {} tokens", window.tokens)).unwrap_or_default();
    let slots = if profile.slots == 1 { "slot" } else { "slots" };
    let room = profile.pool.map_or(format!("of {}", profile.context), |pool| format!("sharing {pool}"));
    let files = if profile.files.is_some() { "on" } else { "off" };
    format!("{}{window}, {} {slots} {room} tokens, snapshots {files}", profile.kind(), profile.slots)
}
