//! Recognises an engine's refusal of a prompt that is too long, and words it so that agents recognise it too.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::sse::{EventEnds, data_of};
use super::{ChatRequest, Fields, explanation};

/// Each is followed by the context's size, if the engine gives that.
const WORDINGS: [&str; 13] = [
    "exceeds the available context size",
    "longer than the model's context length",
    "maximum allowed length",
    "maximum context length",
    // vLLM
    "longer than the maximum model length",
    "context length is only",
    // oMLX
    "exceeds max context window",
    "context_limit=",
    // LM Studio
    "context length of only",
    ">= n_ctx",
    "initial prompt is greater than the context length",
    // Ollama
    "prompt is longer than the context length",
    "input length exceeds the context length",
];
const BEFORE_PROMPT: [&str; 10] = [
    "resulted in",
    "request (",
    "input (",
    "Input length (",
    "a total of",
    "prompt (length",
    "too long:",
    "input_tokens=",
    "keep the first",
    "n_keep",
];
/// Agents look for OpenAI's words.
const OPENING: &str = "This model's maximum context length is";

const ERROR_STARTS: [&[u8]; 2] = [b"data: {\"error\"", b"event: error"];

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
            context: figure("n_ctx", &WORDINGS).or_else(|| number_after(&" tokens > ")).filter(|tokens| *tokens >= 256),
        })
    }
}

/// Whether a refusal is for a prompt that is too long; and if so the context, where the engine gives it.
pub fn overflow(status: u16, body: &[u8]) -> Option<Option<usize>> {
    let body = (status >= 400).then(|| serde_json::from_slice(body).ok())??;
    Some(Overflow::of(&body)?.context)
}

/// Some engines refuse a prompt that fits, because the longest reply that it allows would not. This gives the request's
/// limits lowered to the room that is left; where the refusal does not tell how much that is, they are lifted, and the
/// engine stops at its context. `None` for any other refusal, and if too little room is left for a useful reply.
pub fn lower_limits(refusal: &[u8], request: &ChatRequest) -> Option<Fields> {
    /// Compaction leaves at least this share of the context.
    const LEAST_SHARE: usize = 32;
    static PATTERNS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        let reply = r"(for|in) the completion|requested \d+ output tokens|max_completion_tokens'? is too large|max_tokens=\d+ (exceeds|cannot be)";
        let prompt =
            r"(\d+) (?:tokens from the input|in the messages)|(?:has|contains) (\d+) input tokens|input_tokens=(\d+)";
        [reply, prompt].map(|pattern| Regex::new(pattern).expect("the pattern is valid"))
    });

    let (body, [names_reply, gives_prompt]) = (serde_json::from_slice(refusal).ok()?, &*PATTERNS);
    let message = Some(explanation(&body)).filter(|message| names_reply.is_match(message))?;
    let prompt = gives_prompt.captures(message).and_then(|found| found.extract::<1>().1[0].parse::<usize>().ok());
    let room = match Overflow::of(&body).and_then(|overflow| overflow.context).zip(prompt) {
        // Older versions of SGLang refuse a total that equals the context.
        Some((context, prompt)) => Some(context.checked_sub(prompt + 1).filter(|room| *room >= context / LEAST_SHARE)?),
        None => None,
    };
    let is_over = |name: &&str| request.get::<usize>(name).is_some_and(|limit| Some(limit) > room);
    let names = ["max_tokens", "max_completion_tokens"].into_iter().filter(is_over);
    Some(names.map(|name| (name, Value::from(room).to_string())).collect()).filter(|fields: &Fields| !fields.is_empty())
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
    let (error, rest) = opening_error(chunk)?;
    Some([format!("data: {}\n\n", reworded(&error)?).as_bytes(), rest].concat())
}

/// The data of the error event with which a piece of a stream begins, and what follows it.
pub fn opening_error(chunk: &[u8]) -> Option<(Vec<u8>, &[u8])> {
    let chunk = ERROR_STARTS.iter().any(|start| chunk.starts_with(start)).then_some(chunk)?;
    let (event, rest) = chunk.split_at(EventEnds::default().within(chunk).next()?);
    Some((data_of(event)?.into(), rest))
}

/// Whether a stream that begins so may yet turn out to begin with an error event.
pub fn may_open_with_error(start: &[u8]) -> bool {
    const LONGEST: usize = 64 << 10;

    let is_alike = |opening: &&[u8]| start.starts_with(opening) || opening.starts_with(start);
    ERROR_STARTS.iter().any(is_alike) && start.len() < LONGEST && EventEnds::default().within(start).next().is_none()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_engines_overflow_gives_the_figures_that_it_has() {
        let (both, neither) = ((Some(9000), Some(8192)), (None, None));
        for (message, figures) in [
            ("The decoder prompt (length 9000) is longer than the maximum model length of 8192.", both),
            ("Prompt too long: 9000 tokens exceeds max context window of 8192 tokens", both),
            ("Prompt is too long: 9000 tokens > 8192 maximum context length", both),
            ("Prompt leaves no completion capacity: input_tokens=9000, context_limit=8192", both),
            ("Trying to keep the first 9000 tokens ... loaded with context length of only 8192 tokens", both),
            ("Cannot truncate prompt with n_keep (9000) >= n_ctx (8192)", both),
            ("... initial prompt is greater than the context length (n_keep: 9000>= n_ctx: 8192).", both),
            ("the prompt is longer than the context length currently available to the model; ...", neither),
            ("the input length exceeds the context length", neither),
            ("the request exceeds the available context size, try increasing it", neither),
        ] {
            for body in [json!({"error": {"message": message}}), json!({"error": message}), json!({"detail": message})]
            {
                let found = Overflow::of(&body).map(|found| (found.prompt, found.context));
                assert_eq!(found, Some(figures), "{body}");
                assert_eq!(overflow(500, body.to_string().as_bytes()), Some(figures.1));
            }
        }
        assert_eq!(overflow(500, br#"{"error": "failed to allocate a context of 8192 tokens"}"#), None);
    }

    #[test]
    fn a_limit_that_does_not_fit_is_lowered_unless_the_prompt_fills_the_context() {
        let request = json!({"messages": [{"role": "user", "content": "Hi"}], "max_tokens": 32000});
        let request = ChatRequest::parse(request.to_string()).unwrap();
        let lowered = |message: &str| {
            let fields = lower_limits(json!({"message": message}).to_string().as_bytes(), &request)?;
            assert_eq!(Vec::from_iter(fields.iter().map(|(name, _)| *name)), ["max_tokens"]);
            Some(fields[0].1.clone())
        };
        let sglang = |prompt: usize| {
            let total = prompt + 32000;
            format!(
                "maximum context length of 32768 tokens. You requested a total of {total} tokens: {prompt} tokens \
                 from the input messages and 32000 tokens for the completion."
            )
        };
        let omlx = "max_tokens=32000 exceeds available_tokens=31518 for input_tokens=1250 and context_limit=32768";
        assert_eq!([&sglang(1250), omlx].map(lowered), [Some("31517".into()), Some("31517".into())]);
        assert_eq!([32700, 40000].map(|prompt| lowered(&sglang(prompt))), [None, None]);
        for vague in [
            "max_completion_tokens is too large: 32000.This model supports at most 8192 completion tokens.",
            "maximum context length is 32768 tokens. However, you requested 32000 output tokens and your prompt \
             contains at least 769 input tokens",
        ] {
            assert_eq!(lowered(vague).unwrap(), "null");
        }
        assert_eq!(lowered("max_tokens must be at least 1, got 0."), None);
    }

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
