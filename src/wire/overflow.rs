//! Recognises an engine's refusal of a prompt that is too long, and words it so that agents recognise it too.

use serde_json::Value;

use super::explanation;
use super::sse::{EventEnds, data_of};

/// Each is followed by the context's size.
const WORDINGS: [&str; 4] = [
    "exceeds the available context size",
    "longer than the model's context length",
    "maximum allowed length",
    "maximum context length",
];
const BEFORE_PROMPT: [&str; 5] = ["resulted in", "request (", "input (", "Input length (", "a total of"];
/// Agents look for OpenAI's words.
const OPENING: &str = "This model's maximum context length is";

/// In tokens, as far as the engine says.
#[derive(Clone, Copy)]
pub struct Overflow {
    pub prompt: Option<usize>,
    pub context: Option<usize>,
}

impl Overflow {
    pub const CODE: &str = "context_length_exceeded";

    pub fn of(body: &Value) -> Option<Self> {
        let (error, message) = (&body["error"], explanation(body));
        let number_after = |words: &&str| {
            message.split_once(words)?.1.split(|c: char| !c.is_ascii_digit()).find_map(|run| run.parse().ok())
        };
        let figure = |field: &str, before: &[&str]| {
            error[field].as_u64().map(|tokens| tokens as usize).or_else(|| before.iter().find_map(number_after))
        };
        let is_overflow = error["type"] == "exceed_context_size_error"
            || error["code"] == Self::CODE
            || WORDINGS.iter().any(|words| message.contains(words));
        is_overflow.then(|| Self {
            prompt: figure("n_prompt_tokens", &BEFORE_PROMPT),
            context: figure("n_ctx", &WORDINGS).filter(|tokens| *tokens >= 256),
        })
    }
}

/// Whether a refusal is for a prompt that is too long; and if so the context, where the engine gives it.
pub fn overflow(status: u16, body: &[u8]) -> Option<Option<usize>> {
    let body = (400..500).contains(&status).then(|| serde_json::from_slice(body).ok())??;
    Some(Overflow::of(&body)?.context)
}

/// An overflow with OpenAI's code and opening words before the engine's own; `None` for any other body.
pub fn reworded(body: &[u8]) -> Option<Value> {
    let mut body = serde_json::from_slice(body).ok().filter(|body: &Value| body["error"].is_object())?;
    let Overflow { prompt, context } = Overflow::of(&body)?;
    let said = explanation(&body);
    if !said.starts_with(OPENING) {
        let context = context.map_or("too small".into(), |tokens| format!("{tokens} tokens"));
        let prompt = prompt.map(|tokens| format!(" However, your messages resulted in {tokens} tokens."));
        body["error"]["message"] = format!("{OPENING} {context}.{} ({said})", prompt.unwrap_or_default()).into();
    }
    body["error"]["code"] = Overflow::CODE.into();
    Some(body)
}

/// The same for a piece of a stream that begins with an error event.
pub fn reworded_event(chunk: &[u8]) -> Option<Vec<u8>> {
    let chunk = chunk.starts_with(b"data: {\"error\"").then_some(chunk)?;
    let (event, rest) = chunk.split_at(EventEnds::default().within(chunk).next()?);
    Some([format!("data: {}\n\n", reworded(&data_of(event)?)?).as_bytes(), rest].concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_first_event_is_reworded_whatever_ends_its_lines() {
        let error = r#"data: {"error":{"message":"It exceeds the available context size (4096 tokens)"}}"#;
        // The chunk ends inside a character.
        let rest = b"data: \xC3";
        for ending in ["\n\n", "\r\n\r\n"] {
            let chunk = reworded_event(&[error.as_bytes(), ending.as_bytes(), rest].concat()).unwrap();
            let event = str::from_utf8(chunk.strip_suffix(rest).unwrap()).unwrap();
            assert!(event.contains(&format!("{OPENING} 4096 tokens.")) && event.ends_with("}}\n\n"), "{event}");
        }
        assert_eq!(reworded_event(error.as_bytes()), None);
    }
}
