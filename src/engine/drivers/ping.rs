//! Asks `warming.prompt` by the chat route.

use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::Common;
use crate::engine::WarmResult;
use crate::engine::link::{EngineError, Link, fetch};
use crate::plan::{PING_REPLY, WarmOutcome};
use crate::telemetry::{self, Source};
use crate::turn::Purpose;
use crate::wire::{ChatRequest, Counts};

/// Puts `question` after a request that has been `warmed` to its end, and throws the answer away.
pub async fn ping(
    common: &Common,
    link: &Link,
    request: &ChatRequest,
    question: Option<Vec<String>>,
    warmed: WarmResult,
    stop: &CancellationToken,
) -> Result<WarmResult, EngineError> {
    let Some(question) = question.filter(|_| warmed.outcome == WarmOutcome::Warm) else { return Ok(warmed) };
    let model = common.models.lock().label(request.get("model"));
    let body = request.rebuilt(request.messages().len(), &question, &[("max_tokens", PING_REPLY.to_string())]);
    let Some(answer) = stop.run_until_cancelled(fetch::<Value>(link.post("/v1/chat/completions", body))).await else {
        return Ok(WarmResult::of(WarmOutcome::Interrupted));
    };
    let mut counts = Counts::default();
    counts.absorb(&answer?);
    if let Some((prompt, cached)) = counts.prompt.zip(counts.cached) {
        telemetry::tokens(Source { backend: &common.name, model: &model }, Purpose::Warm, prompt, cached);
    }
    Ok(warmed)
}
