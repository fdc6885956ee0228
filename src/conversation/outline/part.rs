//! Takes a message apart into its reasoning, its words and its tool calls, so that none can hide another.

use serde::Serialize;
use serde_json::Value;

use super::row::Text;
use crate::wire::{ChatRequest, Message, Role, arguments_of, calls, reasoning_of, text_of};

/// Characters of a call's arguments that a result repeats.
const GLIMPSE: usize = 120;

#[derive(Serialize, utoipa::ToSchema)]
pub struct Part {
    kind: PartKind,
    /// Asks for this part whole.
    key: String,
    /// The tool's, for a call.
    name: Option<String>,
    text: Text,
}

#[derive(Serialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
enum PartKind {
    Reasoning,
    Media,
    Text,
    Call,
}

/// The call that a result belongs to.
#[derive(Serialize, utoipa::ToSchema)]
pub struct Called {
    /// The position of the message that made it.
    at: usize,
    name: String,
    /// Their start.
    arguments: String,
}

/// `whole` may name the message by its `id`, or a part by its key.
pub fn parts(request: &ChatRequest, message: &Message, id: &str, whole: &[String]) -> Vec<Part> {
    let value = request.value_of(message);
    let said = text_of(&value);
    let tagged = said.strip_prefix("<think>").and_then(|rest| rest.split_once("</think>"));
    let (thought, said) = tagged.filter(|_| message.role == Role::Assistant).unwrap_or(("", &said));
    let media = if message.has_media { "An image or a file" } else { "" };
    let texts = [
        (PartKind::Reasoning, reasoning_of(&value).unwrap_or_default()),
        (PartKind::Reasoning, thought.trim()),
        (PartKind::Media, media),
        (PartKind::Text, said.trim()),
    ];
    let texts = texts.into_iter().filter(|(_, text)| !text.is_empty()).map(|(kind, text)| (kind, None, text.into()));
    let made = calls(&value).map(|(_, call)| (PartKind::Call, Some(name_of(call)), arguments_of(call).join("\n")));
    let part = |(index, (kind, name, text))| {
        let key = format!("{id}.{index}");
        let text = Text::clipped(text, whole.iter().any(|whole| *whole == key || whole == id));
        Part { kind, key, name, text }
    };
    texts.chain(made).enumerate().map(part).collect()
}

/// For the message at this position, if it is a result. Some engines repeat ids, so only the last reply counts.
pub fn called(request: &ChatRequest, at: usize) -> Option<Called> {
    let result = request.history().get(at).filter(|message| message.role == Role::Tool)?;
    let at = request.history()[..at].iter().rposition(|message| message.role == Role::Assistant)?;
    let (result, reply) = (request.value_of(result), request.value_of(&request.history()[at]));
    let (_, call) = calls(&reply).find(|(id, _)| *id == result["tool_call_id"].as_str().unwrap_or_default())?;
    Some(Called { at, name: name_of(call), arguments: arguments_of(call).join(", ").chars().take(GLIMPSE).collect() })
}

fn name_of(call: &Value) -> String {
    call["name"].as_str().unwrap_or("unnamed").into()
}
