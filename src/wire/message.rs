//! One message: where it lies in a body, how it is spelt and what it means.

use std::borrow::Cow;
use std::ops::Range;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::command::{Command, SIGNATURE, after_tags, is_marked};
use super::{BadRequest, Bounds, note, preface, read_json};
use crate::digest::Digest;

/// The fields in which engines return reasoning.
pub const REASONING: [&str; 2] = ["reasoning_content", "reasoning"];

/// The mark on an answer of keepwarm's own is random, so it says as much as a few sentences.
const MARK_WEIGHT: usize = 128;

/// What is known of a message without looking at its bytes again.
#[derive(Clone, Debug)]
pub struct Message {
    pub(super) span: Range<usize>,
    /// As [`Bounds::values`] counts them.
    pub(super) values: usize,
    pub role: Role,
    /// Of the exact bytes.
    pub spelling: Digest,
    /// Of the canonical form, which ignores what clients change when they echo a message.
    pub meaning: Digest,
    /// Roughly how many characters of it could not be guessed.
    pub weight: usize,
    pub has_media: bool,
    pub has_reasoning: bool,
    /// A person's message that reads as a chat command.
    pub is_command: bool,
    /// keepwarm's answer to one.
    pub is_own_answer: bool,
    /// A system message, or a user message that is wholly in tags, with nothing but text.
    pub is_remark: bool,
    /// It has words that keepwarm put before a reply.
    pub(super) has_preface: bool,
    /// A result with something in it that could pass for the tag of a note.
    pub has_note_tag: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    #[serde(alias = "developer")]
    System,
    User,
    Assistant,
    #[serde(alias = "function")]
    Tool,
    #[serde(other)]
    Other,
}

impl Message {
    /// Reads `raw`, valid JSON found at `offset` in its body.
    pub fn read(raw: &str, offset: usize) -> Result<Self, BadRequest> {
        Self::read_within(raw, offset, 0, Bounds::NONE)
    }

    /// `index` is its place among the messages.
    pub(super) fn read_within(raw: &str, offset: usize, index: usize, bounds: Bounds) -> Result<Self, BadRequest> {
        #[derive(Deserialize)]
        struct Outline {
            role: String,
        }

        let (values, refusal) = (bounds.count(raw.as_bytes(), 2)?, |problem| BadRequest::Message(index, problem));
        if !raw.starts_with('{') {
            return Err(refusal("must be an object"));
        }
        let Outline { role: name } =
            serde_json::from_str(raw).map_err(|_| refusal("needs a `role` that is a string"))?;
        let role = Role::deserialize(Value::from(name)).unwrap_or(Role::Other);
        let spelling = Digest::of(raw);
        let span = offset..offset + raw.len();
        let mut message = Self {
            span,
            values,
            role,
            spelling,
            meaning: spelling,
            weight: 0,
            has_media: false,
            has_reasoning: false,
            is_command: false,
            is_own_answer: false,
            is_remark: false,
            has_preface: false,
            has_note_tag: false,
        };
        // One with a number beyond any range is known by its bytes.
        let Ok(value) = read_json::<Value>(raw) else { return Ok(message) };
        if !matches!(value["content"], Value::Null | Value::String(_) | Value::Array(_)) {
            return Err(refusal("has a `content` that is neither a string, an array of parts nor null"));
        } else if !matches!(value["tool_calls"], Value::Null | Value::Array(_)) {
            return Err(refusal("has `tool_calls` that are not an array"));
        }
        for arguments in calls(&value).map(|(_, function)| string(&function["arguments"])) {
            if arguments.trim_start().starts_with(['{', '[']) {
                message.values += Bounds { depth: usize::MAX, ..bounds }.count(arguments.as_bytes(), 0)?;
                bounds.check_message_values(message.values)?;
            }
        }
        message.understand(value);
        Ok(message)
    }

    /// Copies as little as it can, as a text or an image may be most of a large body.
    fn understand(&mut self, mut value: Value) {
        let mut media = Vec::new();
        for part in value["content"].as_array_mut().into_iter().flatten().filter(|part| text_part(part).is_none()) {
            part.as_object_mut().map(|fields| fields.remove("cache_control"));
            media.push(canonical(part.take()).to_string().into());
        }
        let text = untrimmed_text(&value);
        let text = if self.role == Role::Assistant { without_reasoning(text.trim()) } else { text.trim() };
        self.is_command = self.role == Role::User && text.contains("::") && Command::in_message(&value).is_some();
        self.has_preface = self.role != Role::Tool && preface::find(text).is_some();
        self.is_own_answer = self.role == Role::Assistant && text.starts_with(SIGNATURE) && calls(&value).count() == 0;
        self.weight = match self.is_own_answer {
            true => usize::from(is_marked(text)) * MARK_WEIGHT,
            false => text.len(),
        };
        self.has_reasoning = REASONING.iter().any(|field| !string(&value[field]).is_empty());
        self.has_media = !media.is_empty();
        let is_tagged = self.role == Role::User && text.starts_with('<') && after_tags(text).is_empty();
        self.is_remark = (self.role == Role::System || is_tagged) && !self.has_media;
        self.has_note_tag = self.role == Role::Tool && note::has_tag(text);

        // Clients differ on whether a tool result repeats the tool's name; the call's id says it already.
        let author = if value["tool_call_id"].is_string() { &value["tool_call_id"] } else { &value["name"] };
        let mut parts: Vec<Cow<'_, str>> = vec![string(&value["role"]).into(), string(author).into(), text.into()];
        parts.extend(media);
        for (id, function) in calls(&value) {
            let arguments = match function.get("arguments").unwrap_or(function) {
                Value::String(text) if text.trim().is_empty() => Value::Object(Map::new()),
                Value::String(text) => serde_json::from_str(text).unwrap_or_else(|_| text.trim().into()),
                other => other.clone(),
            };
            let arguments = canonical(arguments).to_string();
            // An engine's call ids are random, so they say much more than text of the same length.
            self.weight += 4 * id.len() + arguments.len();
            parts.extend([id.into(), string(&function["name"]).into(), arguments.into()]);
        }
        self.meaning = Digest::of_parts(parts.iter().map(|part| part.as_bytes()));
    }
}

