//! What a backend is doing and what it holds, for people to look at.

use super::Backend;
use crate::engine::Activity;
use crate::engine::drivers::llama::Cache;
use crate::plan::Reach;
use crate::wire::ChatRequest;

impl Backend {
    pub fn activity(&self) -> Vec<Activity> {
        self.activities.list(&self.name)
    }

    /// One for each model on llama.cpp. Other engines do not show theirs.
    pub fn caches(&self) -> Vec<Cache> {
        let mut llamas = self.llamas();
        llamas.sort_by_key(|llama| llama.model());
        llamas.iter().map(|llama| llama.cache(&self.activities)).collect()
    }

    /// `None` where that cannot be known.
    pub async fn reach(&self, request: &ChatRequest) -> Option<Reach> {
        let (llamas, model) = (self.llamas(), self.label(request.get("model")));
        let llama = llamas.iter().find(|llama| llama.model() == model).or(llamas.first().filter(|_| llamas.len() == 1));
        llama?.reach(&self.link(), request).await
    }
}
