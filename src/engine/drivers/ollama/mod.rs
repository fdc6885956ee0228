//! Ollama. It loads models on demand, caches one prompt for each by default, and cuts what is too long in silence.

mod admit;
mod api;
mod exam;
mod warm;

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

pub use self::api::is_ollama;
use self::api::{ENOUGH, HOW_TO_RAISE, Loaded};
pub use self::exam::examine;
use super::{Admitted, Common, Description, Driver};
use crate::digest::Digest;
use crate::engine::link::{EngineError, Link};
use crate::engine::{Call, WarmResult, Work};
use crate::telemetry::{self, Source};
use crate::warm::{Line, Task};
use crate::wire::ChatRequest;

pub struct Ollama {
    common: Arc<Common>,
    /// By id, those that have been asked for.
    models: Mutex<HashMap<String, Model>>,
    epoch: Mutex<Digest>,
}

#[derive(Clone, Default)]
struct Model {
    /// As a chat request loads it. `None` for one that runs elsewhere.
    context: Option<usize>,
    /// The name under which it was listed as loaded.
    runner: String,
    is_remote: bool,
    can_think: bool,
    /// `None` until that has been tried.
    can_tell_a_cut: Option<bool>,
    /// At the last check.
    is_loaded: bool,
    /// The request that its cache is believed to hold.
    last: Weak<ChatRequest>,
}

impl Ollama {
    pub fn new(common: Arc<Common>) -> Self {
        Self { common, models: Mutex::default(), epoch: Mutex::new(Digest::random()) }
    }

    fn id(&self, name: Option<String>) -> Option<String> {
        self.common.models.lock().named(&name?)
    }

    fn known(&self, id: &str) -> Option<Model> {
        self.models.lock().get(id).cloned()
    }

    fn edit(&self, id: &str, edit: impl FnOnce(&mut Model)) {
        self.models.lock().get_mut(id).map(edit);
    }

    /// Only a loaded model shows its context, and it may come back with another. So this loads it.
    async fn meet(&self, link: &Link, id: &str) -> Result<Model, EngineError> {
        let earlier = self.known(id).unwrap_or_default();
        if earlier.is_loaded || earlier.is_remote {
            return Ok(earlier);
        }
        let shown = api::show(link, id).await?;
        let (can_think, is_remote) =
            (shown.capabilities.iter().any(|it| it == "thinking"), shown.remote_host.is_some());
        let mut model = Model { can_think, is_remote, ..Model::default() };
        if !is_remote && let Some((runner, context)) = Loaded::runner_of(link, id).await? {
            (model.is_loaded, model.runner, model.context) = (true, runner, context);
        }
        let name = &self.common.name;
        match model.context.filter(|_| model.context != earlier.context) {
            Some(context) if context < ENOUGH => tracing::warn!(
                "backend {name}: Ollama gives {id} a context of {context} tokens, too small for most agents. {HOW_TO_RAISE}"
            ),
            Some(context) => tracing::info!("backend {name}: Ollama gives {id} a context of {context} tokens"),
            None => {}
        }
        self.models.lock().insert(id.into(), model.clone());
        Ok(model)
    }
}

impl Model {
    /// Another client can have it loaded anew, with a context of its own choice.
    fn is_among(&self, loaded: &Loaded) -> bool {
        loaded.0.get(&self.runner).is_some_and(|runner| runner.context_length == self.context)
    }
}

#[async_trait]
impl Driver for Ollama {
    fn description(&self) -> Description {
        Description {
            name: "ollama",
            steers_cache: true,
            answers_while_busy: true,
            has_fixed_models: false,
            overstates_context: false,
            for_counts: "Older versions of Ollama have no such count, though their cache works; upgrade to see it.",
        }
    }

    fn introduce(&self) {
        tracing::info!("backend {}: Ollama", self.common.name);
    }

    async fn check(&self, link: &Link) -> Result<(), EngineError> {
        let loaded = Loaded::ask(link).await?;
        for (id, model) in self.models.lock().iter_mut().filter(|(_, it)| it.is_loaded && !it.is_among(&loaded)) {
            tracing::info!("backend {} unloaded {id}, and its cache is gone", self.common.name);
            telemetry::restart(Source { backend: &self.common.name, model: id });
            (model.is_loaded, model.last, *self.epoch.lock()) = (false, Weak::new(), Digest::random());
        }
        Ok(())
    }

    async fn admit(self: Arc<Self>, link: &Link, call: &Call, _: &[Line]) -> Admitted {
        let Some(id) = self.id(call.work.model()) else { return Ok(None) };
        let Work::Chat(request) = &call.work else {
            self.edit(&id, |model| model.last = Weak::new());
            return Ok(None);
        };
        Ok(Some(Box::new(self.admit_chat(link, &id, request).await?)))
    }

    /// It cannot count. But a prompt is counted when it nears the context, which must then be the present one.
    async fn count(&self, link: &Link, request: &ChatRequest, is_for_client: bool) -> Option<usize> {
        _ = self.meet(link, &self.id(request.get("model")).filter(|_| is_for_client)?).await;
        None
    }

    async fn would_read(&self, _: &Link, request: &ChatRequest) -> Option<usize> {
        let last = self.known(&self.id(request.get("model"))?).and_then(|model| model.last.upgrade());
        let shared = last.map_or(0, |last| request.shared_size(&last));
        Some(self.common.recent.lock().likely_tokens(request.size() - shared))
    }

    /// `warming.prompt` is never asked: it would take the line's place in the cache.
    async fn warm(
        self: Arc<Self>,
        link: &Link,
        task: &Task,
        _: Option<Vec<String>>,
        stop: &CancellationToken,
    ) -> Result<WarmResult, EngineError> {
        self.bring_back(link, task, stop).await
    }

    fn context(&self, model: Option<&str>) -> Option<usize> {
        let models = self.models.lock();
        let mut contexts =
            models.iter().filter(|(id, _)| model.is_none_or(|model| model == *id)).map(|(_, it)| it.context);
        let first = contexts.next()?;
        first.filter(|_| contexts.all(|other| other == first))
    }

    fn epoch(&self) -> Digest {
        *self.epoch.lock()
    }

    fn slots(&self) -> Option<usize> {
        Some(1)
    }

    fn lose_contact(&self) {
        self.models.lock().clear();
        *self.epoch.lock() = Digest::random();
    }
}