/// The id and the function of each of a message's calls.
pub fn calls(message: &Value) -> impl Iterator<Item = (&str, &Value)> {
    let calls =
        items(&message["tool_calls"]).iter().chain(message.get("function_call").filter(|call| call.is_object()));
    calls.map(|call| (string(&call["id"]), call.get("function").unwrap_or(call)))
}

/// A message's text, whether it came as a string or as parts, without outer white space.
pub fn text_of(message: &Value) -> String {
    untrimmed_text(message).trim().to_owned()
}

pub fn untrimmed_text(message: &Value) -> Cow<'_, str> {
    match &message["content"] {
        Value::String(text) => text.into(),
        parts => items(parts).iter().filter_map(text_part).collect::<Vec<_>>().join("\n").into(),
    }
}

/// Everything that a message says: its reasoning, its text and its tool calls.
pub fn searchable(message: &Value) -> String {
    let calls = items(&message["tool_calls"]).iter().map(|call| &call["function"]);
    let calls = calls.map(|call| format!("{}({})", string(&call["name"]), arguments_of(call).join(", ")));
    let reasoning = reasoning_of(message).map(|text| format!("(reasoning) {text}"));
    let parts = reasoning.into_iter().chain([text_of(message)]).chain(calls);
    parts.filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n")
}

pub fn reasoning_of(message: &Value) -> Option<&str> {
    REASONING.iter().map(|field| string(&message[field]).trim()).find(|text| !text.is_empty())
}

/// Each as `name: value`. They are unescaped, or a word after a line break would be glued to an `n`.
pub fn arguments_of(function: &Value) -> Vec<String> {
    let arguments = read_json(string(&function["arguments"])).unwrap_or_else(|_| function["arguments"].clone());
    let words = |value: &Value| value.as_str().map_or_else(|| value.to_string(), Into::into);
    match arguments.as_object() {
        Some(fields) => fields.iter().map(|(key, value)| format!("{key}: {}", words(value))).collect(),
        None => vec![words(&arguments)],
    }
}

fn text_part(part: &Value) -> Option<&str> {
    part.as_str().or_else(|| part["text"].as_str())
}

fn without_reasoning(text: &str) -> &str {
    text.strip_prefix("<think>").and_then(|rest| rest.split_once("</think>")).map_or(text, |(_, rest)| rest.trim())
}

/// Keys in order, and `1.0` as `1`: JavaScript clients cannot tell the two apart.
pub fn canonical(value: Value) -> Value {
    match value {
        Value::Object(mut fields) => {
            fields.sort_keys();
            fields.into_iter().map(|(key, value)| (key, canonical(value))).collect()
        }
        Value::Array(items) => items.into_iter().map(canonical).collect(),
        Value::Number(number) => match number.as_f64() {
            Some(float) if number.is_f64() && float == float as i64 as f64 => (float as i64).into(),
            _ => number.into(),
        },
        other => other,
    }
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn string(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn same(one: Value, other: Value) -> bool {
        let meaning = |value: Value| Message::read(&value.to_string(), 0).unwrap().meaning;
        meaning(one) == meaning(other)
    }

    fn said(content: Value) -> Value {
        json!({"role": "assistant", "content": content})
    }

    fn called(id: &str, arguments: Value) -> Value {
        json!({"role": "assistant", "tool_calls": [{"id": id, "function": {"name": "f", "arguments": arguments}}]})
    }

    #[test]
    fn echoes_mean_the_same() {
        assert!(same(said(json!("hi\n")), said(json!([{"type": "text", "text": " hi", "cache_control": {}}]))));
        assert!(same(said(json!(null)), said(json!(""))));
        assert!(same(said(json!("<think>hm</think>\nhi")), said(json!("hi"))));
        assert!(same(json!({"role": "assistant", "content": "hi", "reasoning_content": "hm"}), said(json!("hi"))));
        assert!(same(called("a", json!(r#"{"x": 1.0, "y": "\u20ac"}"#)), called("a", json!({"y": "€", "x": 1}))));
        assert!(same(called("a", json!("")), called("a", json!("{}"))));
    }

    #[test]
    fn real_changes_do_not() {
        let image = |url: &str| said(json!([{"type": "image_url", "image_url": {"url": url}}]));
        assert!(!same(said(json!("a b")), said(json!("a  b"))));
        assert!(!same(said(json!("hi")), json!({"role": "user", "content": "hi"})));
        assert!(!same(called("a", json!("{}")), called("b", json!("{}"))));
        assert!(!same(called("a", json!(r#"{"x":[1,2]}"#)), called("a", json!(r#"{"x":[2,1]}"#))));
        assert!(!same(image("data:1"), image("data:2")));
    }

    #[test]
    fn half_a_surrogate_pair_is_accepted() {
        assert_eq!(Message::read(r#"{"role":"user","content":"\ud83d"}"#, 0).unwrap().role, Role::User);
    }
}
