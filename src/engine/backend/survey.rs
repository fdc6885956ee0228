//! How a backend is, what it is doing and what it holds, for people to look at.

use serde::{Deserialize, Serialize};

use super::Backend;
use crate::engine::{Activity, Cache};
use crate::plan::Reach;
use crate::wire::ChatRequest;

#[derive(Serialize, Deserialize, utoipa::ToSchema)]
#[schema(as = BackendStatus)]
pub struct Status {
    pub name: String,
    pub kind: Option<String>,
    /// Why it is not up.
    pub fault: Option<String>,
    pub models: Vec<String>,
    /// The most tokens that a prompt may have.
    pub context: Option<usize>,
    pub requests: usize,
    /// What to do if it reports no cached tokens.
    #[serde(default)]
    pub advice: Option<String>,
}

impl Backend {
    pub fn status(&self) -> Status {
        let requests = self.clients.lock().0;
        Status {
            name: self.name.clone(),
            kind: self.description().map(|engine| engine.name.into()),
            fault: self.fault().map(|fault| fault.to_string()),
            models: self.models(),
            context: self.context(),
            requests,
            advice: self.description().map(|engine| engine.for_counts.into()),
        }
    }

    pub fn activity(&self) -> Vec<Activity> {
        self.activities.list(&self.name)
    }

    /// One for each model whose cache can be seen.
    pub fn caches(&self) -> Vec<Cache> {
        self.drivers_in_use().filter_map(|driver| driver.cache(&self.activities)).collect()
    }

    /// `None` where that cannot be known.
    pub async fn reach(&self, request: &ChatRequest) -> Option<Reach> {
        self.detected()?.reach(&self.link(), request).await
    }
}
