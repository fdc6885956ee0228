//! How long a prompt is on this backend, and how long it may be.

use super::Backend;
use super::health::Dialect;
use crate::digest::Digest;
use crate::engine::Call;
use crate::wire::ChatRequest;

/// An image's tokens cannot be asked for.
const TOKENS_PER_IMAGE: usize = 1024;

impl Backend {
    /// The most tokens that a prompt for this model may have, if that is known yet.
    pub fn context_for(&self, model: Option<String>) -> Option<usize> {
        let label = self.label(model);
        let routed = self.llamas().into_iter().find(|llama| llama.model() == label && llama.is_awake());
        let known =
            self.context().or(routed.map(|llama| llama.profile().context)).or_else(|| self.listed_context(&label));
        known.into_iter().chain(self.learnt_contexts.lock().get(&label).copied()).min()
    }

    /// Takes in the limit that an overflow error gave away.
    pub fn learn_context(&self, model: Option<String>, tokens: usize) {
        let label = self.label(model);
        self.learnt_contexts.lock().insert(label, tokens);
    }

    /// The most tokens that the request could have. It costs nothing, and spares most requests an exact count.
    pub fn at_most(&self, request: &ChatRequest) -> usize {
        self.recent.lock().most_tokens(request)
    }

    /// From the engine; else from the configured tokenizer; else estimated from the usage that it has reported.
    pub async fn count(&self, call: &Call, request: &ChatRequest) -> usize {
        let link = self.link_for(call);
        let by_engine = async {
            match self.dialect(&link).await.ok()? {
                Dialect::Generic => None,
                Dialect::Sglang => self.sglang.count(&link, request).await,
                dialect => self.llama_for(dialect, request.get("model")).await?.count(&link, request).await,
            }
        };
        let images = request.messages().iter().filter(|message| message.has_media).count();
        let counted = match (self.watching(by_engine).await.ok().flatten(), &self.tokenizer) {
            (None, Some(tokenizer)) => tokenizer.count(request).await,
            (counted, _) => counted,
        };
        match counted {
            Some(tokens) => tokens + images * TOKENS_PER_IMAGE,
            None => self.recent.lock().estimate(request, TOKENS_PER_IMAGE),
        }
    }

    /// Whether warming has read this conversation as it will be once the person's next message has closed its loop.
    pub fn has_read_ahead(&self, conversation: Digest) -> bool {
        self.schedule.lock().has_read_ahead(conversation)
    }
}
