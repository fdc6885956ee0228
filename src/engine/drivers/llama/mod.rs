//! llama.cpp's llama-server. Its slots are placed by hand, as the planner decides.

mod advice;
mod api;
mod child;
mod child_flags;
mod child_log;
mod claim;
mod driver;
mod exam;
mod flags;
mod folder;
mod forget;
mod habits;
mod images;
mod job;
mod mode;
mod model_file;
mod place;
mod probe;
mod profile;
mod render;
mod restart;
mod router;
mod sleep;
mod state_file;
mod survey;
mod swap;
mod trial;

use std::fmt::Display;
use std::sync::Arc;

use lru::LruCache;
use parking_lot::Mutex;
use tokio::sync::{RwLock, watch};

use self::api::Api;
pub use self::child::Child;
pub use self::exam::examine;
pub use self::forget::forget_stored;
use self::images::ImageSizes;
pub use self::mode::{Mode, is_owner_of, shows_props};
use self::place::Place;
use self::restart::KnownProcess;
pub use self::router::Router;
pub use self::swap::Swap;
use super::Common;
use crate::digest::Digest;
use crate::engine::link::Link;
use crate::plan::{EngineProfile, Planner, SnapshotFiles};
use crate::store::Notes;
use crate::telemetry::Source;
use crate::wire::Habits;

/// One model, and the process that serves it.
pub struct Llama {
    common: Arc<Common>,
    place: Place,
    notes: Notes,
    /// In the name of each snapshot file, so that several keepwarms or backends can share a folder.
    tag: String,
    planner: Mutex<Planner>,
    known: Mutex<KnownProcess>,
    /// The template's, by a request's options.
    habits: Mutex<LruCache<Digest, Habits>>,
    image_sizes: Mutex<ImageSizes>,
    /// Held while a job's ops run: the engine must see no other new task between them.
    gate: tokio::sync::Mutex<()>,
    /// Signals that a job has been sent or has ended.
    changes: watch::Sender<()>,
    /// Behind llama-swap, each request shares this, and a swap that may end the model waits to have it alone.
    in_use: Arc<RwLock<()>>,
    /// By a request's options: how many in a row have had less cached than the planner had put in place.
    misses: Mutex<LruCache<Digest, u8>>,
}

impl Llama {
    pub async fn alone(common: Arc<Common>) -> Arc<Self> {
        Self::new(common, Place::Alone).await
    }

    async fn new(common: Arc<Common>, place: Place) -> Arc<Self> {
        let notes = common.notes.within(place.name().unwrap_or_default());
        let tag = notes.get_or_put("tag", Digest::random().short()).await;
        let snapshot_files = SnapshotFiles::new(
            common.limits,
            notes.get("snapshot *").await,
            notes.get("wear").await.pop().unwrap_or_default(),
        );
        let known = KnownProcess::new(notes.get("sleeps after").await.pop().flatten());
        Arc::new(Self {
            common,
            place,
            notes,
            tag,
            planner: Mutex::new(Planner::new(snapshot_files, fastrand::u64(..))),
            known: Mutex::new(known),
            habits: Mutex::new(LruCache::new(habits::REMEMBERED)),
            image_sizes: Mutex::default(),
            gate: tokio::sync::Mutex::default(),
            changes: watch::Sender::new(()),
            in_use: Arc::default(),
            misses: Mutex::new(LruCache::new(habits::REMEMBERED)),
        })
    }

    fn profile(&self) -> EngineProfile {
        self.planner.lock().profile().clone()
    }

    fn model(&self) -> String {
        self.place.name().map_or_else(|| self.known.lock().model.clone(), Into::into)
    }

    fn is_awake(&self) -> bool {
        self.known.lock().is_awake
    }

    fn is_foreign(&self) -> bool {
        self.known.lock().is_foreign
    }

    fn api(&self, link: &Link, may_wake: bool) -> Api {
        Api { link: link.clone(), place: self.place.clone(), may_wake }
    }

    fn file_name(&self, number: impl Display) -> String {
        snapshot_name(&self.tag, number)
    }

    fn with_source(&self, report: impl FnOnce(Source<'_>)) {
        report(Source { backend: &self.common.name, model: &self.model() });
    }
}

fn snapshot_name(tag: &str, number: impl Display) -> String {
    format!("keepwarm-{tag}-{number}.bin")
}
