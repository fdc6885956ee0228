//! What warming a line came to, on any kind of engine.

use std::ops::Range;

use serde_json::Value;

use super::link::{EngineError, Link, fetch};
use crate::plan::{PING_REPLY, WarmOutcome};
use crate::store::Purpose;
use crate::telemetry::{self, Source};
use crate::wire::{ChatRequest, Counts};

pub struct WarmResult {
    pub outcome: WarmOutcome,
    /// The line's length.
    pub tokens: usize,
    pub read: usize,
    pub restored: usize,
    /// The stretch of the line that was not resident before.
    pub placed: Range<usize>,
    pub failure: Option<EngineError>,
}

impl WarmResult {
    pub fn of(outcome: WarmOutcome) -> Self {
        Self { outcome, tokens: 0, read: 0, restored: 0, placed: 0..0, failure: None }
    }
}

/// Puts `warming.prompt` after a request, and throws the answer away.
pub async fn ping(link: &Link, source: Source<'_>, request: &ChatRequest, more: &[String]) -> Result<(), EngineError> {
    let body = request.rebuilt(request.messages().len(), more, &[("max_tokens", PING_REPLY.to_string())]);
    let mut counts = Counts::default();
    counts.absorb(&fetch::<Value>(link.post("/v1/chat/completions", body)).await?);
    counts
        .prompt
        .zip(counts.cached)
        .inspect(|(prompt, cached)| telemetry::tokens(source, Purpose::Warm, *prompt, *cached));
    Ok(())
}
