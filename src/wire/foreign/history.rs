//! Builds Chat messages in forms that every template takes. What is added never changes the bytes of a finished turn.

use serde_json::{Value, json};

use crate::wire::Command;
use crate::wire::message::REASONING;

/// Stands for reasoning that only the service which wrote it can read.
pub const ENCRYPTED: &str = "(This reasoning was encrypted by another service.)";

/// Between the texts that make up the one system message.
const BREAK: &str = "\n\n";

#[derive(Default)]
pub struct History {
    system: Vec<String>,
    messages: Vec<Value>,
}

pub enum Content {
    Text(String),
    /// Chat's `image_url` object.
    Image(Value),
}

impl History {
    /// Many templates take one system message, and only at the start. A later one becomes a tagged user message.
    pub fn system(&mut self, content: Vec<Content>) {
        let (texts, images) = split(content);
        let text = texts.join(BREAK);
        if self.messages.is_empty() {
            self.system.extend((!text.is_empty()).then_some(text));
        } else if !text.is_empty() {
            let note = json!({"role": "user", "content": format!("<system-reminder>\n{text}\n</system-reminder>")});
            // A command counts only as the last message.
            let is_command = |last: &Value| last["role"] == "user" && Command::in_message(last).is_some();
            let before = usize::from(self.messages.last().is_some_and(is_command));
            self.messages.insert(self.messages.len() - before, note);
        }
        if !images.is_empty() {
            self.user(images);
        }
    }

    /// A lone text is a string however it came, as clients switch between the two forms.
    pub fn user(&mut self, content: Vec<Content>) {
        let part = |content| match content {
            Content::Text(text) => json!({"type": "text", "text": text}),
            Content::Image(image) => json!({"type": "image_url", "image_url": image}),
        };
        let content = match &content[..] {
            [] => "".into(),
            [Content::Text(text)] => text.as_str().into(),
            _ => content.into_iter().map(part).collect::<Value>(),
        };
        self.messages.push(json!({"role": "user", "content": content}));
    }

    pub fn said(&mut self, text: &str) {
        append(&mut self.reply()["content"], text);
    }

    pub fn reasoned(&mut self, text: &str) {
        if !text.is_empty() {
            let reply = self.reply();
            append(&mut reply["reasoning_content"], text);
            // The same bytes, whether it came before the calls or after them.
            if let Some(calls) = reply.as_object_mut().and_then(|reply| reply.shift_remove("tool_calls")) {
                reply["tool_calls"] = calls;
            }
        }
    }

    pub fn called(&mut self, id: &str, name: &str, arguments: &str) {
        let arguments = if arguments.trim().is_empty() { "{}" } else { arguments };
        let call = json!({"id": id, "type": "function", "function": {"name": name, "arguments": arguments}});
        match &mut self.reply()["tool_calls"] {
            Value::Array(calls) => calls.push(call),
            none => *none = json!([call]),
        }
    }

    /// Goes straight after the reply and its other results. Chat has no images there, so they follow as a user's.
    pub fn result(&mut self, id: &str, content: Vec<Content>) {
        let (mut texts, images) = split(content);
        texts.extend((!images.is_empty()).then(|| "(The images of this result follow.)".into()));
        let exchange = self.messages.iter().rposition(|message| message["role"] != "user");
        let at = exchange.map_or(self.messages.len(), |last| last + 1);
        self.messages.insert(at, json!({"role": "tool", "tool_call_id": id, "content": texts.join("\n")}));
        if !images.is_empty() {
            let label = Content::Text(format!("<tool-images>From the call {id}:</tool-images>"));
            self.user([label].into_iter().chain(images).collect());
        }
    }

    /// Goes on from messages that were built here and from the engine's reply to them, which becomes what its echo
    /// would. The first `skipped` bytes of their system message are left out.
    pub fn resume(&mut self, mut messages: Vec<Value>, reply: &Value, skipped: usize) {
        if messages.first().is_some_and(|first| first["role"] == "system") {
            let system = messages.remove(0);
            let rest = string(&system["content"]).get(skipped..).unwrap_or_default();
            let rest = rest.strip_prefix(BREAK).filter(|_| skipped > 0).unwrap_or(rest);
            self.system(vec![Content::Text(rest.into())]);
        }
        self.messages = messages;
        self.reasoned(REASONING.iter().find_map(|name| reply[name].as_str()).unwrap_or_default());
        self.said(string(&reply["content"]));
        for call in reply["tool_calls"].as_array().into_iter().flatten() {
            self.called(string(&call["id"]), string(&call["function"]["name"]), string(&call["function"]["arguments"]));
        }
    }

    pub fn is_empty(&self) -> bool {
        self.system.is_empty() && self.messages.is_empty()
    }

    pub fn finish(self) -> Value {
        let system = (!self.system.is_empty()).then(|| json!({"role": "system", "content": self.system.join(BREAK)}));
        system.into_iter().chain(self.messages).collect()
    }

    /// Both APIs cut a reply into pieces, so all that stand together are one message.
    fn reply(&mut self) -> &mut Value {
        if self.messages.last().is_none_or(|last| last["role"] != "assistant") {
            self.messages.push(json!({"role": "assistant", "content": ""}));
        }
        let last = self.messages.len() - 1;
        &mut self.messages[last]
    }
}

/// The texts, and the images.
fn split(content: Vec<Content>) -> (Vec<String>, Vec<Content>) {
    let (mut texts, mut images) = (Vec::new(), Vec::new());
    for item in content {
        match item {
            Content::Text(text) => texts.push(text),
            image => images.push(image),
        }
    }
    (texts, images)
}

fn append(place: &mut Value, more: &str) {
    match place {
        Value::String(text) => text.push_str(more),
        none => *none = more.into(),
    }
}

fn string(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
