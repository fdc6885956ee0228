//! Notices that the engine has restarted, slept or changed its model, and probes it again.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Llama;
use super::api::{Api, Props, plain_marker};
use super::flags::Flags;
use super::profile::{Probed, describe};
use super::sleep::SleepTimer;
use crate::clock::{self, Seconds};
use crate::digest::Digest;
use crate::engine::link::EngineError;
use crate::plan::Past;
use crate::telemetry;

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
    /// See [`Probed::widens`].
    pub widens: bool,
    /// See [`Probed::is_foreign`].
    pub is_foreign: bool,
    /// Of one slot, whatever the settings say.
    pub context: usize,
    pub sleep: SleepTimer,
    pub media_marker: String,
    pub model: String,
    /// Changes whenever the engine loses its whole cache.
    pub epoch: Digest,
    /// The log has said that the cache is gone, and the engine has not been up since.
    is_loss_told: bool,
    pub advice: Option<String>,
}

/// Spares a running engine a second probe when keepwarm restarts.
#[derive(Serialize, Deserialize)]
struct Remembered {
    process: Digest,
    probed: Probed,
}

impl KnownProcess {
    pub fn new(sleeps_after: Option<Seconds>) -> Self {
        let mut known = Self::default();
        known.sleep.learnt = sleeps_after;
        known
    }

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
        if props.is_some() && (is_up || fell_asleep) {
            self.note_wakefulness(is_up);
        }
        if fell_asleep {
            self.lose_cache(if props.is_some() { "went to sleep" } else { "unloaded a model" });
        }
        let Some(props) = props.filter(|_| is_up || api.may_wake) else { return Ok(()) };
        let shape = format!("{} {}", props.total_slots, props.default_generation_settings.n_ctx);
        let process = Digest::of_parts([&props.media_marker, &props.model_path, &props.build_info, &shape]);
        if self.known.lock().process != Some(process) {
            self.meet(api, &props, process).await?;
        }
        let mut known = self.known.lock();
        (known.is_awake, known.is_loss_told, known.heard) = (true, false, clock::now());
        Ok(())
    }

    /// Whoever runs the model has said that it is not loaded. A job that is under way finds that out itself.
    pub(super) fn notice_unload(&self) {
        let Ok(_gate) = self.gate.try_lock() else { return };
        let mut known = self.known.lock();
        known.lose_contact();
        if std::mem::take(&mut known.is_awake) {
            drop(known);
            self.lose_cache("unloaded a model");
        }
    }

    fn lose_cache(&self, event: &str) {
        let profile = self.profile();
        self.planner.lock().meet(profile, None, Past::Unused);
        self.begin_epoch(event);
    }

    async fn meet(&self, api: &Api, props: &Props, process: Digest) -> Result<(), EngineError> {
        let is_unique = props.media_marker != plain_marker();
        let file_name = props.model_path.rsplit(['/', '\\']).next().unwrap_or_default();
        let own_name = if props.model_alias.is_empty() { file_name } else { &props.model_alias };
        self.known.lock().model = self.place.name().unwrap_or(own_name).into();
        let was_used = api.slots().await?.is_none_or(|statuses| statuses.iter().any(|status| status.task.is_some()));
        let remembered = self.notes.get::<Remembered>("engine").await.pop();
        let probed = match remembered.filter(|known| is_unique && known.process == process) {
            Some(known) => known.probed,
            None => self.probe(api, props).await?,
        };
        self.notes.put("engine", Remembered { process, probed: probed.clone() });
        let Probed { mut profile, widens, advice, is_foreign } = probed;
        let (settings, flags) = (&self.common.settings, Flags::of(api, &self.common.settings.url).await?);
        let pool = flags.as_ref().and_then(|flags| flags.pool(profile.slots)).unwrap_or(0);
        profile.context = settings.context.map_or(profile.context, usize::from);
        profile.pool = settings.shared_pool.unwrap_or(profile.pool.is_some()).then_some(pool.max(profile.context));
        profile.similar = flags.as_ref().and_then(Flags::similar).unwrap_or(profile.similar);
        profile.ram_bytes =
            settings.ram_cache.filter(|_| profile.ram_bytes > 0).map_or(profile.ram_bytes, |size| size.0);
        let past = match was_used {
            true if self.notes.get::<Digest>("adapters").await.contains(&process) => Past::UsedWithAdapters,
            true => Past::Used,
            false => Past::Unused,
        };

        let statuses = api.slots().await?;
        let folder = profile.files.and_then(|_| self.find_folder());
        self.begin_epoch("restarted");
        self.habits.lock().clear();
        // Sizes that cannot be asked for again are kept for the same model, until a read shows them to be wrong.
        if self.profile().model != profile.model || self.image_sizes.lock().can_count {
            *self.image_sizes.lock() = Default::default();
        }
        let mut known = self.known.lock();
        let found = if is_foreign { format!("a context of {} tokens", profile.context) } else { describe(&profile) };
        tracing::info!("backend {}: llama.cpp serving {}: {found}", self.common.name, known.model);
        known.is_foreign = is_foreign;
        if let Some(advice) = advice.as_ref().filter(|_| advice != known.advice) {
            tracing::warn!("backend {}: {advice}", self.common.name);
        }
        (known.process, known.is_unique, known.advice) = (Some(process), is_unique, advice);
        (known.media_marker, known.folder, known.widens) = (props.media_marker.clone(), folder, widens);
        (known.context, known.sleep.by_flags) =
            (props.default_generation_settings.n_ctx, flags.and_then(|flags| flags.sleeps_after()));
        known.sleep.note_work(clock::now());
        let sleeps_after = known.sleep.get();
        drop(known);
        let mut planner = self.planner.lock();
        planner.meet(profile, statuses.as_deref(), past);
        planner.sleeps_after = sleeps_after;
        Ok(())
    }

    /// What this process caches under an adapter is still there after our own restart.
    pub(super) fn note_adapter(&self) {
        self.known.lock().process.inspect(|process| self.notes.put("adapters", *process));
    }

    fn note_wakefulness(&self, is_awake: bool) {
        if is_awake && self.planner.lock().is_serving() {
            return;
        }
        let mut known = self.known.lock();
        let before = known.sleep.learnt;
        if is_awake {
            known.sleep.note_awake(clock::now())
        } else {
            known.sleep.note_asleep()
        }
        let (learnt, sleeps_after) = (known.sleep.learnt, known.sleep.get());
        drop(known);
        if learnt != before {
            self.notes.put("sleeps after", learnt);
            self.planner.lock().sleeps_after = sleeps_after;
        }
    }

    fn begin_epoch(&self, event: &str) {
        let mut known = self.known.lock();
        let had_cache = std::mem::replace(&mut known.epoch, Digest::random()) != Digest::default();
        if had_cache && !std::mem::replace(&mut known.is_loss_told, true) {
            drop(known);
            tracing::info!("backend {} {event}, and its cache is gone", self.common.name);
            self.with_source(telemetry::restart);
        }
    }
}
