//! Error bodies in OpenAI's shape.

use serde_json::{Value, json};

/// Always nested under `error`: some agents take any flat-bodied 400 for a context overflow.
pub fn error_body(kind: &str, code: &str, message: &str) -> Value {
    json!({ "error": { "message": message, "type": kind, "param": null, "code": code } })
}

/// The nested form of one of SGLang's flat errors; `None` for any other body.
pub fn nested(body: &[u8]) -> Option<Value> {
    const OVERFLOW: [&str; 3] =
        ["maximum context length", "longer than the model's context length", "maximum allowed length"];

    let mut flat: serde_json::Map<String, Value> = serde_json::from_slice(body).ok()?;
    flat.shift_remove("object").filter(|object| object == "error" && !flat.contains_key("error"))?;
    if flat.get("message")?.as_str().is_some_and(|message| OVERFLOW.iter().any(|words| message.contains(words))) {
        flat.insert("code".into(), "context_length_exceeded".into());
    }
    Some(json!({"error": flat}))
}
