//! Tells which API a request from a file is written for, as no route says so.

use serde_json::Value;

use super::{Field, Source, Untranslatable};
use crate::wire::message::REASONING;
use crate::wire::{messages, read_json, responses};

#[derive(Clone, Copy, PartialEq)]
pub enum Api {
    Chat,
    Messages,
    Responses,
}

/// What the model is to read from these would be lost in any other API.
const OWN_FIELDS: [(&str, Api); 3] =
    [("system", Api::Messages), ("instructions", Api::Responses), (responses::LIST, Api::Responses)];

impl Api {
    /// Chat takes parts that it does not know as they are, so any sign of it outweighs the others' signs in messages.
    pub fn of(source: &Source) -> Result<Self, Untranslatable> {
        let (body, mut signs) = (Field::body(&source.fields)?, Vec::new());
        let items = [messages::LIST, responses::LIST].into_iter().filter_map(|name| source.list(name)).flatten();
        for item in items.filter_map(|json| read_json::<Value>(json).ok()) {
            signs.extend(of_message(&item));
            signs.extend(array(&item["content"]).filter_map(of_part));
        }
        signs.extend(array(&source.fields["tools"]).filter_map(of_tool));
        signs.extend(body.get("stop_sequences").given().map(|_| Self::Messages));

        let mut own = OWN_FIELDS.into_iter().filter_map(|(name, api)| Some((body.get(name).given()?, api)));
        let Some((field, api)) = own.next() else {
            let mut apis = [Self::Chat, Self::Responses, Self::Messages].into_iter();
            return Ok(apis.find(|api| signs.contains(api)).unwrap_or(Self::Chat));
        };
        if signs.contains(&Self::Chat) {
            Err(field.refuse("the rest is a Chat Completions request, in which it has to be one of the `messages`"))
        } else if own.any(|(_, other)| other != api) {
            Err(field.refuse("it belongs to the Messages API, and `input` and `instructions` to the Responses API"))
        } else {
            Ok(api)
        }
    }
}

fn of_message(message: &Value) -> Option<Api> {
    let mut fields = ["name", "tool_calls", "function_call"].into_iter().chain(REASONING);
    match message["role"].as_str() {
        None => message["type"].is_string().then_some(Api::Responses),
        Some("tool" | "function") => Some(Api::Chat),
        Some(_) => fields.any(|name| !message[name].is_null()).then_some(Api::Chat),
    }
}

fn of_part(part: &Value) -> Option<Api> {
    match part["type"].as_str()? {
        "image_url" | "video_url" | "input_audio" | "file" => Some(Api::Chat),
        "input_text" | "output_text" | "input_image" | "input_file" => Some(Api::Responses),
        kind => {
            let is_block = ["tool_use", "tool_result", "redacted_thinking"].iter().any(|end| kind.ends_with(end));
            (is_block || part["thinking"].is_string() || !part["source"].is_null()).then_some(Api::Messages)
        }
    }
}

fn of_tool(tool: &Value) -> Option<Api> {
    if tool["function"].is_object() { Some(Api::Chat) } else { tool.get("input_schema").map(|_| Api::Messages) }
}

fn array(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}
