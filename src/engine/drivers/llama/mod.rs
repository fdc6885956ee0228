//! One llama-server with one model: carries out what the planner decides.

mod advice;
mod api;
mod child;
mod child_log;
mod exam;
mod folder;
mod forecast;
mod forget;
mod job;
mod local;
mod probe;
mod render;
mod restart;
mod survey;
mod trial;

use std::fmt::Display;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use self::api::Api;
pub use self::api::Props;
pub use self::child::Child;
pub use self::exam::examine;
pub use self::job::OpenJob;
use self::restart::KnownProcess;
pub use self::survey::Cache;
use crate::clock::Seconds;
use crate::config;
use crate::digest::Digest;
use crate::engine::WarmResult;
use crate::engine::link::{EngineError, Link};
use crate::plan::{Ask, EngineProfile, Goal, Limits, Planner, Prompt, SnapshotFiles, Warm, WarmOutcome};
use crate::store::Notes;
use crate::telemetry::Source;
use crate::warm::Line;
use crate::wire::ChatRequest;

pub struct Llama {
    name: String,
    /// Its name in a router.
    routed: Option<String>,
    settings: config::Backend,
    notes: Notes,
    /// In the name of each snapshot file, so that several keepwarms or backends can share a folder.
    tag: String,
    planner: Mutex<Planner>,
    known: Mutex<KnownProcess>,
    /// Held while a job's ops run: the engine must see no other new task between them.
    gate: tokio::sync::Mutex<()>,
    /// Signals that a job has been sent or has ended.
    changes: watch::Sender<()>,
}

impl Llama {
    pub async fn new(
        name: &str,
        routed: Option<String>,
        settings: &config::Backend,
        limits: Limits,
        notes: Notes,
    ) -> Arc<Self> {
        let tag = notes.get_or_put("tag", Digest::random().short()).await;
        let snapshot_files = SnapshotFiles::new(
            limits,
            notes.get("snapshot *").await,
            notes.get("wear").await.pop().unwrap_or_default(),
        );
        Arc::new(Self {
            name: name.into(),
            routed,
            settings: settings.clone(),
            notes,
            tag,
            planner: Mutex::new(Planner::new(snapshot_files, fastrand::u64(..))),
            known: Mutex::default(),
            gate: tokio::sync::Mutex::default(),
            changes: watch::Sender::new(()),
        })
    }

    /// Prepares the engine for a client's request. Dropping the future calls that off at the next safe point.
    pub async fn admit(self: &Arc<Self>, link: &Link, ask: Ask) -> Result<OpenJob, EngineError> {
        let (mut open, api) = (OpenJob::open(self.clone(), Goal::Answer(ask)), self.api(link, true));
        let stop = CancellationToken::new();
        let _on_hang_up = stop.clone().drop_guard();
        // In a task of its own, because a restore must be followed by its check even if the client has gone.
        let work = tokio::spawn(async move { open.drive(&api, &stop).await.map(|()| open) });
        work.await.map_err(|_| EngineError::Garbled)?
    }

    /// Checks on the engine, unless a job is doing so anyway.
    pub async fn check(&self, link: &Link) -> Result<(), EngineError> {
        let Ok(_gate) = self.gate.try_lock() else { return Ok(()) };
        self.notice_restart(&self.api(link, false)).await
    }

    /// Saves what is due, and says whether there was anything.
    pub async fn save(
        self: &Arc<Self>,
        link: &Link,
        closing: bool,
        stop: &CancellationToken,
    ) -> Result<bool, EngineError> {
        let mut open = OpenJob::open(self.clone(), Goal::Save { closing });
        open.drive(&self.api(link, false), stop).await?;
        open.job.notes.iter().for_each(|note| tracing::info!("backend {}: {note}", self.name));
        Ok(!open.job.notes.is_empty())
    }

    /// `question` is the messages that put `warming.prompt` after the line.
    pub async fn warm(
        self: &Arc<Self>,
        link: &Link,
        line: &Line,
        spare: Vec<Arc<Prompt>>,
        question: Option<Vec<String>>,
        may_wake: bool,
        stop: &CancellationToken,
    ) -> Result<WarmResult, EngineError> {
        let api = self.api(link, may_wake);
        _ = line.prompt.owner.set(line.id);
        let warm = Warm { prompt: line.prompt.clone(), spare, ping: Vec::new() };
        let mut open = OpenJob::open(self.clone(), Goal::Warm(warm.clone()));
        open.drive(&api, stop).await?;
        let (job, tokens) = (&open.job, line.prompt.warm_len());
        let end = if job.warm_outcome == WarmOutcome::Warm { tokens } else { job.reached.max(job.restored) };
        let placed = end.saturating_sub(job.read + job.restored)..end;
        let mut result = WarmResult {
            outcome: job.warm_outcome,
            tokens,
            read: job.read,
            restored: job.restored,
            placed,
            failure: None,
        };
        if !may_wake && !self.is_awake() {
            result.outcome = WarmOutcome::Asleep;
        }
        if let Some(question) = question.filter(|_| result.outcome == WarmOutcome::Warm) {
            let asked = render::tokens(&api, &line.request, &question).await?;
            let ping = asked.strip_prefix(line.prompt.tokens()).unwrap_or_default().to_vec();
            OpenJob::open(self.clone(), Goal::Warm(Warm { ping, ..warm })).drive(&api, stop).await?;
        }
        Ok(result)
    }

    /// The request's tokens, without those of its images. `None` if the engine will not say.
    pub async fn count(&self, link: &Link, request: &ChatRequest) -> Option<usize> {
        let api = self.api(link, true);
        // Whoever wants a count also wants the context's size, which is known once the engine has been met.
        if !self.is_awake() {
            let _gate = self.gate.lock().await;
            self.notice_restart(&api).await.ok()?;
        }
        render::tokens(&api, request, &request.rounding_off()).await.ok().map(|tokens| tokens.len())
    }

    /// When there will be something to look at or to consider saving, if no client comes first.
    pub fn next_save(&self) -> Option<Seconds> {
        self.planner.lock().next_save().filter(|_| self.is_awake())
    }

    pub fn profile(&self) -> EngineProfile {
        self.planner.lock().profile().clone()
    }

    pub fn model(&self) -> String {
        self.routed.clone().unwrap_or_else(|| self.known.lock().model.clone())
    }

    pub fn epoch(&self) -> Digest {
        self.known.lock().epoch
    }

    pub fn is_awake(&self) -> bool {
        self.known.lock().is_awake
    }

    pub fn lose_contact(&self) {
        self.known.lock().lose_contact();
    }

    fn api(&self, link: &Link, may_wake: bool) -> Api {
        Api { link: link.clone(), routed: self.routed.clone(), may_wake }
    }

    fn file_name(&self, number: impl Display) -> String {
        snapshot_name(&self.tag, number)
    }

    fn with_source(&self, report: impl FnOnce(Source<'_>)) {
        report(Source { backend: &self.name, model: &self.model() });
    }
}

pub fn snapshot_name(tag: &str, number: impl Display) -> String {
    format!("keepwarm-{tag}-{number}.bin")
}
