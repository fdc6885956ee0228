//! An engine that gives the reply it is told to, and whose summary repeats the marks of all messages that it was shown.

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::routing::{get, post};
use axum::{Json, Router};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::Notify;
use tokio::task::JoinSet;

use super::marks::{IN_MESSAGE, marks_in};
use crate::harness::{CHAT, Port, assistant, completion};

/// Only decides how many summaries are written while idle, never whether the test passes.
const LONGEST_PAUSE: Duration = Duration::from_millis(25);

pub struct Engine {
    pub url: String,
    shared: Arc<Shared>,
    _server: JoinSet<io::Result<()>>,
}

#[derive(Default)]
struct Shared {
    reply: Mutex<Value>,
    received: Mutex<Vec<Upstream>>,
    summarised: Notify,
}

/// A request that reached the engine.
pub struct Upstream {
    /// The client's request that it was made from. It travels in the body, as a summary may come much later.
    pub number: u64,
    pub messages: Vec<Value>,
    pub text: String,
    /// The names of the tools that may be called, and of those that the template is given.
    pub callable: Vec<String>,
    pub listed: Vec<String>,
    pub wants_summary: bool,
}

#[derive(Deserialize)]
struct Body {
    number: u64,
    messages: Vec<Value>,
    #[serde(default)]
    tools: Value,
    #[serde(default)]
    chat_template_kwargs: Value,
}

impl Engine {
    /// One that `renders` passes for a llama-server, as only there are tools held back.
    pub fn start(renders: bool) -> Self {
        let (port, shared) = (Port::reserve(), Arc::new(Shared::default()));
        let models = get(Json(json!({"data": [{"id": "local", "context_length": 100_000}]})));
        let mut router = Router::new().route("/v1/models", models).route(CHAT, post(answer));
        if renders {
            let settings = json!({"n_ctx": 100_000});
            let props = json!({"total_slots": 4, "default_generation_settings": settings, "model_path": "local"});
            router = router.route("/props", get(Json(props)));
            router = router.route("/apply-template", post(render)).route("/tokenize", post(tokenize));
        }
        let router = router.with_state(shared.clone());
        Self {
            url: port.url(),
            shared,
            _server: JoinSet::from_iter([axum::serve(port.listen(), router).into_future()]),
        }
    }

    pub fn reply_with(&self, message: Value) {
        *self.shared.reply.lock() = message;
    }

    /// What has come since the last call.
    pub fn received(&self) -> Vec<Upstream> {
        std::mem::take(&mut self.shared.received.lock())
    }

    /// Whether a summary is asked for if all clients keep still.
    pub async fn is_asked_while_idle(&self) -> bool {
        tokio::time::timeout(LONGEST_PAUSE, self.shared.summarised.notified()).await.is_ok()
    }
}

async fn answer(State(shared): State<Arc<Shared>>, text: String) -> Json<Value> {
    let Body { number, messages, tools, chat_template_kwargs } = serde_json::from_str(&text).unwrap();
    let names = |tools: &Value| {
        Vec::from_iter(tools.as_array().into_iter().flatten().map(|tool| tool["function"]["name"].to_string()))
    };
    let (callable, listed) = (names(&tools), names(chat_template_kwargs.get("tools").unwrap_or(&tools)));
    let wants_summary = text.contains("[keepwarm] Pause the work");
    let reply = if wants_summary {
        shared.summarised.notify_waiters();
        let shown: BTreeSet<_> = marks_in(&text).into_iter().filter(|mark| mark.starts_with(IN_MESSAGE)).collect();
        assistant(&format!("So far there was {}.", Vec::from_iter(shown).join(" ")))
    } else {
        shared.reply.lock().clone()
    };
    let mut page = completion(&[reply]);
    page["usage"] = json!({"prompt_tokens": text.len() / 4, "completion_tokens": 40});
    shared.received.lock().push(Upstream { number, messages, text, callable, listed, wants_summary });
    Json(page)
}

async fn render(text: String) -> Json<Value> {
    let body: Value = serde_json::from_str(&text).unwrap();
    let tools = body["chat_template_kwargs"].get("tools").unwrap_or(&body["tools"]).as_array().into_iter().flatten();
    let tools = tools.map(|tool| format!("{}{}", tool["function"]["name"], tool["function"]["description"]));
    let messages = body["messages"].as_array().unwrap().iter();
    let messages = messages.map(|one| format!("{}: {}\n", one["role"], one["content"].as_str().unwrap_or_default()));
    Json(json!({"prompt": String::from_iter(tools.chain(messages))}))
}

async fn tokenize(text: String) -> Json<Value> {
    let body: Value = serde_json::from_str(&text).unwrap();
    let token = |run: &[u8]| run.iter().fold(0, |sum, byte| (sum * 31 + u32::from(*byte)) % 30_000);
    Json(json!({"tokens": Vec::from_iter(body["content"].as_str().unwrap().as_bytes().chunks(4).map(token))}))
}
