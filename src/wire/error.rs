//! Error bodies in OpenAI's shape.

use serde_json::{Value, json};

/// Always nested under `error`: some agents take any flat-bodied 400 for a context overflow.
pub fn error_body(kind: &str, code: &str, message: &str) -> Value {
    json!({ "error": { "message": message, "type": kind, "param": null, "code": code } })
}
