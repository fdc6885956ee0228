//! Differences that change no meaning.

use serde_json::Value;

use super::{Change, Place, Verdict};
use crate::wire::{REASONING, canonical};

pub fn judge(change: &Change<'_>) -> Option<Verdict> {
    let Place::Message { old, new, .. } = &change.place else { return None };
    // Most templates leave out older reasoning anyway.
    let verdict = || if same_extras(&old.value, &new.value) { Verdict::Keep } else { Verdict::Replace };
    (old.message.meaning == new.message.meaning).then(verdict)
}

/// Whether two messages are alike in all that a message's meaning leaves out: reasoning, and fields unknown to keepwarm.
fn same_extras(one: &Value, other: &Value) -> bool {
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
    let media = |message: &Value| {
        let parts = message["content"].as_array().into_iter().flatten();
        let parts = parts.filter(|part| part.is_object() && !part["text"].is_string());
        parts.map(|part| bare(part.clone(), &[])).collect::<Vec<_>>()
    };
    same_extras(one, other) && one["name"] == other["name"] && media(one) == media(other)
}

/// The client's echo of a reply with the calls' arguments as the engine wrote them, if it has spelt them otherwise.
pub fn with_arguments_of(reply: &Value, mut echo: Value) -> Option<String> {
    let mut is_respelt = false;
    for (call, written) in echo.get_mut("tool_calls")?.as_array_mut()?.iter_mut().zip(reply["tool_calls"].as_array()?) {
        let (arguments, written) = (call.pointer_mut("/function/arguments")?, &written["function"]["arguments"]);
        is_respelt |= std::mem::replace(arguments, written.clone()) != *written;
    }
    is_respelt.then(|| echo.to_string())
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
    fn outer_white_space_is_kept_and_dropped_reasoning_is_replaced() {
        assert_eq!(verdicts(&["a", "<think>hm</think>b"], &[" a\n", "b", "c"], 0), [Keep, Replace]);
    }
}
