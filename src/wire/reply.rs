//! Puts a reply together from a whole response or from the chunks of a stream.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

/// What an engine has said so far.
#[derive(Debug, Default)]
pub struct Reply {
    choices: BTreeMap<u64, Choice>,
    pub counts: Counts,
    /// The stream's closing `[DONE]` has arrived.
    pub done: bool,
    /// What the engine has said of an error in the middle of a stream.
    pub error: Option<String>,
}

/// The engine's own figures. `None` means that it did not say.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Counts {
    pub prompt: Option<usize>,
    pub cached: Option<usize>,
    pub generated: Option<usize>,
    pub reading_seconds: Option<f64>,
    pub writing_seconds: Option<f64>,
}

#[derive(Debug, Default)]
struct Choice {
    message: Map<String, Value>,
    calls: BTreeMap<u64, Map<String, Value>>,
    finished: bool,
    is_cut: bool,
}

impl Reply {
    /// Takes in a whole response, or the data of one event. What is not understood is passed over.
    pub fn absorb(&mut self, data: &[u8]) {
        self.done |= data.trim_ascii() == b"[DONE]";
        let Ok(mut page @ Value::Object(_)) = serde_json::from_slice(data) else { return };
        if !page["error"].is_null() {
            self.error.get_or_insert_with(|| super::complaint(data));
        }
        self.counts.absorb(&page);
        let Value::Array(choices) = page["choices"].take() else { return };
        for (position, mut part) in (0..).zip(choices).filter(|(_, part)| part.is_object()) {
            let choice = self.choices.entry(part["index"].as_u64().unwrap_or(position)).or_default();
            choice.finished |= part["finish_reason"].is_string();
            if let Value::Object(delta) = part["delta"].take() {
                choice.extend(delta);
            } else if let Value::Object(message) = part["message"].take() {
                *choice = Choice { message, calls: BTreeMap::new(), finished: true, is_cut: false };
            }
            choice.is_cut |= part["finish_reason"] == "length";
        }
    }

    /// Whether the model has produced anything, as opposed to progress reports and role announcements.
    pub fn has_begun(&self) -> bool {
        self.choices.values().any(|choice| choice.finished || !choice.calls.is_empty() || choice.has_text())
    }

    /// Nothing so far has been a piece of a reply, or an error.
    pub fn is_blank(&self) -> bool {
        self.choices.is_empty() && self.error.is_none()
    }

    /// Whether an agent could act on it: some run a tool call before the reply has ended.
    pub fn is_actionable(&self) -> bool {
        self.done || self.choices.values().any(|choice| choice.finished || !choice.calls.is_empty())
    }

    pub fn is_complete(&self, choices_wanted: usize) -> bool {
        let finished = self.choices.values().filter(|choice| choice.finished).count();
        self.error.is_none() && !self.choices.is_empty() && (self.done || finished >= choices_wanted)
    }

    /// It stopped at its token limit.
    pub fn is_cut(&self) -> bool {
        self.choices.values().any(|choice| choice.is_cut)
    }

    /// One assistant message for each choice.
    pub fn messages(&self) -> Vec<Value> {
        self.choices.values().map(Choice::message).collect()
    }
}

impl Counts {
    /// Reads OpenAI's `usage`, oMLX's flatter one, and llama-server's `timings`, which a stream carries even when usage
    /// was not asked for.
    pub fn absorb(&mut self, page: &Value) {
        let count = |value: &Value| value.as_u64().and_then(|count| u32::try_from(count).ok()).map(|n| n as usize);
        let seconds = |value: &Value| value.as_f64().map(|millis| millis / 1000.0);
        let (usage, timings) = (&page["usage"], &page["timings"]);
        let reused = count(&timings["cache_n"]);
        let total = reused.zip(count(&timings["prompt_n"])).map(|(reused, read)| reused + read);
        self.prompt = count(&usage["prompt_tokens"]).or(total).or(self.prompt);
        let cached = [&usage["prompt_tokens_details"]["cached_tokens"], &usage["cached_tokens"]];
        self.cached = cached.into_iter().find_map(count).or(reused).or(self.cached);
        self.generated = count(&usage["completion_tokens"]).or(count(&timings["predicted_n"])).or(self.generated);
        self.reading_seconds = seconds(&timings["prompt_ms"]).or(self.reading_seconds);
        self.writing_seconds = seconds(&timings["predicted_ms"]).or(self.writing_seconds);
    }
}

impl Choice {
    fn extend(&mut self, mut delta: Map<String, Value>) {
        if let Some(Value::Array(calls)) = delta.shift_remove("tool_calls") {
            for (position, call) in (0..).zip(calls) {
                let Value::Object(mut call) = call else { continue };
                let index = call.shift_remove("index").and_then(|index| index.as_u64()).unwrap_or(position);
                merge(self.calls.entry(index).or_default(), call);
            }
        }
        merge(&mut self.message, delta);
    }

    fn has_text(&self) -> bool {
        self.message.iter().any(|(key, value)| key != "role" && value.as_str().is_some_and(|text| !text.is_empty()))
    }

    fn message(&self) -> Value {
        let mut message = json!({"role": "assistant", "content": null});
        for (key, value) in self.message.iter().filter(|(key, _)| *key != "role") {
            message[key] = value.clone();
        }
        if !self.calls.is_empty() {
            message["tool_calls"] = self.calls.values().cloned().collect();
        }
        message
    }
}

/// Text comes in pieces. Labels come whole, and some servers repeat them in every chunk.
fn merge(whole: &mut Map<String, Value>, delta: Map<String, Value>) {
    for (key, piece) in delta {
        let is_label = matches!(key.as_str(), "role" | "id" | "type" | "name");
        match (whole.entry(key).or_insert(Value::Null), piece) {
            (_, Value::Null) => {}
            (Value::String(label), Value::String(_)) if is_label && !label.is_empty() => {}
            (Value::String(text), Value::String(more)) => text.push_str(&more),
            (Value::Object(inner), Value::Object(more)) => merge(inner, more),
            (Value::Array(items), Value::Array(more)) => items.extend(more),
            (place, piece) => *place = piece,
        }
    }
}
