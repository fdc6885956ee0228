//! Text for a block or an item that has no counterpart in Chat, such as a search that a hosted service made.

use serde_json::Value;

/// A longer run without white space is a file's bytes or a cipher.
const LONGEST_WORD: usize = 512;

/// These serve the protocol, and tell the model nothing.
const BOOKKEEPING: [&str; 7] = ["type", "id", "call_id", "tool_use_id", "cache_control", "signature", "caller"];

/// Its type, and what else it says as JSON.
pub fn outline(item: &Value) -> String {
    format!("[{}] {}", item["type"].as_str().unwrap_or_default(), substance(item))
}

/// Its fields, without what no model can read.
pub fn substance(item: &Value) -> Value {
    let mut fields = legible(item);
    fields
        .as_object_mut()
        .into_iter()
        .for_each(|fields| fields.retain(|name, _| !BOOKKEEPING.contains(&name.as_str())));
    fields
}

fn legible(value: &Value) -> Value {
    match value {
        Value::Object(fields) => {
            let open = fields.iter().filter(|(name, value)| !name.starts_with("encrypted") && !value.is_null());
            open.map(|(name, value)| (name.clone(), legible(value))).collect()
        }
        Value::Array(items) => items.iter().map(legible).collect(),
        Value::String(text) if text.len() > LONGEST_WORD && text.bytes().all(|byte| byte.is_ascii_graphic()) => {
            "…".into()
        }
        other => other.clone(),
    }
}
