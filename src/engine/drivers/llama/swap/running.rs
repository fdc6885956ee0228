//! llama-swap's own routes.

use reqwest::Method;
use serde::Deserialize;

use crate::clock::Seconds;
use crate::engine::link::{EngineError, Link};

/// The models that have a process.
#[derive(Deserialize)]
pub struct Running {
    running: Vec<Process>,
}

#[derive(Deserialize)]
pub struct Process {
    model: String,
    state: String,
    #[serde(default)]
    pub cmd: String,
    #[serde(default)]
    ttl: Seconds,
}

impl Running {
    /// Loads nothing, and prolongs nothing.
    pub async fn ask(link: &Link) -> Result<Self, EngineError> {
        link.ask("/running").await
    }

    /// Only if it is ready.
    pub fn get(&self, id: &str) -> Option<&Process> {
        self.running.iter().find(|process| process.model == id && process.state == "ready")
    }
}

impl Process {
    pub fn ttl(&self) -> Option<Seconds> {
        Some(self.ttl).filter(|ttl| *ttl > 0.0)
    }
}

/// Where a route of one model's server is reached. A slash in the name stays as it is.
pub fn upstream(name: &str, route: &str) -> String {
    format!("/upstream/{}{route}", name.replace('%', "%25").replace('?', "%3F").replace('#', "%23"))
}

/// Returns once the model is ready, or has failed to start.
pub async fn load(link: &Link, name: &str) -> Result<(), EngineError> {
    Ok(link.request(Method::GET, &upstream(name, "/health")).send().await.map(drop)?)
}
