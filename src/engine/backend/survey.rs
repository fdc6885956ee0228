//! How a backend is, what it is doing and what it holds, for people to look at.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Backend, Origin};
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

/// What a backend can do for a model's cache, for advice to be checked against.
#[derive(Clone, Default)]
pub struct Abilities {
    /// `None` for an engine that has none. The error says what is lacking.
    pub snapshots: Option<Result<(), String>>,
    pub can_warm: bool,
    pub warms: bool,
    /// It is one llama-server that somebody else has started.
    pub could_be_run: bool,
    /// The settings for snapshots, in words. `None` if it is as short as can be of use.
    pub save_after: Option<String>,
    pub disk: String,
}

impl Backend {
    pub fn abilities(&self, model: &str) -> Abilities {
        let (mut caches, limits) = (self.caches(), &self.common.limits);
        let own = caches.iter().position(|cache| cache.model == model).or((!caches.is_empty()).then_some(0));
        let snapshots = own.map(|own| match caches.swap_remove(own) {
            _ if limits.disk == 0 => Err("`cache.disk` is 0".into()),
            Cache { saves: false, lack: Some(lack), .. } => Err(lack),
            Cache { pause: Some(why), .. } => Err(why.into()),
            _ => Ok(()),
        });
        Abilities {
            snapshots,
            can_warm: self.description().is_some_and(|engine| engine.steers_cache),
            warms: self.common.warming.enabled,
            could_be_run: self.origin != Origin::Managed && self.description().is_some_and(|it| it.has_fixed_models),
            save_after: (limits.save_after >= 1.0)
                .then(|| humantime::format_duration(Duration::from_secs_f64(limits.save_after)).to_string()),
            disk: bytesize::ByteSize(limits.disk).to_string(),
        }
    }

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
