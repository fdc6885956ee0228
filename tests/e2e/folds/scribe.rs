//! An OpenAI-compatible engine that numbers its replies and summaries, counts four bytes as a token, and is as strict
//! as a template can be about the order of roles.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;

use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::task::JoinSet;

use super::{is_consultation, texts};
use crate::harness::*;

pub struct Scribe {
    pub url: String,
    state: Arc<Mutex<Script>>,
    _server: JoinSet<io::Result<()>>,
}

/// What happens in place of an answer.
#[derive(Clone, Copy, Debug)]
pub enum Mishap {
    Error,
    Silence,
    Empty,
    ToolCall,
    /// It is longer than the request.
    Rambling,
    CutOff,
    Overflow,
}

#[derive(Default)]
struct Script {
    context: usize,
    prompts: Vec<Value>,
    consultations: Vec<Value>,
    overflows: usize,
    takes_any_roles: bool,
    for_prompts: VecDeque<Mishap>,
    for_consultations: VecDeque<Mishap>,
}

impl Scribe {
    /// Unless `is_listed`, only its overflow errors give its context away.
    pub fn start(context: usize, is_listed: bool) -> Self {
        let (port, state) = (Port::reserve(), Arc::new(Mutex::new(Script { context, ..Script::default() })));
        let models = json!({"data": [{"id": "local", "context_length": is_listed.then_some(context)}]});
        let router = Router::new().route("/v1/models", get(Json(models))).route(CHAT, post(chat));
        let (url, server) = (port.url(), axum::serve(port.listen(), router.with_state(state.clone())));
        Self { url, state, _server: JoinSet::from_iter([server.into_future()]) }
    }

    pub fn spoil_summaries(&self, mishap: Mishap, count: usize) {
        self.state.lock().for_consultations = vec![mishap; count].into();
    }

    pub fn take_any_roles(&self) {
        self.state.lock().takes_any_roles = true;
    }

    pub fn spoil_replies(&self, mishap: Mishap, count: usize) {
        self.state.lock().for_prompts = vec![mishap; count].into();
    }

    /// The clients' requests.
    pub fn prompts(&self) -> Vec<Value> {
        self.state.lock().prompts.clone()
    }

    /// keepwarm's own requests.
    pub fn consultations(&self) -> Vec<Value> {
        self.state.lock().consultations.clone()
    }

    pub fn overflows(&self) -> usize {
        self.state.lock().overflows
    }

    /// The messages of the last client's request.
    pub fn messages(&self) -> Vec<Value> {
        serde_json::from_value(self.prompts().pop().unwrap()["messages"].take()).unwrap()
    }

    /// The text of those.
    pub fn sees(&self) -> String {
        texts(self.prompts().last().unwrap())
    }

    /// The text of keepwarm's last request.
    pub fn was_asked(&self) -> String {
        texts(self.consultations().last().unwrap())
    }
}

async fn chat(State(state): State<Arc<Mutex<Script>>>, body: String) -> Response {
    let answer = state.lock().answer(&serde_json::from_str(&body).unwrap(), body.len() / 4);
    match answer {
        Some(response) => response,
        None => std::future::pending().await,
    }
}

impl Script {
    fn answer(&mut self, request: &Value, tokens: usize) -> Option<Response> {
        let refusal = |status, error: Value| Some((status, Json(json!({"error": error}))).into_response());
        let (name, seen, mishaps) = match is_consultation(request) {
            true => ("Digest", &mut self.consultations, &mut self.for_consultations),
            false => ("Reply", &mut self.prompts, &mut self.for_prompts),
        };
        seen.push(request.clone());
        if !self.takes_any_roles && !is_well_formed(request["messages"].as_array().unwrap()) {
            return refusal(StatusCode::UNPROCESSABLE_ENTITY, json!({"message": format!("bad roles in {request}")}));
        }
        let text = format!("{name} {}, which says enough to be told from a stock phrase.", seen.len());
        let (message, reason) = match if tokens > self.context { Some(Mishap::Overflow) } else { mishaps.pop_front() } {
            None => (assistant(&text), "stop"),
            Some(Mishap::CutOff) => (assistant(&text), "length"),
            Some(Mishap::Empty) => (assistant(""), "stop"),
            Some(Mishap::ToolCall) => (calling(&["stray"]), "tool_calls"),
            Some(Mishap::Rambling) => (assistant(&"and more ".repeat(tokens)), "stop"),
            Some(Mishap::Silence) => return None,
            Some(Mishap::Error) => return refusal(StatusCode::INTERNAL_SERVER_ERROR, json!({"message": "no memory"})),
            Some(Mishap::Overflow) => {
                self.overflows += 1;
                let error = json!({"type": "exceed_context_size_error", "message": "too long", "n_ctx": self.context});
                return refusal(StatusCode::BAD_REQUEST, error);
            }
        };
        let streams = request["stream"] == true;
        let choice = json!({"index": 0, (if streams { "delta" } else { "message" }): message, "finish_reason": reason});
        let page = json!({"choices": [choice], "usage": {"prompt_tokens": tokens, "completion_tokens": 15}});
        Some(match streams {
            true => ([(CONTENT_TYPE, "text/event-stream")], event(&page) + "data: [DONE]\n\n").into_response(),
            false => Json(page).into_response(),
        })
    }
}

/// The person and the model take turns, and every call has its result.
fn is_well_formed(messages: &[Value]) -> bool {
    let (mut last, mut open) = ("system", 0);
    for message in messages.iter().skip_while(|message| message["role"] == "system") {
        let role = message["role"].as_str().unwrap();
        let may_follow = match role {
            "tool" => open > 0,
            "user" => open == 0 && matches!(last, "system" | "assistant"),
            _ => open == 0 && matches!(last, "user" | "tool"),
        };
        if !may_follow {
            return false;
        }
        open = if role == "tool" { open - 1 } else { message["tool_calls"].as_array().map_or(0, Vec::len) };
        last = role;
    }
    open == 0 && last != "assistant"
}
