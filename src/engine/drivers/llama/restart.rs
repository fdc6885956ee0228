//! Notices that the engine has restarted, slept or changed its model, and probes it again.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Llama;
use super::api::{Api, Props, plain_marker};
use super::folder;
use super::probe::{NoFiles, Probe};
use crate::clock::{self, Seconds};
use crate::digest::Digest;
use crate::engine::link::EngineError;
use crate::plan::{EngineProfile, Files, USUAL_RAM_CACHE};
use crate::telemetry;
use crate::turn::Purpose;

/// No engine stops, starts and loads a model within this time of having answered.
const TOO_SOON_TO_RESTART: Seconds = 0.05;

#[derive(Default)]
pub struct KnownProcess {
    /// The process that the planner's beliefs are about.
    process: Option<Digest>,
    /// Whether `process` alone would reveal a restart.
    is_unique: bool,
    pub heard: Seconds,
    /// It has been met, and its model is loaded or about to be.
    pub is_awake: bool,
    /// Where its snapshot files are, if they can be seen from here.
    pub folder: Option<PathBuf>,
    pub media_marker: String,
    pub model: String,
    /// Changes whenever the engine loses its whole cache.
    pub epoch: Digest,
    advice: Option<String>,
}

/// Spares a running engine a second probe when keepwarm restarts.
#[derive(Serialize, Deserialize)]
struct Remembered {
    process: Digest,
    profile: EngineProfile,
    advice: Option<String>,
}

impl KnownProcess {
    pub fn lose_contact(&mut self) {
        self.heard = 0.0;
        self.process = self.process.filter(|_| self.is_unique);
    }
}

impl Llama {
    pub(super) async fn wake(&self, api: &Api) -> Result<(), EngineError> {
        if self.is_awake() {
            return Ok(());
        }
        let _gate = self.gate.lock().await;
        self.notice_restart(api).await
    }

    /// Call with the gate held.
    pub(super) async fn notice_restart(&self, api: &Api) -> Result<(), EngineError> {
        if (0.0..TOO_SOON_TO_RESTART).contains(&(clock::now() - self.known.lock().heard)) {
            return Ok(());
        }
        let props = api.props().await?;
        let is_up = props.as_ref().is_some_and(|props| !props.is_sleeping);
        let fell_asleep = !is_up && std::mem::take(&mut self.known.lock().is_awake);
        if fell_asleep {
            let profile = self.profile();
            self.planner.lock().meet(profile, None, false);
            self.begin_epoch(if props.is_some() { "went to sleep" } else { "unloaded a model" });
        }
        let Some(props) = props.filter(|_| is_up || api.may_wake) else { return Ok(()) };
        let shape = format!("{} {}", props.total_slots, props.default_generation_settings.n_ctx);
        let process = Digest::of_parts([&props.media_marker, &props.model_path, &props.build_info, &shape]);
        if self.known.lock().process != Some(process) {
            self.meet(api, &props, process).await?;
        }
        let mut known = self.known.lock();
        (known.is_awake, known.heard) = (true, clock::now());
        Ok(())
    }

