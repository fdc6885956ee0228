//! What an examination has found.

use serde::{Deserialize, Serialize};

use crate::engine::link::EngineError;

/// One model on one engine. What could not be found out is null.
#[derive(Default, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Exam {
    pub backend: String,
    /// Why the examination could not be finished.
    pub fault: Option<String>,
    pub engine: Option<String>,
    pub build: Option<String>,
    pub model: Option<String>,
    /// `full attention`, `hybrid` or `sliding window`.
    pub kind: Option<String>,
    /// The tokens in that window.
    pub window: Option<usize>,
    /// The most tokens that one conversation may have.
    pub context: Option<usize>,
    pub slots: Option<usize>,
    /// Whether all slots together hold only `context` tokens.
    pub shared_pool: Option<bool>,
    pub checks: Vec<Check>,
    pub advice: Vec<Advice>,
}

#[derive(Serialize, Deserialize, utoipa::ToSchema)]
pub struct Check {
    /// `cache` or `restores`.
    pub name: String,
    pub verdict: Verdict,
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Works,
    /// The engine was started without it, or does not have it.
    Off,
    Broken,
    Untried,
}

#[derive(Serialize, Deserialize, utoipa::ToSchema)]
pub struct Advice {
    /// A flag of the engine's, or a setting of keepwarm's.
    pub change: String,
    pub why: String,
}

impl Exam {
    pub(in crate::engine) fn of(backend: &str) -> Self {
        Self { backend: backend.into(), ..Self::default() }
    }

    pub(in crate::engine) fn find(&mut self, name: &str, verdict: Verdict, detail: impl Into<String>) {
        self.checks.push(Check { name: name.into(), verdict, detail: detail.into() });
    }

    pub(in crate::engine) fn advise(&mut self, change: impl Into<String>, why: impl Into<String>) {
        self.advice.push(Advice { change: change.into(), why: why.into() });
    }

    pub(in crate::engine) fn failed(self, error: &EngineError) -> Self {
        Self { fault: Some(error.to_string()), ..self }
    }

    pub fn is_sound(&self) -> bool {
        self.fault.is_none() && self.checks.iter().all(|check| check.verdict != Verdict::Broken)
    }
}
