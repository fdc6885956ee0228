//! What goes into a Chat stream whose headers were sent before the engine had answered.

use serde_json::{Value, json};

use super::error::as_error;

pub const BEAT_ID: &str = "chatcmpl-keepwarm";

/// A chunk that adds nothing to the reply. A comment would not do: some clients count only chunks as signs of life.
pub fn beat(model: &str, now: f64) -> String {
    let choices = json!([{"index": 0, "delta": {}, "finish_reason": null}]);
    let chunk = json!({"id": BEAT_ID, "object": "chat.completion.chunk", "created": now as u64, "model": model, "choices": choices});
    format!("data: {chunk}\n\n")
}

/// A response that is no stream, as the rest of one. An error carries the status that it would have had.
pub fn as_events(status: u16, body: &[u8]) -> String {
    let mut page: Value = serde_json::from_slice(body).unwrap_or_default();
    let Some(choices) = page.get_mut("choices").and_then(Value::as_array_mut).filter(|_| status < 300) else {
        let mut error = as_error(body);
        error["error"]["status"] = if status < 300 { 502 } else { status }.into();
        return format!("data: {error}\n\n");
    };
    for choice in choices.iter_mut().filter_map(Value::as_object_mut) {
        let mut delta = choice.shift_remove("message").unwrap_or_default();
        let calls = delta.get_mut("tool_calls").and_then(Value::as_array_mut).into_iter().flatten();
        for (index, call) in calls.filter_map(Value::as_object_mut).enumerate() {
            call.insert("index".into(), index.into());
        }
        choice.insert("delta".into(), delta);
    }
    page["object"] = "chat.completion.chunk".into();
    format!("data: {page}\n\ndata: [DONE]\n\n")
}
