//! One llama-server with one model: carries out what the planner decides.

mod acquaint;
mod api;
mod drive;
mod probe;
mod render;

use std::fmt::Display;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use self::acquaint::Acquaintance;
pub use self::api::{Api, Props};
pub use self::drive::Errand;
use super::link::EngineError;
use crate::clock::Seconds;
use crate::config;
use crate::digest::Digest;
use crate::plan::{Ask, Goal, Limits, Planner, Shelf};
use crate::store::Notes;
use crate::telemetry::Source;

pub struct Llama {
    name: String,
    settings: config::Backend,
    notes: Notes,
    /// In the name of each snapshot file, so that several keepwarms or backends can share a folder.
    tag: String,
    planner: Mutex<Planner>,
    known: Mutex<Acquaintance>,
    /// Held while a job's ops run: the engine must see no other new task between them.
    gate: tokio::sync::Mutex<()>,
    /// Signals that a job has been sent or has ended.
    changes: watch::Sender<()>,
    /// Stops the background job, for a client's request.
    interruption: Mutex<CancellationToken>,
}

impl Llama {
    pub async fn new(name: &str, settings: &config::Backend, limits: Limits, notes: Notes) -> Arc<Self> {
        let tag: String = notes.get("tag").await.pop().unwrap_or_else(|| Digest::random().short());
        notes.put("tag", tag.clone());
        let shelf =
            Shelf::new(limits, notes.get("snapshot *").await, notes.get("wear").await.pop().unwrap_or_default());
        Arc::new(Self {
            name: name.into(),
            settings: settings.clone(),
            notes,
            tag,
            planner: Mutex::new(Planner::new(shelf, fastrand::u64(..))),
            known: Mutex::default(),
            gate: tokio::sync::Mutex::default(),
            changes: watch::Sender::new(()),
            interruption: Mutex::default(),
        })
    }

    /// Prepares the engine for a client's request. Dropping the future calls that off at the next safe point.
    pub async fn admit(self: &Arc<Self>, api: Api, ask: Ask) -> Result<Errand, EngineError> {
        let mut errand = Errand::open(self.clone(), Goal::Answer(ask));
        self.interruption.lock().cancel();
        let stop = CancellationToken::new();
        let _on_hang_up = stop.clone().drop_guard();
        // In a task of its own, because a restore must be followed by its check even if the client has gone.
        let work = tokio::spawn(async move { errand.drive(&api, &stop).await.map(|()| errand) });
        work.await.map_err(|_| EngineError::Garbled)?
    }

    /// Checks on the engine, unless a job is doing so anyway.
    pub async fn check(&self, api: &Api) -> Result<(), EngineError> {
        let Ok(_gate) = self.gate.try_lock() else { return Ok(()) };
        self.acquaint(api, false).await.inspect_err(|error| self.note_failure(error))
    }

    /// When there will be something to consider saving, if no client comes first.
    pub fn next_keep(&self) -> Option<Seconds> {
        self.planner.lock().next_keep()
    }

    /// Runs a job that gives way to clients. `None` if there are some.
    pub async fn in_background(self: &Arc<Self>, api: &Api, goal: Goal) -> Result<Option<Errand>, EngineError> {
        let stop = CancellationToken::new();
        *self.interruption.lock() = stop.clone();
        if self.planner.lock().has_clients() {
            return Ok(None);
        }
        let mut errand = Errand::open(self.clone(), goal);
        errand.drive(api, &stop).await?;
        Ok(Some(errand))
    }

    pub fn interrupt(&self) {
        self.interruption.lock().cancel();
    }

    pub fn model(&self) -> String {
        self.known.lock().model.clone()
    }

    pub fn epoch(&self) -> Digest {
        self.known.lock().epoch
    }

    pub fn note_failure(&self, error: &EngineError) {
        if error.is_outage() {
            self.known.lock().lose_contact();
        }
    }

    fn file_name(&self, number: impl Display) -> String {
        format!("keepwarm-{}-{number}.bin", self.tag)
    }

    fn with_source(&self, report: impl FnOnce(Source<'_>)) {
        report(Source { backend: &self.name, model: &self.model() });
    }
}
