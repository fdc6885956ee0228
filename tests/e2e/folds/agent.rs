//! A coding agent, which sends its whole history every time and knows nothing of folds.

use std::fmt::Display;

use serde_json::{Value, json};

use super::folds;
use crate::harness::*;

pub struct Agent {
    pub chat: Chat,
    pub streams: bool,
}

impl Agent {
    /// With a system prompt of this many words.
    pub fn new(seed: u64, words: usize) -> Self {
        Self { chat: Chat::new(seed, words), streams: false }
    }

    /// The test models may otherwise stop before their first word.
    pub fn body(&self) -> Value {
        let tool = |name| json!({"type": "function", "function": {"name": name, "parameters": {"type": "object"}}});
        json!({
            "model": "local",
            "messages": self.chat.messages,
            "tools": [tool("read"), tool("write"), tool("shell")],
            "stream": self.streams,
            "max_tokens": 2,
            "min_tokens": 2,
            "ignore_eos": true,
            "temperature": 0,
        })
    }

    /// Sends the history as it is, and adds the reply to it.
    pub async fn finish(&mut self, client: &Client) -> Answer {
        let answer = client.chat(&self.body()).await;
        self.chat.hear(&answer);
        answer
    }

    pub async fn say(&mut self, client: &Client, text: &str) -> Answer {
        self.chat.messages.push(user(text));
        self.finish(client).await
    }

    pub async fn chatter(&mut self, client: &Client, words: usize) -> Answer {
        self.chat.ask(words);
        self.finish(client).await
    }

    /// Types a command, whose answer must have these words in it.
    pub async fn command(&mut self, client: &Client, text: &str, expected: &str) -> String {
        let answer = self.say(client, text).await.content();
        assert_mentions(&answer, &["[keepwarm] ", expected]);
        answer
    }

    /// Adds a tool call with its reasoning, as if the model had made it, and its result.
    pub fn call(&mut self, tool: &str, arguments: &Value, output: &str) {
        let id = format!("call_{}", self.chat.messages.len());
        let mut call = with(calling(&[&id]), "reasoning_content", self.chat.text(15));
        call["tool_calls"][0]["function"] = json!({"name": tool, "arguments": arguments.to_string()});
        self.chat.messages.extend([call, result(&id, output)]);
    }

    /// One step of a tool loop, with a result of this many words.
    pub async fn step(&mut self, client: &Client, words: usize) -> Answer {
        let output = self.chat.text(words);
        self.call("read", &json!({}), &output);
        client.chat(&self.body()).await
    }

    /// A prompt for each name, of about 500 tokens on a `Scribe`. Its tool result holds `seen-NAME`, which no rule
    /// keeps word for word.
    pub async fn work(&mut self, client: &Client, names: impl IntoIterator<Item = impl Display>) {
        for name in names {
            self.prepare(name);
            self.finish(client).await;
        }
    }

    /// As [`Self::work`] for this many names, but only the first and the last are sent.
    pub async fn work_at_once(&mut self, client: &Client, count: usize) {
        self.work(client, [0]).await;
        for name in 1..count - 1 {
            self.prepare(name);
            self.chat.messages.push(assistant("That part has been read, and all is well with it."));
        }
        self.work(client, [count - 1]).await;
    }

    /// As [`Self::work`] for one name, without sending it.
    pub fn prepare(&mut self, name: impl Display) {
        self.chat.messages.push(user(&format!("Look at part {name}.")));
        let output = format!("seen-{name} {}", "lorem ipsum ".repeat(135));
        self.call("read", &json!({"path": format!("src/{name}.rs")}), &output);
    }

    /// Works until one more fold is in force, and gives it.
    pub async fn work_until_folded(&mut self, proxy: &Proxy) -> Value {
        let before = folds(proxy).await.len();
        for _ in 0..30 {
            self.work(proxy, [self.chat.messages.len()]).await;
            if let Some(fold) = folds(proxy).await.get(before) {
                return fold.clone();
            }
        }
        panic!("nothing was folded");
    }

    /// Another agent with the first `count` messages, the system prompt included.
    pub fn fork(&self, count: usize) -> Self {
        let mut fork = Self::new(2, 0);
        fork.chat.messages = self.chat.messages[..count].to_vec();
        fork
    }
}
