//! How long a prompt is on this backend, and how much of it is unread.

use super::Backend;
use crate::clock::Seconds;
use crate::digest::Digest;
use crate::engine::Call;
use crate::plan::TOKENS_PER_IMAGE;
use crate::wire::{ChatRequest, Habits};

impl Backend {
    /// The most tokens that the request could have. It costs nothing, and spares most requests an exact count.
    pub fn at_most(&self, request: &ChatRequest) -> usize {
        self.recent().most_tokens(request)
    }

    /// From the engine; else from the configured tokenizer; else estimated from the usage that it has reported.
    pub async fn count(&self, call: &Call, request: &ChatRequest) -> usize {
        let link = self.link_for(call);
        let by_engine = async { self.driver(&link).await.ok()?.count(&link, request, !call.is_own).await };
        let images = request.messages().iter().filter(|message| message.has_media).count();
        let counted = match (self.watching(by_engine).await.ok().flatten(), &self.tokenizer) {
            (None, Some(tokenizer)) => tokenizer.count(request).await.map(|text| text + images * TOKENS_PER_IMAGE),
            (counted, _) => counted,
        };
        counted.unwrap_or_else(|| self.recent().estimate(request))
    }

    /// The time to read a token, as lately measured.
    pub fn pace(&self) -> Option<Seconds> {
        self.recent().pace()
    }

    /// How many of the request's tokens are not cached.
    pub async fn would_read(&self, call: &Call, request: &ChatRequest) -> Option<usize> {
        let link = self.link_for(call);
        self.driver(&link).await.ok()?.would_read(&link, request).await
    }

    /// What the template does under this request's options. Only the first call for those options asks the engine.
    pub async fn habits(&self, call: &Call, request: &ChatRequest) -> Habits {
        let link = self.link_for(call);
        let by_engine = async { self.driver(&link).await.ok()?.habits(&link, request).await };
        self.watching(by_engine).await.ok().flatten().unwrap_or_else(|| Habits::assumed(request))
    }

    /// Whether warming has read this conversation as it will be once the person's next message has closed its loop.
    pub fn has_read_ahead(&self, conversation: Digest) -> bool {
        self.schedule.lock().has_read_ahead(conversation)
    }
}
