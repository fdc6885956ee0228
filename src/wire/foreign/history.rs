//! Builds Chat messages in forms that every template takes. What is added never changes the bytes of a finished turn.

use serde_json::{Value, json};

use crate::wire::mend::reminder;
use crate::wire::message::REASONING;
use crate::wire::typed::{in_mid_run, is_agents, stands_alone};
use crate::wire::{Command, json_array, json_object, read_json};

/// Stands for reasoning that only the service which wrote it can read.
pub const ENCRYPTED: &str = "(This reasoning was encrypted by another service.)";

/// How a result's JSON text starts.
const RESULT: &[u8] = br#"{"role":"tool""#;

/// Between the texts that make up the one system message.
const BREAK: &str = "\n\n";

/// The fields are in the order of the messages. These are kept as JSON texts, which take a fraction of the memory.
#[derive(Default)]
pub struct History {
    system: String,
    settled: Vec<Vec<u8>>,
    /// Both APIs cut a reply into pieces, so all that stand together are one message.
    reply: Option<Reply>,
    /// The user messages at the end, before which a result may still go.
    prompts: Vec<Vec<u8>>,
    ends_with_command: bool,
}

#[derive(Default)]
struct Reply {
    text: String,
    reasoning: String,
    calls: Vec<Vec<u8>>,
}

/// Goes before a result that the client has marked so.
pub const FAILED: &str = "The call failed.";

pub enum Content {
    Text(String),
    /// Chat's `image_url` object.
    Image(Value),
}

impl Content {
    fn text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }
}

impl History {
    /// Many templates take one system message, and only at the start. A later one becomes a tagged user message.
    pub fn system(&mut self, content: Vec<Content>) {
        let (texts, images) = split(content);
        let text = texts.join(BREAK);
        if let Some(command) = self.typed_in_mid_run(&text) {
            self.user(vec![Content::Text(command.into())]);
        } else if !text.is_empty() && !self.has_messages() {
            self.system.extend([if self.system.is_empty() { "" } else { BREAK }, &text]);
        } else if !text.is_empty() {
            // A command counts only as the last message.
            let command = self.ends_with_command.then(|| self.prompts.pop()).flatten();
            self.user(vec![Content::Text(reminder(&text))]);
            self.ends_with_command |= command.is_some();
            self.prompts.extend(command);
        }
        if !images.is_empty() {
            self.user(images);
        }
    }

    /// An agent may join a command to its own remarks and to other prompts. It becomes a message of its own after them,
    /// as the model is to see those and not it.
    pub fn prompt(&mut self, mut content: Vec<Content>) {
        if let Some(next) = prompt_after_command(&content) {
            self.joined(content.drain(..next).collect());
        }
        self.joined(content);
    }

    fn joined(&mut self, content: Vec<Content>) {
        let (mut rest, mut commands) = (Vec::new(), Vec::new());
        for part in content {
            let before = Vec::from_iter(rest.iter().filter_map(Content::text));
            let own = part.text().filter(|text| text.contains("::") && !rest.is_empty() && stands_alone(&before));
            let typed = part.text().and_then(|text| self.typed_in_mid_run(text)).or(own);
            match typed.filter(|text| Command::in_text(text).is_some()) {
                Some(command) => commands.push(Content::Text(command.into())),
                None => rest.push(part),
            }
        }
        if !rest.is_empty() || commands.is_empty() {
            self.user(rest);
        }
        commands.into_iter().for_each(|command| self.user(vec![command]));
    }

