//! Requests of the shapes in which agents ask for a summary.

use serde_json::{Value, json};

use super::user;

/// What each of them asks for.
pub const DEMAND: &str = "Write it under the headings Aim and State.";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Compactor {
    Opencode,
    Pi,
    OpenHands,
    Codex,
}

impl Compactor {
    pub const ALL: [Self; 4] = [Self::Opencode, Self::Pi, Self::OpenHands, Self::Codex];

    /// `messages` starts with the system prompt. The last `kept` are left out of a transcript.
    pub fn request(self, messages: &[Value], kept: usize) -> Value {
        let quoted = |form: &dyn Fn(&str, &str) -> String| {
            let text = |message: &Value| form(message["role"].as_str().unwrap(), message["content"].as_str().unwrap());
            messages[1..messages.len() - kept].iter().map(text).collect::<Vec<_>>().join("\n\n")
        };
        let labelled = |role: &str, text: &str| format!("[{}{}]: {text}", role[..1].to_uppercase(), &role[1..]);
        let flat = |system: String, text: String| vec![json!({"role": "system", "content": system}), user(&text)];
        let tagged = |who: &str| {
            let text = format!("<conversation>\n{}\n</conversation>\n\n{DEMAND}", quoted(&labelled));
            flat(format!("You are a context summarization {who}."), text)
        };
        let messages = match self {
            Self::Opencode => tagged("agent"),
            Self::Pi => tagged("assistant"),
            Self::OpenHands => flat(
                format!("You are maintaining a context-aware state summary. {DEMAND}"),
                quoted(&|role, text| format!("<EVENT>\nMessageEvent\n  {role}: {text}\n</EVENT>")),
            ),
            Self::Codex => {
                [messages, &[user(&format!("You are performing a CONTEXT CHECKPOINT COMPACTION. {DEMAND}"))]].concat()
            }
        };
        json!({"model": "local", "messages": messages, "max_tokens": 24, "temperature": 0})
    }

    /// The history with which it goes on.
    pub fn after(self, messages: &[Value], kept: usize, summary: &str) -> Vec<Value> {
        let tail = &messages[messages.len() - kept..];
        match self {
            Self::Opencode => [&messages[..1], &[user("So far?"), super::assistant(summary)], tail].concat(),
            Self::Pi => {
                [&messages[..1], &[user(&format!("<summary>\n{summary}\nRead: a.rs\n</summary>"))], tail].concat()
            }
            Self::OpenHands => [&messages[..3], &[user(summary)], tail].concat(),
            Self::Codex => [&messages[..2], &[user("Context: in /work"), user(&format!("Notes:\n{summary}"))]].concat(),
        }
    }
}

/// One tool, as an agent at work offers.
pub fn with_tools(body: Value) -> Value {
    let tool =
        json!({"name": "read", "description": "Reads a file", "parameters": {"type": "object", "properties": {}}});
    super::with(body, "tools", json!([{"type": "function", "function": tool}]))
}
