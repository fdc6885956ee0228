//! Lets a request into Ollama: in the words that it understands, and only if it would not cut it.

use std::sync::Arc;

use serde_json::{Value, json};

use super::api::{self, HOW_TO_RAISE};
use super::{Model, Ollama};
use crate::digest::Digest;
use crate::engine::drivers::{Claim, ClaimReport, Driver, reasoning};
use crate::engine::link::{EngineError, Link};
use crate::wire::{ChatRequest, Counts, Fields, usage_in_stream};

pub struct Admission {
    backend: String,
    controls: Fields,
    rewrites: Fields,
    context: Option<usize>,
    epoch: Digest,
    /// It takes the place of another line in the cache.
    displaces: bool,
}

impl Ollama {
    pub(super) async fn admit_chat(
        &self,
        link: &Link,
        id: &str,
        request: &Arc<ChatRequest>,
    ) -> Result<Admission, EngineError> {
        let model = self.meet(link, id).await?;
        self.refuse_a_cut(link, id, &model, request).await?;
        self.edit(id, |model| model.last = Arc::downgrade(request));
        Ok(Admission {
            backend: self.common.name.clone(),
            controls: model.effort(request).into_iter().chain(usage_in_stream(request)).collect(),
            rewrites: reasoning::renamed(request).into_iter().collect(),
            context: model.context,
            epoch: self.epoch(),
            displaces: model.last.upgrade().is_some_and(|last| !request.extends(&last)),
        })
    }

    /// Ollama is asked only about a request that could be too long.
    pub(super) async fn refuse_a_cut(
        &self,
        link: &Link,
        id: &str,
        model: &Model,
        request: &ChatRequest,
    ) -> Result<(), EngineError> {
        let most = self.common.recent.lock().most_tokens(request);
        let Some(context) = model.context.filter(|context| most >= *context) else { return Ok(()) };
        let can_tell = match model.can_tell_a_cut {
            Some(known) => known,
            None => {
                let short = json!({"model": id, "messages": [{"role": "user", "content": "?"}]});
                let short = ChatRequest::parse(short.to_string()).map_err(|_| EngineError::Garbled)?;
                api::fits(link, &short).await? == Some(true)
            }
        };
        self.edit(id, |model| model.can_tell_a_cut = Some(can_tell));
        if can_tell && api::fits(link, &model.adapted(request)?).await? == Some(false) {
            return Err(EngineError::WouldCut(format!(
                "This model's maximum context length is {context} tokens. The prompt is longer, and Ollama would drop \
                 its start without saying so. {HOW_TO_RAISE}"
            )));
        }
        Ok(())
    }
}

impl Model {
    /// Ollama turns thinking off only by the effort, and refuses any other for a model that cannot think.
    fn effort(&self, request: &ChatRequest) -> Option<(&'static str, String)> {
        let is_off = request.get::<Value>("chat_template_kwargs").is_some_and(|told| told["enable_thinking"] == false);
        let wanted = match (self.can_think, request.get::<String>("reasoning_effort")) {
            (true, effort) if is_off && effort.as_deref() != Some("none") => json!("none"),
            (false, Some(effort)) if effort != "none" => Value::Null,
            _ => return None,
        };
        Some(("reasoning_effort", wanted.to_string()))
    }

    /// The request as it reaches Ollama.
    pub(super) fn adapted(&self, request: &ChatRequest) -> Result<ChatRequest, EngineError> {
        let fields: Fields = self.effort(request).into_iter().chain(reasoning::renamed(request)).collect();
        ChatRequest::parse(request.with_fields(&fields)).map_err(|_| EngineError::Garbled)
    }
}

impl Claim for Admission {
    fn controls(&self) -> &[(&'static str, String)] {
        &self.controls
    }

    fn rewrites(&self) -> &[(&'static str, String)] {
        &self.rewrites
    }

    fn report(&self, counts: Counts) -> ClaimReport {
        let mut changes = Vec::from_iter(self.rewrites.iter().map(|_| "sent reasoning_content as reasoning".into()));
        let total = counts.prompt.zip(counts.generated).map(|(prompt, generated)| prompt + generated);
        // The reply's last token is never fed back.
        if let Some(context) = self.context.filter(|context| total > Some(context + 1)) {
            let cut =
                format!("dropped the prompt's start in the middle of a reply that outgrew its context of {context}");
            tracing::warn!("backend {} {cut}. {HOW_TO_RAISE}", self.backend);
            changes.push(format!("the engine {cut}"));
        }
        let Self { epoch, displaces: was_surprised, .. } = *self;
        ClaimReport { epoch, cached: counts.cached, was_surprised, changes, ..ClaimReport::default() }
    }
}
