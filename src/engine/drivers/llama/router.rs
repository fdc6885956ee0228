//! llama-server's router mode: a driver for each model, and care for those that loading another would unload.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::{Llama, Place};
use crate::digest::Digest;
use crate::engine::drivers::{Admitted, Common, Description, Driver};
use crate::engine::link::{EngineError, Link};
use crate::engine::{Call, WarmResult};
use crate::plan::{Reach, WarmOutcome};
use crate::warm::{Line, Task};
use crate::wire::{ChatRequest, Habits};

pub struct Router {
    common: Arc<Common>,
    /// Of the model with this id.
    place: fn(String) -> Place,
    /// A limit of 0 is none.
    most_loaded: AtomicUsize,
    /// By id, for the models that have been asked for.
    llamas: Mutex<BTreeMap<String, Arc<Llama>>>,
}

impl Router {
    pub fn new(common: Arc<Common>) -> Self {
        Self::of(common, Place::Routed)
    }

    pub(super) fn of(common: Arc<Common>, place: fn(String) -> Place) -> Self {
        Self { common, place, most_loaded: AtomicUsize::new(0), llamas: Mutex::default() }
    }

    pub fn set_most_loaded(&self, models: usize) {
        self.most_loaded.store(models, Ordering::Relaxed);
    }

    pub fn llamas(&self) -> Vec<Arc<Llama>> {
        self.llamas.lock().values().cloned().collect()
    }

    /// Only if it has been asked for.
    pub(super) fn known(&self, id: &str) -> Option<Arc<Llama>> {
        self.llamas.lock().get(id).cloned()
    }

    /// `None` for a model that the router does not have.
    pub(super) async fn llama_for(&self, model: Option<String>) -> Option<Arc<Llama>> {
        let id = self.common.models.lock().named(&model?)?;
        if let Some(llama) = self.known(&id) {
            return Some(llama);
        }
        let llama = Llama::new(self.common.clone(), (self.place)(id.clone())).await;
        Some(self.llamas.lock().entry(id).or_insert(llama).clone())
    }

    /// A full router unloads one of these models to load `wanted`, and that model's cache goes with it.
    fn unloaded_by(&self, wanted: &Llama) -> Vec<Arc<Llama>> {
        let most = self.most_loaded.load(Ordering::Relaxed);
        if most == 0 || wanted.is_awake() {
            return Vec::new();
        }
        let loaded: Vec<_> = self.llamas().into_iter().filter(|llama| llama.is_awake()).collect();
        if loaded.len() >= most { loaded } else { Vec::new() }
    }

    pub(super) fn label(&self, request: &ChatRequest) -> String {
        self.common.models.lock().label(request.get("model"))
    }
}

#[async_trait]
impl Driver for Router {
    fn description(&self) -> Description {
        Description { name: "llama.cpp router", has_fixed_models: false, ..Llama::DESCRIPTION }
    }

    fn introduce(&self) {
        let count = self.common.models.lock().0.len();
        tracing::info!("backend {}: a llama.cpp router with {count} models", self.common.name);
    }

    async fn check(&self, link: &Link) -> Result<(), EngineError> {
        for llama in self.llamas() {
            // One model in trouble says nothing of the others.
            _ = llama.check(link).await;
        }
        Ok(())
    }

    async fn admit(self: Arc<Self>, link: &Link, call: &Call, kept: &[Line]) -> Admitted {
        let Some(llama) = self.llama_for(call.work.model()).await else { return Ok(None) };
        let at_risk = self.unloaded_by(&llama);
        for other in &at_risk {
            _ = other.clone().save(link, true, &CancellationToken::new()).await;
        }
        let claim = llama.admit(link, call, kept).await?;
        // The next request must know which has gone, or it would load that one with nothing saved.
        for other in &at_risk {
            _ = other.check(link).await;
        }
        Ok(claim)
    }

    async fn count(&self, link: &Link, request: &ChatRequest, is_for_client: bool) -> Option<usize> {
        self.llama_for(request.get("model")).await?.count(link, request, is_for_client).await
    }

    async fn habits(&self, link: &Link, request: &ChatRequest) -> Option<Habits> {
        self.llama_for(request.get("model")).await?.habits(link, request).await
    }

    async fn would_read(&self, link: &Link, request: &ChatRequest) -> Option<usize> {
        self.llama_for(request.get("model")).await?.would_read(link, request).await
    }

    async fn warm(
        self: Arc<Self>,
        link: &Link,
        task: &Task,
        question: Option<Vec<String>>,
        stop: &CancellationToken,
    ) -> Result<WarmResult, EngineError> {
        let Some(llama) = self.llama_for(task.line.request.get("model")).await else {
            return Ok(WarmResult::of(WarmOutcome::Unfit));
        };
        let is_on = |line: &Line, llama: &Llama| self.label(&line.request) == llama.model();
        let at_risk = if self.common.warming.wake { self.unloaded_by(&llama) } else { Vec::new() };
        if at_risk.iter().any(|other| task.spare.iter().any(|line| is_on(line, other))) {
            return Ok(WarmResult::of(WarmOutcome::NoRoom));
        }
        for other in at_risk {
            other.save(link, true, stop).await?;
        }
        let spare = task.spare.iter().filter(|line| is_on(line, &llama)).cloned().collect();
        llama.warm(link, &Task { line: task.line.clone(), spare, cause: task.cause }, question, stop).await
    }

    fn context(&self, model: Option<&str>) -> Option<usize> {
        self.known(model?)?.context(model)
    }

    fn epoch(&self) -> Digest {
        let epochs: Vec<_> = self.llamas().iter().map(|llama| llama.epoch()).collect();
        if epochs.is_empty() { Digest::default() } else { Digest::of_parts(epochs) }
    }

    async fn reach(&self, link: &Link, request: &ChatRequest) -> Option<Reach> {
        let (llamas, model) = (self.llamas(), self.label(request));
        let llama = llamas.iter().find(|llama| llama.model() == model).or(llamas.first().filter(|_| llamas.len() == 1));
        llama?.reach(link, request).await
    }

    fn per_model(&self) -> Vec<Arc<dyn Driver>> {
        self.llamas().into_iter().map(|llama| llama as Arc<dyn Driver>).collect()
    }
}
