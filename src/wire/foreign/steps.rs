//! Orders a Chat reply's deltas into parts that open, grow and close one after another.

use serde::de::IgnoredAny;
use serde_json::Value;

use crate::digest::Digest;
use crate::wire::Counts;
use crate::wire::message::REASONING;

/// The `finish_reason` of a request that was for no reply.
pub const PREWARMED: &str = "prewarmed";

pub struct Part {
    pub kind: Kind,
    /// For a call, its arguments.
    pub text: String,
}

#[derive(PartialEq)]
pub enum Kind {
    Reasoning,
    Text,
    Call { index: u64, id: String, name: String },
}

pub enum Step<'a> {
    Open,
    Grow(&'a str),
    /// It is not whole if the reply has stopped inside it.
    Close {
        is_whole: bool,
    },
}

/// How a reply ended.
#[derive(Default)]
pub struct Ending {
    /// Chat's `finish_reason`.
    pub reason: String,
    /// The stop sequence that was met, where the engine says.
    pub sequence: Option<String>,
    pub counts: Counts,
    pub reasoning_tokens: u64,
}

#[derive(Default)]
pub struct Steps {
    pub parts: Vec<Part>,
    /// The first part that is not closed.
    current: usize,
    /// How much of it has been told, if it is open.
    told: Option<usize>,
    /// The start of the reply that the client wrote itself, and how much of it has come. llama-server repeats it.
    prefill: (String, usize),
}

impl Ending {
    /// Whether the reply has not stopped inside this part.
    pub fn spares(&self, part: &Part, is_last: bool) -> bool {
        !matches!(self.reason.as_str(), "length" | "content_filter") || !(is_last || part.is_unfinished_call())
    }
}

impl Steps {
    pub fn after(prefill: String) -> Self {
        Self { prefill: (prefill, 0), ..Self::default() }
    }

    /// Takes in a delta, or a whole message.
    pub fn absorb(&mut self, delta: &Value) {
        let reasoning = REASONING.iter().find_map(|name| delta[name].as_str());
        self.grow(Kind::Reasoning, reasoning.unwrap_or_default());
        let (text, (prefill, held)) = (delta["content"].as_str().unwrap_or_default(), &mut self.prefill);
        if let Some(rest) = text.strip_prefix(&prefill[*held..]) {
            self.prefill = Default::default();
            self.grow(Kind::Text, rest);
        } else if prefill[*held..].starts_with(text) {
            *held += text.len();
        } else {
            self.release_held();
            self.grow(Kind::Text, text);
        }
        for (position, call) in (0..).zip(delta["tool_calls"].as_array().into_iter().flatten()) {
            let index = call["index"].as_u64().unwrap_or(position);
            let text = match &call["function"]["arguments"] {
                Value::Null => String::new(),
                Value::String(text) => text.clone(),
                object => object.to_string(),
            };
            let is_same = |part: &&mut Part| matches!(part.kind, Kind::Call { index: known, .. } if known == index);
            if let Some(part) = self.parts.iter_mut().find(is_same) {
                part.text.push_str(&text);
                continue;
            }
            let id = call["id"].as_str().filter(|id| !id.is_empty());
            let id = id.map_or_else(|| format!("call_{}", Digest::random()), Into::into);
            let name = call["function"]["name"].as_str().unwrap_or_default().into();
            self.parts.push(Part { kind: Kind::Call { index, id, name }, text });
        }
    }

    fn grow(&mut self, kind: Kind, text: &str) {
        match self.parts.last_mut() {
            _ if text.is_empty() => {}
            Some(last) if last.kind == kind => last.text.push_str(text),
            _ => self.parts.push(Part { kind, text: text.into() }),
        }
    }

    /// The text has only begun like the prefill.
    fn release_held(&mut self) {
        let (prefill, held) = std::mem::take(&mut self.prefill);
        self.grow(Kind::Text, &prefill[..held]);
    }

    /// Tells what is new, with each part's position. Chat may interleave calls, so one that lacks some of its
    /// arguments holds back all that follows. Gives whether that is so.
    pub fn tell(&mut self, ending: Option<&Ending>, mut on_step: impl FnMut(usize, &Part, Step)) -> bool {
        let has_ended = ending.is_some();
        if has_ended {
            self.release_held();
        }
        // With no part, a client would have nothing to echo.
        if ending.is_some_and(|ending| ending.reason != PREWARMED) && self.parts.is_empty() {
            self.parts.push(Part { kind: Kind::Text, text: String::new() });
        }
        while let Some(part) = self.parts.get(self.current) {
            let told = self.told.replace(part.text.len()).unwrap_or_else(|| {
                on_step(self.current, part, Step::Open);
                0
            });
            if told < part.text.len() {
                on_step(self.current, part, Step::Grow(&part.text[told..]));
            }
            let is_last = self.current + 1 == self.parts.len();
            if !has_ended && (is_last || part.is_unfinished_call()) {
                return !is_last;
            }
            let is_whole = ending.is_none_or(|ending| ending.spares(part, is_last));
            on_step(self.current, part, Step::Close { is_whole });
            (self.current, self.told) = (self.current + 1, None);
        }
        false
    }
}

impl Part {
    fn is_unfinished_call(&self) -> bool {
        matches!(self.kind, Kind::Call { .. }) && serde_json::from_str::<IgnoredAny>(&self.text).is_err()
    }

    /// A call's arguments as JSON text.
    pub fn arguments(&self) -> &str {
        if self.text.trim().is_empty() { "{}" } else { &self.text }
    }
}
