//! llama-swap: a driver for each model, as for llama-server's router. But any call on a model loads it, so one is made
//! only for a client, or while the model is known to run.

mod filters;
mod loading_text;
mod running;
mod turns;

use std::collections::HashSet;
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use reqwest::Response;
use tokio::sync::OwnedRwLockReadGuard;
use tokio_util::sync::CancellationToken;

pub use self::running::{Running, upstream};
use super::{Llama, Place, Router};
use crate::clock;
use crate::digest::Digest;
use crate::engine::drivers::{Admitted, Common, Description, Driver};
use crate::engine::link::{EngineError, Link};
use crate::engine::{Call, WarmResult, Work};
use crate::plan::{Reach, WarmOutcome};
use crate::warm::{Cause, Line, Task};
use crate::wire::{ChatRequest, Habits};

pub struct Swap {
    common: Arc<Common>,
    models: Arc<Router>,
    /// Held for one swap at a time.
    swapping: tokio::sync::Mutex<()>,
    /// Loading the first model of each pair has left the second running.
    spared: Mutex<HashSet<(String, String)>>,
}

type Borrowed = (Arc<Llama>, OwnedRwLockReadGuard<()>);

impl Swap {
    pub fn new(common: Arc<Common>) -> Self {
        let models = Arc::new(Router::of(common.clone(), Place::Swapped));
        Self { common, models, swapping: Default::default(), spared: Mutex::default() }
    }

    pub fn llamas(&self) -> Vec<Arc<Llama>> {
        self.models.llamas()
    }

    /// llama-swap passes requests for a peer's models on to another machine.
    fn is_peers(&self, name: Option<&str>) -> bool {
        let list = self.common.models.lock();
        name.is_some_and(|name| {
            list.0.iter().any(|it| it["id"] == name && it["meta"]["llamaswap"]["peerID"].is_string())
        })
    }

    async fn llama_for(&self, request: &ChatRequest) -> Option<Arc<Llama>> {
        let name: Option<String> = request.get("model");
        if self.is_peers(name.as_deref()) { None } else { self.models.llama_for(name).await }
    }

    /// For a question about a request. One that is not for a client neither loads the model nor prolongs its life.
    async fn borrow(&self, link: &Link, request: &ChatRequest, is_for_client: bool) -> Option<Borrowed> {
        let llama = self.llama_for(request).await?;
        // The request may hold the model already, and waiting behind a swap would then never end.
        let is_held = llama.in_use.try_write().is_err();
        if is_for_client && !is_held {
            let in_use = self.enter(link, &llama).await.ok()??;
            llama.known.lock().sleep.served = clock::now();
            return Some((llama, in_use));
        }
        let in_use = llama.in_use.clone().try_read_owned().ok()?;
        self.look(link).await.ok()?.get(&llama.model())?;
        let is_timely = is_held || llama.known.lock().sleep.allows_work_at(clock::now());
        is_timely.then_some((llama, in_use))
    }
}

#[async_trait]
impl Driver for Swap {
    fn description(&self) -> Description {
        let for_counts = "A server behind it that is not llama-server must give them in `usage`.";
        Description { name: "llama-swap", has_fixed_models: false, for_counts, ..Llama::DESCRIPTION }
    }

    fn introduce(&self) {
        tracing::info!("backend {}: llama-swap with {} models", self.common.name, self.common.models.lock().0.len());
    }

    async fn check(&self, link: &Link) -> Result<(), EngineError> {
        self.look(link).await.map(drop)
    }

    async fn admit(self: Arc<Self>, link: &Link, call: &Call, _: &[Line]) -> Admitted {
        let name = call.work.model();
        let id = name.as_ref().and_then(|name| self.common.models.lock().named(name));
        let llama = match &call.work {
            _ if self.is_peers(name.as_deref()) => return Ok(None),
            Work::Chat(request) => self.llama_for(request).await,
            // A model that has had no chat may be one for embeddings.
            _ => id.as_ref().and_then(|id| self.models.known(id)),
        };
        let Some(llama) = llama else {
            return self.make_way(link, name.as_deref(), id.as_deref()).await.map(|()| None);
        };
        match self.enter(link, &llama).await? {
            Some(in_use) => llama.admit_holding(link, call, Some(in_use)).await,
            None => Ok(None),
        }
    }

    async fn before_question(&self, link: &Link, model: &str) -> Result<(), EngineError> {
        let id = self.common.models.lock().named(model);
        if self.is_peers(Some(model)) { Ok(()) } else { self.make_way(link, Some(model), id.as_deref()).await }
    }

    fn tidy(&self, response: Response) -> Response {
        loading_text::without_loading_text(response)
    }

    async fn count(&self, link: &Link, request: &ChatRequest, is_for_client: bool) -> Option<usize> {
        let (llama, _in_use) = self.borrow(link, request, is_for_client).await?;
        llama.count(link, request, is_for_client).await
    }

    /// They are also wanted for showing a conversation, so no model is loaded for them.
    async fn habits(&self, link: &Link, request: &ChatRequest) -> Option<Habits> {
        let llama = self.llama_for(request).await?;
        if let Some(known) = llama.habits.lock().get(&request.options()) {
            return Some(*known);
        }
        let (llama, _in_use) = self.borrow(link, request, false).await?;
        llama.habits(link, request).await
    }

    async fn would_read(&self, link: &Link, request: &ChatRequest) -> Option<usize> {
        let (llama, _in_use) = self.borrow(link, request, false).await?;
        llama.would_read(link, request).await
    }

    async fn warm(
        self: Arc<Self>,
        link: &Link,
        task: &Task,
        question: Option<Vec<String>>,
        stop: &CancellationToken,
    ) -> Result<WarmResult, EngineError> {
        let request = &task.line.request;
        let Some(llama) = self.llama_for(request).await.filter(|llama| !llama.is_filtered(request)) else {
            return Ok(WarmResult::of(WarmOutcome::Unfit));
        };
        let running = self.look(link).await?;
        let is_running = running.get(&llama.model()).is_some();
        let is_timely =
            matches!(task.cause, Cause::Ahead | Cause::Asked) || llama.known.lock().sleep.allows_work_at(clock::now());
        let is_wanted =
            |other: &Arc<Llama>| task.spare.iter().any(|line| self.models.label(&line.request) == other.model());
        let outcome = if !(self.common.warming.wake || (is_running && is_timely)) {
            WarmOutcome::Asleep
        } else if !is_running && self.at_risk(&llama.model(), &running).iter().any(is_wanted) {
            WarmOutcome::NoRoom
        } else if !is_running && self.enter(link, &llama).await?.is_none() {
            WarmOutcome::Unfit
        } else {
            return self.models.clone().warm(link, task, question, stop).await;
        };
        Ok(WarmResult::of(outcome))
    }

    /// A model that has been swapped out is taken to come back as it was.
    fn context(&self, model: Option<&str>) -> Option<usize> {
        let llama = self.models.known(model?)?;
        let has_been_met = llama.known.lock().context > 0;
        has_been_met.then(|| llama.profile().context)
    }

    fn epoch(&self) -> Digest {
        self.models.epoch()
    }

    async fn reach(&self, link: &Link, request: &ChatRequest) -> Option<Reach> {
        self.models.reach(link, request).await
    }

    fn per_model(&self) -> Vec<Arc<dyn Driver>> {
        self.models.per_model()
    }
}
