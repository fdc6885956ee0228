//! Messages that stand for ones not yet written, so that a template will render what comes before them.

use std::sync::LazyLock;

use serde_json::{Value, json};

use crate::digest::Digest;

/// Random, so that no conversation contains it.
static TEXT: LazyLock<String> = LazyLock::new(|| format!("Z{}", Digest::random()));

/// The text of every stand-in.
pub fn text() -> &'static str {
    &TEXT
}

pub fn user() -> String {
    json!({"role": "user", "content": text()}).to_string()
}

/// What follows `message`: its first tool call's result, or else the person's next message.
pub fn after(message: &Value) -> Vec<String> {
    vec![message["tool_calls"][0]["id"].as_str().map_or_else(user, tool_result)]
}

fn tool_result(call: &str) -> String {
    json!({"role": "tool", "tool_call_id": call, "content": text()}).to_string()
}

/// A reply and what follows it: a tool's result inside a tool loop, and otherwise the person's next message.
pub fn exchange(in_tool_loop: bool) -> Vec<String> {
    /// Some templates insist on nine letters or digits.
    const CALL: &str = "call00000";

    let mut reply = json!({"role": "assistant", "content": text()});
    if in_tool_loop {
        reply["tool_calls"] =
            json!([{"id": CALL, "type": "function", "function": {"name": text(), "arguments": "{}"}}]);
    }
    vec![reply.to_string(), if in_tool_loop { tool_result(CALL) } else { user() }]
}