    async fn meet(&self, api: &Api, props: &Props, process: Digest) -> Result<(), EngineError> {
        let is_unique = props.media_marker != plain_marker();
        let file_name = props.model_path.rsplit(['/', '\\']).next().unwrap_or_default();
        self.known.lock().model = if props.model_alias.is_empty() { file_name } else { &props.model_alias }.into();
        let was_used = api.slots().await?.is_none_or(|statuses| statuses.iter().any(|status| status.task.is_some()));
        let remembered = self.notes.get::<Remembered>("engine").await.pop();
        let (mut profile, advice) = match remembered.filter(|known| is_unique && known.process == process) {
            Some(known) => (known.profile, known.advice),
            None => self.probe(api, props).await?,
        };
        self.notes.put("engine", Remembered { process, profile: profile.clone(), advice: advice.clone() });
        let settings = &self.common.settings;
        profile.context = settings.context.map_or(profile.context, usize::from);
        profile.shared_pool = settings.shared_pool.unwrap_or(profile.shared_pool);
        profile.ram_bytes =
            settings.ram_cache.filter(|_| profile.ram_bytes > 0).map_or(profile.ram_bytes, |size| size.0);

        let statuses = api.slots().await?;
        let is_local = profile.files.is_some() && settings.url.is_loopback();
        let found =
            || is_local.then(|| ["probe", "0"].iter().find_map(|name| folder::find(&self.file_name(name)))).flatten();
        let folder = settings.slot_dir.clone().map(|folder| folder.0).or_else(found);
        self.begin_epoch("restarted");
        self.habits.lock().clear();
        let mut known = self.known.lock();
        tracing::info!("backend {}: llama.cpp serving {}: {}", self.common.name, known.model, describe(&profile));
        if let Some(advice) = advice.as_ref().filter(|_| advice != known.advice) {
            tracing::warn!("backend {}: {advice}", self.common.name);
        }
        (known.process, known.is_unique, known.advice) = (Some(process), is_unique, advice);
        (known.media_marker, known.folder) = (props.media_marker.clone(), folder);
        drop(known);
        self.planner.lock().meet(profile, statuses.as_deref(), was_used);
        Ok(())
    }

    async fn probe(&self, api: &Api, props: &Props) -> Result<(EngineProfile, Option<String>), EngineError> {
        let facts = api.model_facts().await?;
        let mut profile = EngineProfile {
            model: Digest::of_parts([&props.model_path, &props.build_info, &props.chat_template, &facts]),
            slots: props.total_slots.clamp(1, 1024),
            context: props.default_generation_settings.n_ctx,
            ..EngineProfile::default()
        };
        let mut probe = Probe::new(api);
        let found = self.experiment(&mut probe, &mut profile).await;
        self.with_source(|source| telemetry::tokens(source, Purpose::Warm, probe.read, 0));
        match found {
            Ok(lack) => Ok((profile, lack.map(|lack| lack.to_string()))),
            Err(error) if error.is_outage() || error == EngineError::Denied => Err(error),
            Err(error) => Ok((profile, Some(format!("when probed, it {error}; snapshots are off")))),
        }
    }

    async fn experiment(
        &self,
        probe: &mut Probe<'_>,
        profile: &mut EngineProfile,
    ) -> Result<Option<NoFiles>, EngineError> {
        let layout = probe.layout(profile.slots).await?;
        (profile.reuse, profile.sweeps, profile.shared_pool) = (layout.reuse, layout.sweeps, layout.sweeps);
        profile.ram_bytes = if layout.has_ram_cache { USUAL_RAM_CACHE } else { 0 };
        if let Err(lack) = probe.can_save().await? {
            return Ok(Some(lack));
        }
        // This part writes files, and depends only on the model and the build, so it is done once for each.
        let note = format!("files {}", profile.model);
        let files = match self.notes.get::<Files>(&note).await.pop() {
            Some(files) => Ok(files),
            None => probe.files(&layout, &self.file_name("probe")).await?,
        };
        profile.files = files.ok().inspect(|files| self.notes.put(&note, *files));
        Ok(files.err())
    }

    fn begin_epoch(&self, event: &str) {
        if std::mem::replace(&mut self.known.lock().epoch, Digest::random()) != Digest::default() {
            tracing::info!("backend {} {event}, and its cache is gone", self.common.name);
            self.with_source(telemetry::restart);
        }
    }
}

fn describe(profile: &EngineProfile) -> String {
    let memory = profile.reuse.name();
    let pool = if profile.shared_pool { "sharing" } else { "of" };
    let files = if profile.files.is_some() { "on" } else { "off" };
    let slots = if profile.slots == 1 { "slot" } else { "slots" };
    format!("{memory}, {} {slots} {pool} {} tokens, snapshots {files}", profile.slots, profile.context)
}
