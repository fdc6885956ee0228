//! A Chat Completions request, kept as the bytes that arrived.

use std::sync::Arc;

use bytes::Bytes;
use serde::Deserialize;
use serde_json::Value;

use super::foreign::Untranslatable;
use super::message::REASONING;
use super::scan::Member;
use super::{Bounds, Message, Role, read_json};
use crate::digest::Digest;

/// Fields known to play no part in the prompt. Any other field may reach the template, and so is in the cache key.
const SAMPLING: &[&str] = &[
    "ebnf",
    "frequency_penalty",
    "grammar",
    "ignore_eos",
    "logit_bias",
    "logprobs",
    "max_completion_tokens",
    "max_tokens",
    "metadata",
    "min_p",
    "min_tokens",
    "n",
    "n_predict",
    "presence_penalty",
    "prompt_cache_key",
    "regex",
    "repeat_penalty",
    "rid",
    "seed",
    "stop",
    "store",
    "stream",
    "stream_options",
    "temperature",
    "thinking_budget_tokens",
    "top_k",
    "top_logprobs",
    "top_p",
    "user",
];

/// Fields of a body, as JSON texts.
pub type Fields = Vec<(&'static str, String)>;

/// A checked request. It has at least one message.
#[derive(Clone, Debug)]
pub struct ChatRequest {
    pub(super) body: Bytes,
    fields: Vec<Member>,
    pub(super) messages: Vec<Message>,
    tools: Digest,
    options: Digest,
    unseen: usize,
    /// Set only in the body that the engine is to answer. They do not change its prompt.
    on_sending: Fields,
}

#[derive(Debug, thiserror::Error)]
pub enum BadRequest {
    #[error("not valid JSON: {0}")]
    Json(String),
    #[error("it is empty")]
    Empty,
    #[error("the body must be a JSON object")]
    NotAnObject,
    #[error("`{0}` must be {1}")]
    Field(&'static str, &'static str),
    #[error("messages[{0}] {1}")]
    Message(usize, &'static str),
    #[error("the body's JSON is nested more than {0} deep (server.max_depth)")]
    TooDeep(usize),
    #[error("the request has more than {0} messages (server.max_messages)")]
    TooMany(usize),
    #[error("the body has more than {0} fields")]
    TooWide(usize),
    #[error("the request has more than {0} parts, tool calls and other JSON values (server.max_values)")]
    TooManyValues(usize),
    #[error(
        "one message, or the rest of the body, has more than {0} parts, tool calls and other JSON values \
         (server.max_message_values)"
    )]
    TooCrowded(usize),
    #[error(transparent)]
    Untranslatable(#[from] Untranslatable),
}

impl ChatRequest {
    pub fn parse(body: impl Into<Bytes>) -> Result<Self, BadRequest> {
        super::scan::scan(body.into(), &[], Bounds::NONE)
    }

    /// The same, without reading again the messages that `known` holds byte for byte.
    pub fn parse_like(body: Bytes, known: &Arc<Self>) -> Result<Self, BadRequest> {
        super::scan::scan(body, std::slice::from_ref(known), Bounds::NONE)
    }

    pub(super) fn new(
        body: Bytes,
        fields: Vec<Member>,
        messages: Vec<Message>,
        unseen: usize,
    ) -> Result<Self, BadRequest> {
        if messages.is_empty() {
            return Err(BadRequest::Field("messages", "an array of at least one message"));
        }
        let mut request = Self {
            body,
            fields,
            messages,
            tools: Digest::default(),
            options: Digest::default(),
            unseen,
            on_sending: Fields::new(),
        };
        for (name, openers, shape) in
            [("model", "\"n", "a string"), ("stream", "tfn", "true or false"), ("tools", "[n", "an array")]
        {
            if request.raw(name).is_some_and(|raw| !openers.as_bytes().contains(&raw[0])) {
                return Err(BadRequest::Field(name, shape));
            }
        }
        request.tools = Digest::of(request.raw("tools").unwrap_or_default());
        request.options = Digest::of_parts(request.template_options().flat_map(|(name, raw)| [name.as_bytes(), raw]));
        Ok(request)
    }

    pub fn body(&self) -> &Bytes {
        &self.body
    }

    /// The bytes of its body that no recent one held.
    pub fn unseen(&self) -> usize {
        self.unseen
    }

    pub fn messages(&self) -> &[Message] {
        &self.messages
    }

    pub fn bytes_of(&self, message: &Message) -> &[u8] {
        &self.body[message.span.clone()]
    }

    /// Null for a message with a number beyond any range.
    pub fn value_of(&self, message: &Message) -> Value {
        read_json(self.bytes_of(message)).unwrap_or_default()
    }

    pub fn text_of(&self, message: &Message) -> String {
        super::text_of(&self.value_of(message))
    }

    /// The leading system messages. The last message is never among them, so every request has a node.
    pub fn head(&self) -> &[Message] {
        let candidates = &self.messages[..self.messages.len() - 1];
        &candidates[..candidates.iter().take_while(|message| message.role == Role::System).count()]
    }

    /// As [`Self::head`], but also for a kept head, which has no message after these.
    pub fn system(&self) -> &[Message] {
        &self.messages[..self.messages.iter().take_while(|message| message.role == Role::System).count()]
    }

    /// The messages after the head; never empty.
    pub fn history(&self) -> &[Message] {
        &self.messages[self.head().len()..]
    }

    pub fn tools(&self) -> Digest {
        self.tools
    }

    /// Of [`Self::template_options`].
    pub fn options(&self) -> Digest {
        self.options
    }

    /// A field's JSON text. Of two with one name the last counts, as it does for the engines.
    pub fn raw(&self, name: &str) -> Option<&[u8]> {
        self.member(name).map(|member| &self.body[member.span.clone()])
    }

    pub(super) fn member(&self, name: &str) -> Option<&Member> {
        self.fields.iter().rfind(|member| member.name == name)
    }

    /// A field's value, if it is there and of that type.
    pub fn get<'a, T: Deserialize<'a>>(&'a self, name: &str) -> Option<T> {
        serde_json::from_slice(self.raw(name)?).ok()
    }

    pub fn fields(&self) -> impl Iterator<Item = (&str, &[u8])> {
        self.fields.iter().map(|Member { name, span, .. }| (name.as_str(), &self.body[span.clone()]))
    }

    /// The model's name and every other option that may reach the template.
    pub fn template_options(&self) -> impl Iterator<Item = (&str, &[u8])> {
        self.fields().filter(|(name, _)| !matches!(*name, "messages" | "tools") && shapes_prompt(name))
    }

    pub fn streams(&self) -> bool {
        self.get("stream") == Some(true)
    }

    pub fn choices(&self) -> usize {
        self.get("n").unwrap_or(1).max(1)
    }

    pub fn max_tokens(&self) -> Option<usize> {
        ["n_predict", "max_completion_tokens", "max_tokens"].into_iter().find_map(|name| self.get(name))
    }

    /// Whether this begins with all of `earlier`'s messages, byte for byte.
    pub fn starts_with(&self, earlier: &Self) -> bool {
        self.messages.len() >= earlier.messages.len()
            && earlier.messages.iter().zip(&self.messages).all(|(old, new)| old.spelling == new.spelling)
    }

    /// Whether the template is given all that it was given for `earlier`, and perhaps more messages.
    pub fn extends(&self, earlier: &Self) -> bool {
        (self.tools, self.options) == (earlier.tools, earlier.options) && self.starts_with(earlier)
    }

    /// Whether this carries `earlier`'s history further, under any head and in any spelling.
    pub fn continues(&self, earlier: &Self) -> bool {
        self.history().len() > earlier.history().len()
            && earlier.history().iter().zip(self.history()).all(|(old, new)| old.meaning == new.meaning)
    }

    /// How many bytes of tools and messages it has in common with `other`, from the start.
    pub fn shared_size(&self, other: &Self) -> usize {
        if self.options == other.options { self.shared_text_size(other) } else { 0 }
    }

    /// The same, whatever the model and the options.
    pub fn shared_text_size(&self, other: &Self) -> usize {
        if self.tools != other.tools {
            return 0;
        }
        let mut size = self.raw("tools").map_or(0, <[u8]>::len);
        for (own, theirs) in self.messages.iter().zip(&other.messages) {
            if own.meaning != theirs.meaning {
                return size
                    + self.bytes_of(own).iter().zip(other.bytes_of(theirs)).take_while(|(a, b)| a == b).count();
            }
            size += own.span.len();
        }
        size
    }

    /// The bytes of its tools and messages.
    pub fn size(&self) -> usize {
        self.size_from(0)
    }

    /// The bytes from this message on. The tools come before the first.
    pub fn size_from(&self, message: usize) -> usize {
        let tools = self.raw("tools").filter(|_| message == 0).map_or(0, <[u8]>::len);
        tools + self.messages[message..].iter().map(|message| message.span.len()).sum::<usize>()
    }

    /// A reply to this request in the form in which its client has been echoing replies.
    pub fn echo(&self, reply: &Value) -> String {
        /// A model does not reason before every reply.
        const LOOK_BACK: usize = 4;

        let echoed = || self.messages.iter().rev().filter(|message| message.role == Role::Assistant).take(LOOK_BACK);
        let keeps_reasoning = echoed().next().is_none() || echoed().any(|message| message.has_reasoning);
        let mut reply = reply.as_object().cloned().unwrap_or_default();
        reply.retain(|name, value| !value.is_null() && (keeps_reasoning || !REASONING.contains(&name.as_str())));
        reply.entry("content").or_insert_with(|| "".into());
        Value::Object(reply).to_string()
    }

    /// The body with these fields set to this JSON text, and every other byte as it came.
    pub fn with_fields(&self, changes: &[(&str, impl AsRef<[u8]>)]) -> Bytes {
        if changes.is_empty() {
            return self.body.clone();
        }
        let mut out = buffer(self.body.len() + 64);
        let mut copied = 0;
        for Member { name, span, .. } in &self.fields {
            let change = changes.iter().find(|(changed, _)| changed == name);
            out.extend_from_slice(&self.body[copied..span.start]);
            out.extend_from_slice(change.map_or(&self.body[span.clone()], |(_, raw)| raw.as_ref()));
            copied = span.end;
        }
        for (name, raw) in changes.iter().filter(|(name, _)| self.raw(name).is_none()) {
            out.extend_from_slice(format!(",{}:", Value::from(*name)).as_bytes());
            out.extend_from_slice(raw.as_ref());
        }
        out.extend_from_slice(&self.body[copied..]);
        out.into()
    }

    pub fn sent_with(&self, fields: Fields) -> Self {
        Self { on_sending: fields, ..self.clone() }
    }

    /// The body for the engine to answer, with these cache controls.
    pub fn to_send(&self, controls: &[(&'static str, String)]) -> Bytes {
        self.with_fields(&Vec::from_iter(self.on_sending.iter().chain(controls).map(|(name, raw)| (*name, raw))))
    }

    /// The fields that say how the reply is drawn, but not how long it is or in what form it comes.
    pub fn sampler(&self) -> Fields {
        let is_wanted = |name: &&&str| {
            name.ends_with("_penalty")
                || matches!(**name, "temperature" | "top_k" | "top_p" | "min_p" | "seed" | "stop")
        };
        SAMPLING
            .iter()
            .filter(is_wanted)
            .filter_map(|name| Some((*name, str::from_utf8(self.raw(name)?).ok()?.into())))
            .collect()
    }

    /// A body for the same template input, but with only the first `keep` messages, followed by `more`. It has no
    /// sampling fields but those in `extra`, which are JSON texts.
    pub fn rebuilt(&self, keep: usize, more: &[String], extra: &[(&str, String)]) -> Vec<u8> {
        let kept = self.messages[..keep].iter().map(|message| self.bytes_of(message));
        let messages = json_array(kept.chain(more.iter().map(|message| message.as_bytes())));
        let is_replaced = |name: &str| name == "messages" || extra.iter().any(|(other, _)| *other == name);
        let fields = self.fields().filter(|(name, _)| shapes_prompt(name) && !is_replaced(name));
        let extra = extra.iter().map(|(name, raw)| (*name, raw.as_bytes()));
        json_object(fields.chain([("messages", messages.as_slice())]).chain(extra))
    }
}

fn shapes_prompt(field: &str) -> bool {
    !SAMPLING.contains(&field)
}

/// Room for `size` bytes, rounded up by an eighth at most. The memory of a conversation's last request then fits its
/// next, and fresh memory costs more in page faults than filling it does.
pub fn buffer(size: usize) -> Vec<u8> {
    Vec::with_capacity(size.next_multiple_of((size.next_power_of_two() / 16).max(1)))
}

/// Joins JSON texts into an array without re-encoding them.
pub fn json_array<T: AsRef<[u8]>>(items: impl IntoIterator<Item = T>) -> Vec<u8> {
    let items: Vec<T> = items.into_iter().collect();
    let mut out = buffer(items.iter().map(|item| item.as_ref().len() + 1).sum::<usize>() + 2);
    out.push(b'[');
    for item in items {
        out.extend((out.len() > 1).then_some(b','));
        out.extend_from_slice(item.as_ref());
    }
    out.push(b']');
    out
}

/// Joins names and JSON texts into an object without re-encoding the texts.
pub fn json_object<'a>(fields: impl IntoIterator<Item = (&'a str, &'a [u8])>) -> Vec<u8> {
    let fields: Vec<_> = fields.into_iter().collect();
    let mut out = buffer(fields.iter().map(|(name, raw)| name.len() + raw.len() + 4).sum::<usize>() + 2);
    out.push(b'{');
    for (name, raw) in fields {
        out.extend((out.len() > 1).then_some(b','));
        out.extend_from_slice(format!("{}:", serde_json::Value::from(name)).as_bytes());
        out.extend_from_slice(raw);
    }
    out.push(b'}');
    out
}
