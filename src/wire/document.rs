//! Files that people hand to keepwarm: a request in any of the three APIs, its messages, or a system prompt as text.

use bytes::Bytes;
use serde_json::json;

use super::foreign::{Api, Field, Source};
use super::scan::scan;
use super::{BadRequest, Bounds, ChatRequest, json_object, messages, responses};

impl ChatRequest {
    /// A whole request, or only its array of messages or input items.
    pub fn from_json(text: &str) -> Result<Self, BadRequest> {
        Self::from_json_within(text, Bounds::NONE)
    }

    pub fn from_json_within(text: &str, bounds: Bounds) -> Result<Self, BadRequest> {
        scan(as_chat(text.trim_start_matches('\u{feff}'), bounds)?, &[], bounds)
    }

    /// JSON as above, or else a system prompt. What opens like JSON but is broken is an error, not a prompt.
    pub fn from_document(text: &str) -> Result<Self, BadRequest> {
        let text = text.trim_start_matches('\u{feff}');
        let mut opening = text.chars().filter(|c| !c.is_whitespace());
        match (opening.next(), opening.next()) {
            (None, _) => Err(BadRequest::Empty),
            (Some('{'), Some('"' | '}')) | (Some('['), Some('{' | ']')) => Self::from_json(text),
            _ => Self::parse(json!({"messages": [{"role": "system", "content": text}]}).to_string()),
        }
    }
}

/// The body that the same request to its own route would have become.
fn as_chat(text: &str, bounds: Bounds) -> Result<Bytes, BadRequest> {
    const LISTS: &[&str] = &[messages::LIST, responses::LIST];

    let is_array = text.trim_start().starts_with('[');
    if is_array {
        // Checked alone first, so that an error has the file's own line and column.
        serde_json::from_str::<serde::de::IgnoredAny>(text).map_err(|error| BadRequest::Json(error.to_string()))?;
    }
    let body_with = |list| if is_array { json_object([(list, text.as_bytes())]) } else { text.into() };
    let body = body_with(messages::LIST);
    let source = Source::read(&body, LISTS, bounds)?;
    if let Some(id) = Field::body(&source.fields)?.get("previous_response_id").given() {
        return Err(id.refuse("a file must hold the whole history").into());
    }
    Ok(match Api::of(&source)? {
        Api::Messages => messages::to_chat(&source)?.chat,
        Api::Responses if is_array => {
            responses::to_chat(&Source::read(&body_with(responses::LIST), LISTS, bounds)?, None, Default::default())?
                .0
                .chat
        }
        Api::Responses if source.fields.get(responses::LIST).or(source.fields.get("instructions")).is_some() => {
            responses::to_chat(&source, None, Default::default())?.0.chat
        }
        Api::Chat | Api::Responses => body.into(),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use crate::wire::foreign::tests::{from_messages, from_responses};

    fn read(file: &Value) -> Result<Bytes, String> {
        let request = ChatRequest::from_document(&file.to_string()).map_err(|error| error.to_string())?;
        // The commands send on what they have read, and the server reads it again.
        assert_eq!(ChatRequest::from_json(str::from_utf8(request.body()).unwrap()).unwrap().body(), request.body());
        Ok(request.body().clone())
    }

    fn said(role: &str, part: Value) -> Value {
        json!({"role": role, "content": [part]})
    }

    #[test]
    fn any_one_sign_of_the_messages_api_is_enough() {
        let hi = json!([{"role": "user", "content": "Hi"}]);
        for request in [
            json!({"system": "Never push.", "messages": hi}),
            json!({"system": [{"type": "text", "text": "Never push."}], "messages": hi}),
            json!({"tools": [{"name": "f", "input_schema": {}}], "messages": hi}),
        ] {
            assert_eq!(read(&request).unwrap(), from_messages(&request).unwrap());
        }
        for message in [
            said("assistant", json!({"type": "tool_use", "id": "c", "name": "f", "input": {}})),
            said("assistant", json!({"type": "thinking", "thinking": "Hm"})),
            said("user", json!({"type": "tool_result", "tool_use_id": "c", "content": "7"})),
            said("user", json!({"type": "image", "source": {"type": "url", "url": "u"}})),
        ] {
            let request = json!({"messages": [message]});
            for file in [&request, &request["messages"]] {
                assert_eq!(read(file).unwrap(), from_messages(&request).unwrap());
            }
        }
    }

    #[test]
    fn so_is_any_one_of_the_responses_api() {
        for request in [json!({"input": "Hi"}), json!({"instructions": "Never push."})] {
            assert_eq!(read(&request).unwrap(), from_responses(&request, None).unwrap().0);
        }
        for item in [
            json!({"type": "function_call", "call_id": "c", "name": "f", "arguments": "{}"}),
            said("user", json!({"type": "input_image", "image_url": "u"})),
        ] {
            let request = json!({"input": [item]});
            for file in [&request, &request["input"]] {
                assert_eq!(read(file).unwrap(), from_responses(&request, None).unwrap().0);
            }
        }
    }

    #[test]
    fn chat_stays_as_it_is_even_with_anothers_blocks_in_it() {
        let block = said("assistant", json!({"type": "tool_use", "id": "c"}));
        let request = json!({"thinking": {"type": "enabled"}, "messages": [block, {"role": "tool", "content": "7"}]});
        assert_eq!(read(&request).unwrap(), request.to_string());
    }

    #[test]
    fn what_would_be_lost_is_refused_by_name() {
        let (hi, calls) =
            (json!([{"role": "user", "content": "Hi"}]), json!([{"role": "assistant", "tool_calls": []}]));
        for (file, name) in [
            (json!({"system": "a", "messages": calls}), "`system`"),
            (json!({"input": calls}), "`input`"),
            (json!({"system": "a", "input": "Hi"}), "`system`"),
            (json!({"instructions": "a", "messages": hi}), "`messages`"),
            (json!({"input": "Hi", "previous_response_id": "resp_1"}), "`previous_response_id`"),
            (json!({"input": "Hi", "conversation": "c"}), "`conversation`"),
        ] {
            let error = read(&file).unwrap_err();
            assert!(error.contains(name), "{error}");
        }
    }
}
