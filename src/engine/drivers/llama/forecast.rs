//! Predicts what a request would cost, without sending it.

use super::{Llama, render};
use crate::engine::link::Link;
use crate::plan::Mark;
use crate::wire::ChatRequest;

impl Llama {
    /// The tokens that would be read. `None` if the engine will not say.
    pub async fn would_read(&self, link: &Link, request: &ChatRequest) -> Option<usize> {
        self.check(link).await.ok()?;
        let (api, marker) = (self.api(link, true), self.known.lock().media_marker.clone());
        let resident = self.planner.lock().resident();
        for prompt in resident.iter().filter(|prompt| prompt.mark(Mark::Tokens).is_none()) {
            render::measure(&api, prompt, Mark::Tokens, &marker).await.ok()?;
        }
        let tokens = render::tokens(&api, request, &[]).await.ok()?;
        Some(tokens.len() - self.planner.lock().spared(&tokens))
    }
}
