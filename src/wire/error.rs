//! Error bodies in OpenAI's shape.

use serde_json::{Value, json};

const OVERFLOW: [&str; 3] =
    ["maximum context length", "longer than the model's context length", "maximum allowed length"];

/// Always nested under `error`: some agents take any flat-bodied 400 for a context overflow.
pub fn error_body(kind: &str, code: &str, message: &str) -> Value {
    json!({ "error": { "message": message, "type": kind, "param": null, "code": code } })
}

/// The nested form of one of SGLang's flat errors; `None` for any other body.
pub fn nested(body: &[u8]) -> Option<Value> {
    let mut flat: serde_json::Map<String, Value> = serde_json::from_slice(body).ok()?;
    flat.shift_remove("object").filter(|object| object == "error" && !flat.contains_key("error"))?;
    if flat.get("message")?.as_str().is_some_and(|message| OVERFLOW.iter().any(|words| message.contains(words))) {
        flat.insert("code".into(), "context_length_exceeded".into());
    }
    Some(json!({"error": flat}))
}

/// What an engine's error says, in a few words.
pub fn complaint(body: &[u8]) -> String {
    let body: Value = serde_json::from_slice(body).unwrap_or_default();
    let message = [&body["error"]["message"], &body["message"], &body["error"]].into_iter().find_map(Value::as_str);
    message.unwrap_or("no reason given").chars().take(300).collect()
}

/// Whether a refusal is for a prompt that is too long; and if so the context, where the engine gives it.
pub fn overflow(status: u16, body: &[u8]) -> Option<Option<usize>> {
    let (error, message) = (
        (400..500).contains(&status).then(|| serde_json::from_slice::<Value>(body).ok())??["error"].take(),
        complaint(body),
    );
    let is_overflow = error["type"] == "exceed_context_size_error"
        || error["code"] == "context_length_exceeded"
        || OVERFLOW.iter().chain(&["exceeds the available context size"]).any(|words| message.contains(words));
    let number_after = |words: &str| {
        message.split_once(words)?.1.split(|c: char| !c.is_ascii_digit()).find_map(|run| run.parse().ok())
    };
    let stated =
        error["n_ctx"].as_u64().map(|tokens| tokens as usize).or_else(|| OVERFLOW.into_iter().find_map(number_after));
    is_overflow.then_some(stated.filter(|tokens| *tokens >= 256))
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
