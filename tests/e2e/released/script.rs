//! A client whose every word is fixed, so that what it sends is the same in every run.

use serde_json::{Value, json};

use crate::harness::*;

/// So short a tail lets a small conversation be folded.
pub const SETTINGS: &str = "
    compaction = { keep_tokens = 100, prepare_after = '1h' }
    files = { wait = '1h' }
";
pub const CAPS: [&str; 2] = ["--set", "tool_output.max_lines=4"];
pub const DETAIL: &str = "The migration failed with E4711.";
pub const PIN: &str = "Never rename a column";

pub struct Script<'a> {
    proxy: &'a Proxy,
    pub key: &'static str,
    pub messages: Vec<Value>,
    /// As keepwarm last named it.
    pub conversation: String,
}

impl<'a> Script<'a> {
    /// Different topics share no message.
    pub fn new(proxy: &'a Proxy, topic: &str) -> Self {
        let head = json!({"role": "system", "content": format!("You work on the {topic}.\nCurrent time: 09:00")});
        Self { proxy, key: "the-owners-key", messages: vec![head], conversation: String::new() }
    }

    /// Three exchanges that keepwarm has not seen, with [`DETAIL`] in the first.
    pub fn with_history(proxy: &'a Proxy, topic: &str) -> Self {
        let mut script = Self::new(proxy, topic);
        for (step, finding) in [DETAIL, "The index is stale.", "The queue is empty."].into_iter().enumerate() {
            let reply = format!("{finding} {}", format!("The {topic} passes check {step}. ").repeat(40));
            script.messages.extend([user(&format!("Look at part {step} of the {topic}.")), assistant(&reply)]);
        }
        script
    }

    /// A branch with the same messages so far.
    pub fn fork(&self) -> Self {
        Self { messages: self.messages.clone(), conversation: self.conversation.clone(), ..*self }
    }

    pub fn set_time(&mut self, time: &str) {
        let (start, _) = self.messages[0]["content"].as_str().unwrap().rsplit_once(' ').unwrap();
        self.messages[0]["content"] = format!("{start} {time}").into();
    }

    pub fn body(&self) -> Value {
        with_tools(json!({"model": "local", "messages": self.messages}))
    }

    pub async fn say(&mut self, text: &str) {
        self.messages.push(user(text));
        self.go_on().await;
    }

    /// Adds a step whose result has more lines than [`CAPS`] allows.
    pub async fn read_log(&mut self) {
        let log: Vec<_> = (1..=30).map(|line| format!("line {line} of the build's log")).collect();
        self.messages.extend([calling(&["call-for-the-log"]), result("call-for-the-log", &log.join("\n"))]);
        self.go_on().await;
    }

    /// Asks for a summary as an agent does, and replaces all but the last exchange with it.
    pub async fn compact_itself(&mut self) {
        let summary = self.post(CHAT, &Compactor::Opencode.request(&self.messages, 2)).await.content();
        self.messages = Compactor::Opencode.after(&self.messages, 2, &summary);
    }

    pub async fn go_on(&mut self) {
        let mut answer = self.post(CHAT, &self.body()).await;
        self.conversation = answer.header("x-keepwarm-conversation").into();
        self.messages.push(answer.json["choices"][0]["message"].take());
    }

    /// Returns once the request's effects are stored.
    pub async fn post(&self, route: &str, body: &Value) -> Answer {
        let answer = Answer::to(self.proxy.posting(route, body.to_string()).bearer_auth(self.key)).await.ok();
        Answer::to(self.proxy.request(reqwest::Method::GET, "/keepwarm/v1/stats").bearer_auth(self.key)).await.ok();
        answer
    }
}
