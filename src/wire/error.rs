//! Error bodies in OpenAI's shape.

use serde_json::{Value, json};

use super::Overflow;

const MOST_CHARACTERS: usize = 300;

/// Always nested under `error`: some agents take any flat-bodied 400 for a context overflow.
pub fn error_body(kind: &str, code: &str, message: &str) -> Value {
    json!({ "error": { "message": message, "type": kind, "param": null, "code": code } })
}

/// The nested form of one of SGLang's flat errors, or of an overflow that is only a text; `None` for any other body.
pub fn nested(body: &[u8]) -> Option<Value> {
    let body: Value = serde_json::from_slice(body).ok()?;
    if body["object"] != "error" && !body["error"].is_object() {
        return Overflow::of(&body).map(|_| error_body("invalid_request_error", Overflow::CODE, explanation(&body)));
    }
    let mut flat = body.as_object()?.clone();
    flat.shift_remove("object").filter(|object| object == "error" && !flat.contains_key("error"))?;
    flat.get("message")?;
    let mut body = json!({"error": flat});
    if Overflow::of(&body).is_some() {
        body["error"]["code"] = Overflow::CODE.into();
    }
    Some(body)
}

/// Any error's body as one that has an object under `error`.
pub fn as_error(body: &[u8]) -> Value {
    let parsed: Value = serde_json::from_slice(body).unwrap_or_default();
    if parsed["error"].is_object() {
        return parsed;
    }
    let text: String = String::from_utf8_lossy(body).trim().chars().take(MOST_CHARACTERS).collect();
    let message = if message(&parsed).is_some() || text.is_empty() { explanation(&parsed) } else { &text };
    error_body("server_error", "backend_failed", message)
}

/// What an engine's error says, in a few words.
pub fn complaint(body: &[u8]) -> String {
    explanation(&serde_json::from_slice(body).unwrap_or_default()).chars().take(MOST_CHARACTERS).collect()
}

/// All that an error says.
pub fn explanation(body: &Value) -> &str {
    message(body).unwrap_or("no reason given")
}

fn message(body: &Value) -> Option<&str> {
    [&body["error"]["message"], &body["message"], &body["error"], &body["detail"]].into_iter().find_map(Value::as_str)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn code_for(message: &str) -> Value {
        let flat = json!({"object": "error", "message": message, "type": "BadRequestError", "code": 400});
        nested(flat.to_string().as_bytes()).unwrap()["error"]["code"].take()
    }

    #[test]
    fn only_an_overflow_gets_the_code_that_agents_compact_on() {
        for message in [
            "Input length (9030 tokens) exceeds the maximum allowed length (8186 tokens).",
            "Requested token count exceeds the model's maximum context length of 8192 tokens.",
            "The input (9030 tokens) is longer than the model's context length (8192 tokens).",
        ] {
            assert_eq!(code_for(message), "context_length_exceeded");
        }
        assert_eq!(code_for("temperature must be non-negative"), 400);
    }

    #[test]
    fn any_other_body_is_left_alone() {
        let both = r#"{"object":"error","message":"a","error":{"message":"b"}}"#;
        for body in [r#"{"error":{"message":"a"}}"#, both, r#"{"detail":"Not Found"}"#, "[]", "Bad Gateway", ""] {
            assert_eq!(nested(body.as_bytes()), None, "{body}");
        }
    }
}
