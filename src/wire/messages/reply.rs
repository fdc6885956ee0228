//! Replies and errors in the Messages API's shapes.

use serde_json::{Value, json};

use crate::digest::Digest;
use crate::wire::foreign::{Ending, Events, Kind, Part, Step, Teller};
use crate::wire::mend::as_object;
use crate::wire::{Counts, Overflow, explanation};

/// Some clients do not echo a thinking block that has no signature.
const SIGNATURE: &str = "a2VlcHdhcm0=";

pub struct Telling {
    id: String,
    model: Value,
    stop_sequences: Vec<Value>,
}

impl Telling {
    pub fn new(request: &Value) -> Self {
        let stop_sequences = request["stop_sequences"].as_array().cloned().unwrap_or_default();
        let model = request["model"].as_str().unwrap_or_default().into();
        Self { id: format!("msg_{}", Digest::random()), model, stop_sequences }
    }

    fn message(&self, content: Vec<Value>, [reason, sequence]: [Value; 2], counts: Counts) -> Value {
        json!({
            "id": self.id, "type": "message", "role": "assistant", "model": self.model, "content": content,
            "stop_reason": reason, "stop_sequence": sequence, "usage": usage(counts),
        })
    }
}

impl Teller for Telling {
    fn begin(&self, events: &mut Events) {
        let message = self.message(Vec::new(), Default::default(), Counts::default());
        events.push("message_start", json!({"message": message}));
    }

    fn beat(&self, events: &mut Events) {
        events.push("ping", json!({}));
    }

    fn step(&self, events: &mut Events, index: usize, part: &Part, step: Step) {
        let mut grow = |delta: Value| events.push("content_block_delta", json!({"index": index, "delta": delta}));
        match (step, &part.kind) {
            (Step::Open, kind) => {
                events.push("content_block_start", json!({"index": index, "content_block": block(kind, "", "")}));
            }
            (Step::Grow(more), Kind::Reasoning) => grow(json!({"type": "thinking_delta", "thinking": more})),
            (Step::Grow(more), Kind::Text) => grow(json!({"type": "text_delta", "text": more})),
            (Step::Grow(more), Kind::Call { .. }) => grow(json!({"type": "input_json_delta", "partial_json": more})),
            (Step::Close { .. }, kind) => {
                if *kind == Kind::Reasoning {
                    grow(json!({"type": "signature_delta", "signature": SIGNATURE}));
                }
                events.push("content_block_stop", json!({"index": index}));
            }
        }
    }

    fn end(&self, events: &mut Events, parts: &[Part], ending: &Ending) -> Value {
        let sequence = self.stop_sequences.iter().find(|asked| asked.as_str() == ending.sequence.as_deref());
        let (reason, sequence) = match ending.reason.as_str() {
            "length" => ("max_tokens", None),
            "content_filter" => ("refusal", None),
            _ if parts.iter().any(|part| matches!(part.kind, Kind::Call { .. })) => ("tool_use", None),
            _ => (if sequence.is_some() { "stop_sequence" } else { "end_turn" }, sequence),
        };
        let delta = json!({"stop_reason": reason, "stop_sequence": sequence});
        events.push("message_delta", json!({"delta": delta, "usage": usage(ending.counts)}));
        events.push("message_stop", json!({}));
        let content = parts.iter().map(|part| block(&part.kind, &part.text, SIGNATURE)).collect();
        self.message(content, [reason.into(), json!(sequence)], ending.counts)
    }

    fn fail(&self, events: &mut Events, body: &Value) {
        let status = body["error"]["status"].as_u64().or(body["error"]["code"].as_u64());
        events.push("error", error(status.unwrap_or(500), body));
    }
}

/// A Chat error in this API's shape.
pub fn error(status: u64, body: &Value) -> Value {
    let overflow = Overflow::of(body);
    let kind = match status {
        _ if overflow.is_some() => "invalid_request_error",
        401 => "authentication_error",
        403 => "permission_error",
        404 => "not_found_error",
        413 => "request_too_large",
        429 => "rate_limit_error",
        503 | 529 => "overloaded_error",
        400..500 => "invalid_request_error",
        _ => "api_error",
    };
    let message = match overflow {
        Some(Overflow { prompt: Some(prompt), context: Some(context) }) if prompt >= context => {
            format!("prompt is too long: {prompt} tokens > {context} maximum")
        }
        Some(_) => format!("prompt is too long: {}", explanation(body)),
        None => explanation(body).into(),
    };
    json!({"type": "error", "error": {"type": kind, "message": message}})
}

fn block(kind: &Kind, text: &str, signature: &str) -> Value {
    match kind {
        Kind::Reasoning => json!({"type": "thinking", "thinking": text, "signature": signature}),
        Kind::Text => json!({"type": "text", "text": text}),
        Kind::Call { id, name, .. } => json!({"type": "tool_use", "id": id, "name": name, "input": as_object(text)}),
    }
}

/// Here the input tokens are those that were not cached.
fn usage(counts: Counts) -> Value {
    let prompt = counts.prompt.unwrap_or(0);
    let cached = counts.cached.unwrap_or(0).min(prompt);
    json!({
        "input_tokens": prompt - cached, "cache_creation_input_tokens": 0, "cache_read_input_tokens": cached,
        "output_tokens": counts.generated.unwrap_or(0),
    })
}
