//! A stand-in for SGLang or its gateway. A byte of text is a token, and each rank's cache holds all that it has read.

use std::io;
use std::sync::Arc;

use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use bytes::Bytes;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::task::JoinSet;

use crate::harness::*;

pub const LIMIT: usize = 16_000;

pub struct Fake {
    pub url: String,
    state: Arc<Mutex<Inner>>,
    _server: JoinSet<io::Result<()>>,
}

struct Inner {
    info: Value,
    is_gateway: bool,
    seen: Vec<Seen>,
    caches: [Vec<Vec<u8>>; 2],
}

#[derive(Clone, Debug)]
pub struct Seen {
    pub route: String,
    pub rank: Option<usize>,
    pub body: Value,
}

impl Fake {
    /// `changes` are made to the usual `/server_info`.
    pub fn start(changes: Value) -> Self {
        Self::serve(changes, false)
    }

    pub fn gateway(changes: Value) -> Self {
        Self::serve(changes, true)
    }

    fn serve(changes: Value, is_gateway: bool) -> Self {
        let mut info = json!({
            "served_model_name": "local",
            "max_req_input_len": LIMIT,
            "max_total_num_tokens": LIMIT + 6,
            "enable_cache_report": true,
            "dp_size": 1,
        });
        changes.as_object().unwrap().iter().for_each(|(name, value)| info[name] = value.clone());
        let state = Arc::new(Mutex::new(Inner { info, is_gateway, seen: Vec::new(), caches: Default::default() }));
        let (port, router) = (Port::reserve(), Router::new().fallback(handle).with_state(state.clone()));
        Self { url: port.url(), state, _server: JoinSet::from_iter([axum::serve(port.listen(), router).into_future()]) }
    }

    pub fn set(&self, name: &str, value: Value) {
        self.state.lock().info[name] = value;
    }

    pub fn seen(&self, route: &str) -> Vec<Seen> {
        self.state.lock().seen.iter().filter(|seen| seen.route == route).cloned().collect()
    }
}

async fn handle(State(state): State<Arc<Mutex<Inner>>>, uri: Uri, headers: HeaderMap, body: Bytes) -> Response {
    let rank = headers.get("x-data-parallel-rank").map(|rank| rank.to_str().unwrap().parse().unwrap());
    let (mut state, body) = (state.lock(), serde_json::from_slice::<Value>(&body).unwrap_or_default());
    state.seen.push(Seen { route: uri.path().into(), rank, body: body.clone() });
    match (uri.path(), state.is_gateway) {
        ("/v1/models", _) => Json(json!({"data": [{"id": "local", "max_model_len": 32768}]})).into_response(),
        ("/server_info", false) | ("/get_server_info", _) => Json(state.info.clone()).into_response(),
        ("/v1/loads", false) if state.info["startup_time"].is_object() => Json(json!({"loads": []})).into_response(),
        ("/v1/loads", false) => Json(json!({"process_start_time": 1.5})).into_response(),
        ("/v1/tokenize", false) => Json(json!({"tokens": tokens(&body)})).into_response(),
        ("/close_session", false) => StatusCode::OK.into_response(),
        (CHAT, true) if body["max_tokens"] == 0 || body["model"].is_null() => refusal("the gateway refuses this"),
        (CHAT | "/v1/completions", _) => state.complete(&body, rank.unwrap_or(0)),
        _ => StatusCode::NOT_FOUND.into_response(),
    }
}

impl Inner {
    fn complete(&mut self, body: &Value, rank: usize) -> Response {
        let prompt = serde_json::from_value(body["input_ids"].clone()).unwrap_or_else(|_| tokens(body));
        if prompt.is_empty() {
            return refusal("The prompt is empty.");
        } else if prompt.len() > LIMIT {
            return refusal("Input length exceeds the maximum allowed length.");
        }
        let shared = |held: &Vec<u8>| held.iter().zip(&prompt).take_while(|(a, b)| a == b).count();
        let cached = self.caches[rank].iter().map(shared).max().unwrap_or(0).min(prompt.len() - 1);
        let details = (self.info["enable_cache_report"] == true).then(|| json!({"cached_tokens": cached}));
        let usage = json!({"prompt_tokens": prompt.len(), "completion_tokens": 1, "prompt_tokens_details": details});
        let text = format!("A reply to {} tokens, which says enough to be told from a stock phrase.", prompt.len());
        self.caches[rank].push(prompt);
        if body["stream"] != true {
            return Json(with(completion(&[assistant(&text)]), "usage", usage)).into_response();
        }
        let end = event(&json!({"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]}));
        let is_asked = body["stream_options"]["include_usage"] == true;
        let usage = if is_asked { event(&json!({"choices": [], "usage": usage})) } else { String::new() };
        ([(CONTENT_TYPE, "text/event-stream")], delta(&text) + &end + &usage + "data: [DONE]\n\n").into_response()
    }
}

fn tokens(body: &Value) -> Vec<u8> {
    let messages = body["messages"].as_array().into_iter().flatten();
    messages.flat_map(|message| format!("<{}>{}", message["role"], message["content"]).into_bytes()).collect()
}

fn refusal(message: &str) -> Response {
    let flat = json!({"object": "error", "message": message, "type": "BadRequestError", "param": null, "code": 400});
    (StatusCode::BAD_REQUEST, Json(flat)).into_response()
}