    fn typed_in_mid_run<'t>(&self, text: &'t str) -> Option<&'t str> {
        let is_at_work = self.reply.is_none() && self.settled.last().is_some_and(|last| last.starts_with(RESULT));
        (is_at_work && text.contains("\n::")).then(|| in_mid_run(text))?.filter(|text| Command::in_text(text).is_some())
    }

    /// A lone text is a string however it came, as clients switch between the two forms.
    pub fn user(&mut self, mut content: Vec<Content>) {
        let part = |content| match content {
            Content::Text(text) => object([("type", "text".into()), ("text", text.into())]),
            Content::Image(image) => object([("type", "image_url".into()), ("image_url", image)]),
        };
        let content = match &mut content[..] {
            [] => "".into(),
            [Content::Text(text)] => std::mem::take(text).into(),
            _ => content.into_iter().map(part).collect::<Value>(),
        };
        let message = object([("role", "user".into()), ("content", content)]);
        self.settle_reply();
        self.ends_with_command = Command::in_message(&message).is_some();
        self.prompts.push(written(message));
    }

    pub fn said(&mut self, text: &str) {
        self.reply().text.push_str(text);
    }

    /// Something in a reply that is not the model's own words, on a line of its own.
    pub fn noted(&mut self, text: &str) {
        let said = &mut self.reply().text;
        let is_at_start = said.is_empty() || said.ends_with('\n');
        said.extend([if is_at_start { "" } else { "\n" }, text, "\n"]);
    }

    pub fn reasoned(&mut self, text: &str) {
        if !text.is_empty() {
            self.reply().reasoning.push_str(text);
        }
    }

    pub fn called(&mut self, id: &str, name: &str, arguments: &str) {
        let arguments = if arguments.trim().is_empty() { "{}" } else { arguments };
        let call = json!({"id": id, "type": "function", "function": {"name": name, "arguments": arguments}});
        self.reply().calls.push(written(call));
    }

    /// Goes straight after the reply and its other results. Chat has no images there, so they follow as a user's.
    pub fn result(&mut self, id: &str, content: Vec<Content>) {
        let (mut texts, images) = split(content);
        texts.extend((!images.is_empty()).then(|| "(The images of this result follow.)".into()));
        self.settle_reply();
        if self.settled.is_empty() {
            self.settle_prompts();
        }
        let text = texts.join("\n").into();
        drop(texts);
        self.settled.push(written(object([("role", "tool".into()), ("tool_call_id", id.into()), ("content", text)])));
        if !images.is_empty() {
            let label = Content::Text(format!("<tool-images>From the call {id}:</tool-images>"));
            self.user([label].into_iter().chain(images).collect());
        }
    }

    /// Goes on from messages that were built here and from the engine's reply to them, which becomes what its echo
    /// would. The first `skipped` bytes of their system message are left out.
    pub fn resume(&mut self, messages: Vec<String>, reply: &Value, skipped: usize) {
        let with_role = |json: Option<&String>, role| read_json::<Value>(json?).ok().filter(|one| one["role"] == role);
        let (system, begun) = (with_role(messages.first(), "system"), with_role(messages.last(), "assistant"));
        if let Some(system) = &system {
            let rest = string(&system["content"]).get(skipped..).unwrap_or_default();
            let rest = rest.strip_prefix(BREAK).filter(|_| skipped > 0).unwrap_or(rest);
            self.system(vec![Content::Text(rest.into())]);
        }
        let end = messages.len() - usize::from(begun.is_some());
        self.settled = messages.into_iter().take(end).skip(system.iter().count()).map(String::into_bytes).collect();
        for reply in begun.iter().chain([reply]) {
            self.reasoned(REASONING.iter().find_map(|name| reply[name].as_str()).unwrap_or_default());
            self.said(string(&reply["content"]));
            for call in reply["tool_calls"].as_array().into_iter().flatten() {
                let function = &call["function"];
                self.called(string(&call["id"]), string(&function["name"]), string(&function["arguments"]));
            }
        }
    }

    pub fn prefill(&self) -> &str {
        self.reply.as_ref().map_or("", |reply| &reply.text)
    }

    pub fn is_empty(&self) -> bool {
        self.system.is_empty() && !self.has_messages()
    }

    /// The JSON text of the array of messages.
    pub fn finish(mut self) -> Vec<u8> {
        self.settle_reply();
        let system = Some(self.system).filter(|text| !text.is_empty());
        let system = system.map(|text| written(object([("role", "system".into()), ("content", text.into())])));
        json_array(system.into_iter().chain(self.settled).chain(self.prompts))
    }

    fn has_messages(&self) -> bool {
        !self.settled.is_empty() || self.reply.is_some() || !self.prompts.is_empty()
    }

    fn reply(&mut self) -> &mut Reply {
        self.settle_prompts();
        self.reply.get_or_insert_default()
    }

    fn settle_reply(&mut self) {
        let Some(Reply { text, reasoning, calls }) = self.reply.take() else { return };
        let fields = [
            Some(("role", written("assistant".into()))),
            Some(("content", written(text.into()))),
            (!reasoning.is_empty()).then(|| ("reasoning_content", written(reasoning.into()))),
            (!calls.is_empty()).then(|| ("tool_calls", json_array(calls))),
        ];
        self.settled.push(json_object(fields.iter().flatten().map(|(name, json)| (*name, json.as_slice()))));
    }

    fn settle_prompts(&mut self) {
        self.settled.append(&mut self.prompts);
        self.ends_with_command = false;
    }
}

/// Where a prompt begins that was typed after a command, and that the agent has joined to it as a part of its own.
fn prompt_after_command(content: &[Content]) -> Option<usize> {
    let mut typed = content.iter().enumerate().filter_map(|(at, part)| Some((at, part.text()?)));
    let (at, first) = typed.find(|(_, text)| !is_agents(text))?;
    let is_command = stands_alone(&[first]) && Command::in_text(first).is_some();
    (is_command && typed.any(|(_, text)| !is_agents(text))).then_some(at + 1)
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

/// `json!` would copy the values.
fn object<const N: usize>(fields: [(&str, Value); N]) -> Value {
    Value::from_iter(fields)
}

fn written(value: Value) -> Vec<u8> {
    let mut json = value.to_string().into_bytes();
    json.shrink_to_fit();
    json
}

fn string(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
