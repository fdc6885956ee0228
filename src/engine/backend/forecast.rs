//! Predicts how much of a request this backend would have to read.

use super::Backend;
use super::health::Dialect;
use crate::engine::Call;
use crate::wire::ChatRequest;

impl Backend {
    /// In tokens. An engine that cannot be looked into is taken to hold what it has lately answered.
    pub async fn would_read(&self, call: &Call, request: &ChatRequest) -> Option<usize> {
        let link = self.link_for(call);
        let pool = match self.dialect(&link).await.ok()? {
            Dialect::Generic => usize::MAX,
            Dialect::Sglang => self.sglang.pool(),
            dialect => return self.llama_for(dialect, request.get("model")).await?.would_read(&link, request).await,
        };
        let recent = self.recent.lock();
        let shared = recent.held(pool).map(|old| request.shared_size(old)).max().unwrap_or(0);
        Some(recent.likely_tokens(request.size() - shared))
    }
}
