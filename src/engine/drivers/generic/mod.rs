//! Any OpenAI-compatible server. Requests go as they came, and only `warming.prompt` keeps anything warm.

mod exam;
mod lm_studio;

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

pub use self::exam::examine;
pub use self::lm_studio::LmStudio;
use super::ping::ping;
use super::{Common, Description, Driver};
use crate::engine::link::{EngineError, Link};
use crate::engine::{Call, WarmResult};
use crate::plan::WarmOutcome;
use crate::warm::Task;
use crate::wire::ChatRequest;

pub struct Generic {
    common: Arc<Common>,
    /// `None` for any other server.
    lm_studio: Mutex<Option<LmStudio>>,
    /// By model.
    last_contexts: Mutex<HashMap<String, usize>>,
}

impl Generic {
    pub fn new(common: Arc<Common>) -> Self {
        Self { common, lm_studio: Mutex::default(), last_contexts: Mutex::default() }
    }

    pub fn meet(&self, lm_studio: Option<LmStudio>) {
        *self.lm_studio.lock() = lm_studio;
    }
}

#[async_trait]
impl Driver for Generic {
    fn description(&self) -> Description {
        Description {
            name: "generic",
            steers_cache: false,
            answers_while_busy: false,
            has_fixed_models: false,
            overstates_context: false,
            for_counts: match *self.lm_studio.lock() {
                Some(_) => "LM Studio does not give them in Chat Completions.",
                None => "The server must give them in `usage`, and in a stream the agent must ask for that.",
            },
        }
    }

    fn introduce(&self) {
        tracing::info!("backend {}: an OpenAI-compatible server, whose cache keepwarm cannot steer", self.common.name);
    }

    async fn check(&self, link: &Link) -> Result<(), EngineError> {
        if self.lm_studio.lock().is_some()
            && let Some(now) = LmStudio::ask(link).await?
        {
            self.meet(Some(now));
        }
        Ok(())
    }

    /// A model that is loaded on demand shows its context only after its first request.
    async fn accepted(&self, link: &Link, call: &Call) {
        let is_unknown = |list: &LmStudio| call.work.model().is_some_and(|model| list.context(&model).is_none());
        if self.lm_studio.lock().as_ref().is_some_and(is_unknown) {
            _ = self.check(link).await;
        }
    }

    /// One that has been unloaded is taken to come back as it was.
    fn context(&self, model: Option<&str>) -> Option<usize> {
        let (model, mut last) = (model?, self.last_contexts.lock());
        let loaded = self.lm_studio.lock().as_ref()?.context(model);
        last.extend(loaded.map(|context| (model.into(), context)));
        last.get(model).copied()
    }

    /// It is taken to hold all that it has lately answered.
    async fn would_read(&self, _: &Link, request: &ChatRequest) -> Option<usize> {
        Some(self.common.recent.lock().unread(request, usize::MAX))
    }

    async fn warm(
        self: Arc<Self>,
        link: &Link,
        task: &Task,
        question: Option<Vec<String>>,
        stop: &CancellationToken,
    ) -> Result<WarmResult, EngineError> {
        let result = WarmResult::of(if question.is_some() { WarmOutcome::Warm } else { WarmOutcome::Unfit });
        ping(&self.common, link, &task.line.request, question, result, stop).await
    }
}
