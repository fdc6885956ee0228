//! Seeded conversations. On the test models a word is one token.

use serde_json::{Value, json};

use super::Answer;

const VOCABULARY: [&str; 17] = [
    "the", "of", "file", "test", "value", "error", "cache", "server", "build", "token", "request", "should", "return",
    "when", "with", "from", "line",
];

/// A history, as a stateless client keeps it.
pub struct Chat {
    pub messages: Vec<Value>,
    random: fastrand::Rng,
}

impl Chat {
    /// Opens with a system prompt of this many words. Different seeds share next to nothing.
    pub fn new(seed: u64, words: usize) -> Self {
        let mut chat = Self { messages: Vec::new(), random: fastrand::Rng::with_seed(seed) };
        let content = chat.text(words);
        chat.messages.push(json!({"role": "system", "content": content}));
        chat
    }

    /// Each text dwells on a few words, so that a model's state after it differs from that after another.
    pub fn text(&mut self, words: usize) -> String {
        let topic = self.random.choose_multiple(VOCABULARY, 4);
        (0..words).map(|_| topic[self.random.usize(..topic.len())]).collect::<Vec<_>>().join(" ")
    }

    /// Adds a user's message, and gives the request to send.
    pub fn ask(&mut self, words: usize) -> Value {
        let text = self.text(words);
        self.messages.push(user(&text));
        self.body()
    }

    pub fn hear(&mut self, answer: &Answer) {
        self.messages.push(assistant(&answer.content()));
    }

    /// A branch that keeps the system prompt and this many exchanges.
    pub fn fork(&mut self, exchanges: usize) -> Self {
        Self { messages: self.messages[..=2 * exchanges].to_vec(), random: self.random.fork() }
    }

    pub fn body(&self) -> Value {
        json!({
            "model": "local",
            "messages": self.messages,
            "max_tokens": 4,
            "temperature": 0,
            "logprobs": true,
            "top_logprobs": 8,
        })
    }
}

pub fn user(text: &str) -> Value {
    json!({"role": "user", "content": text})
}

pub fn assistant(text: &str) -> Value {
    json!({"role": "assistant", "content": text})
}

/// A reply that calls a tool once for each id.
pub fn calling(ids: &[&str]) -> Value {
    let call = |id| json!({"id": id, "type": "function", "function": {"name": "read", "arguments": "{}"}});
    json!({"role": "assistant", "content": "", "tool_calls": ids.iter().map(call).collect::<Vec<_>>()})
}

pub fn result(id: &str, text: &str) -> Value {
    json!({"role": "tool", "tool_call_id": id, "content": text})
}

/// The smallest request, for tests in which its text plays no part.
pub fn hello(stream: bool) -> Value {
    json!({"model": "local", "messages": [user("Hello")], "stream": stream})
}

/// A request with one more field.
pub fn with(mut body: Value, name: &str, value: impl Into<Value>) -> Value {
    body[name] = value.into();
    body
}
