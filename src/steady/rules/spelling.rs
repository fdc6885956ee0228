//! Differences that change no meaning.

use serde_json::Value;

use super::{Change, Place, Verdict};
use crate::wire::mend::is_object;
use crate::wire::{REASONING, canonical};

pub fn judge(change: &Change<'_>) -> Option<Verdict> {
    let Place::Message { old, new, .. } = &change.place else { return None };
    let is_held = || change.context.patterns.hold.order && same_extras(&old.value, &new.value);
    let verdict = || if is_held() { Verdict::Keep } else { Verdict::Replace };
    (old.message.meaning == new.message.meaning).then(verdict)
}

/// Whether two messages are alike in all that a message's meaning leaves out: reasoning, and fields unknown to keepwarm.
pub fn same_extras(one: &Value, other: &Value) -> bool {
    let extras = |message: &Value| {
        let mut extras = bare(message.clone(), &["content", "tool_calls", "name"]);
        for name in REASONING {
            if let Some(reasoning) = extras.get_mut(name) {
                *reasoning = reasoning.as_str().map(str::trim).into();
            }
        }
        let inline = message["content"].as_str().and_then(|text| text.split_once("</think>"));
        (extras, inline.map(|(reasoning, _)| reasoning.trim().to_owned()))
    };
    // A message that is not Rust text reads as null, and is known only by its bytes.
    one.is_object() && extras(one) == extras(other)
}

/// Whether two messages differ in nothing but their text.
pub fn same_but_for_text(one: &Value, other: &Value) -> bool {
    same_extras(one, other) && one["name"] == other["name"] && media(one) == media(other)
}

/// The parts that are not text.
pub fn media(message: &Value) -> Vec<Value> {
    let parts = message["content"].as_array().into_iter().flatten();
    let parts = parts.filter(|part| part.is_object() && !part["text"].is_string());
    parts.map(|part| bare(part.clone(), &[])).collect()
}

/// Gives the calls in the client's echo of a reply their arguments as the engine wrote them, if it can read those.
pub fn restore_arguments(reply: &Value, echo: &mut Value) {
    let calls = echo.get_mut("tool_calls").and_then(Value::as_array_mut).into_iter().flatten();
    for (call, written) in calls.zip(reply["tool_calls"].as_array().into_iter().flatten()) {
        let is_readable = written["function"]["arguments"].as_str().is_none_or(is_object);
        if let Some(arguments) = call.pointer_mut("/function/arguments").filter(|_| is_readable) {
            arguments.clone_from(&written["function"]["arguments"]);
        }
    }
}

/// In canonical form, without these fields, empty ones and cache markers.
pub fn bare(mut value: Value, left_out: &[&str]) -> Value {
    let is_empty = |value: &Value| value.is_null() || value == "" || value.as_array().is_some_and(Vec::is_empty);
    if let Some(fields) = value.as_object_mut() {
        fields.retain(|name, value| name != "cache_control" && !left_out.contains(&name.as_str()) && !is_empty(value));
    }
    canonical(value)
}

#[cfg(test)]
mod tests {
    use super::super::Verdict::*;
    use super::super::verdicts;

    #[test]
    fn outer_white_space_is_kept_and_changed_reasoning_is_replaced() {
        assert_eq!(verdicts(&["a", "<think>hm</think>b"], &[" a\n", "<think>ha</think>b", "c"], 0), [Keep, Replace]);
    }
}
