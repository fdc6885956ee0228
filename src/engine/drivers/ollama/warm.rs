//! Puts a line back in Ollama's cache, after another request or an unload has taken it out.

use std::sync::{Arc, Weak};

use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::Ollama;
use super::api::{self, Loaded};
use crate::engine::WarmResult;
use crate::engine::link::{EngineError, Link, fetch};
use crate::plan::WarmOutcome;
use crate::telemetry::{self, Source};
use crate::turn::Purpose;
use crate::warm::{Cause, Line, Task};
use crate::wire::{Counts, Role};

impl Ollama {
    pub(super) async fn bring_back(
        &self,
        link: &Link,
        task: &Task,
        stop: &CancellationToken,
    ) -> Result<WarmResult, EngineError> {
        let id_of = |line: &Line| self.id(line.request.get("model"));
        let Some(id) = id_of(&task.line) else { return Ok(WarmResult::of(WarmOutcome::Unfit)) };
        let (model, may_wake, loaded) = (self.known(&id), self.common.warming.wake, Loaded::ask(link).await?);
        let is_loaded = model.as_ref().map_or(loaded.0.contains_key(&id), |model| model.is_among(&loaded));
        let last = model.and_then(|model| model.last.upgrade());
        let is_held = is_loaded && last.is_some_and(|last| last.extends(&task.line.request));
        // Loading a model may unload any other.
        let is_in_the_way = |better: &Line| !is_loaded || id_of(better).as_ref() == Some(&id);
        let outcome = if is_held {
            if may_wake && task.cause == Cause::Timer {
                api::load(link, &id).await?;
            }
            WarmOutcome::Warm
        } else if !may_wake && (!is_loaded || task.cause == Cause::Timer) {
            // A request at every interval would keep the model loaded.
            WarmOutcome::Asleep
        } else if task.cause != Cause::Asked && task.spare.iter().any(is_in_the_way) {
            WarmOutcome::NoRoom
        } else if self.meet(link, &id).await?.context.is_none() {
            WarmOutcome::Unfit
        } else {
            let read = stop.run_until_cancelled(self.read(link, &id, &task.line, is_loaded)).await;
            return read.unwrap_or(Ok(WarmResult::of(WarmOutcome::Interrupted)));
        };
        Ok(WarmResult::of(outcome))
    }

    /// Sends the line's last request again. Whatever stood in for the next would cost a hybrid model its state.
    async fn read(&self, link: &Link, id: &str, line: &Line, was_loaded: bool) -> Result<WarmResult, EngineError> {
        let (model, request) = (self.meet(link, id).await?, &line.request);
        match self.refuse_a_cut(link, id, &model, request).await {
            Err(EngineError::WouldCut(_)) => return Ok(WarmResult::of(WarmOutcome::Unfit)),
            checked => checked?,
        }
        let is_head = request.messages().iter().all(|message| message.role == Role::System);
        let more = line.prompt.expected.as_deref().filter(|_| is_head).unwrap_or_default();
        let body = model.adapted(request)?.rebuilt(request.messages().len(), more, &[("max_tokens", "1".into())]);
        let mut counts = Counts::default();
        self.edit(id, |model| model.last = Weak::new());
        counts.absorb(&fetch::<Value>(link.post("/v1/chat/completions", body)).await?);
        self.edit(id, |model| model.last = Arc::downgrade(request));
        // With no count of cached tokens, only a model that has just been loaded is known to have had none.
        let (tokens, cached) = (counts.prompt.unwrap_or(0), counts.cached.or((!was_loaded).then_some(0)));
        let read = cached.map_or(0, |cached| tokens.saturating_sub(cached));
        telemetry::tokens(Source { backend: &self.common.name, model: id }, Purpose::Warm, read, 0);
        Ok(WarmResult { tokens, read, placed: tokens - read..tokens, ..WarmResult::of(WarmOutcome::Warm) })
    }
}
