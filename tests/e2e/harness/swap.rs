//! A stand-in for llama-swap, written from its documented routes, that starts real llama-servers.
//!
//! It has the models `dense`, with the alias `fast`, and `hybrid`. A request for one waits for the other's to end, and
//! then ends that one's server. Under the alias `filtered`, a filter changes the start of `dense`'s prompt.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::runtime::Handle;
use tokio::sync::{OwnedRwLockReadGuard, RwLock};
use tokio::task::JoinSet;

use super::{CHAT, Engine, Model, Port, event};

const MODELS: [(&str, Model, &[&str]); 2] =
    [("dense", Model::Dense, &["fast", "filtered"]), ("hybrid", Model::Hybrid, &[])];

pub struct Swap {
    pub url: String,
    state: Arc<Inner>,
    _server: JoinSet<io::Result<()>>,
}

struct Inner {
    /// It is only reported: a test ends a model itself.
    ttl: u64,
    /// The models run side by side.
    is_grouped: bool,
    slots: TempDir,
    flags: &'static [&'static str],
    engines: Arc<RwLock<Engines>>,
    seen: Mutex<Seen>,
}

type Engines = HashMap<&'static str, Engine>;

#[derive(Clone, Default)]
pub struct Seen {
    pub running: Vec<&'static str>,
    pub loads: usize,
    /// Each would have started a model's time to live anew.
    pub calls: usize,
    /// Of the servers that have ended.
    computed: usize,
}

impl Swap {
    pub fn start(ttl: u64, is_grouped: bool) -> Self {
        Self::start_with(ttl, is_grouped, &[])
    }

    /// `flags` are for each llama-server.
    pub fn start_with(ttl: u64, is_grouped: bool, flags: &'static [&'static str]) -> Self {
        let (port, slots) = (Port::reserve(), TempDir::with_prefix("keepwarm-swap-").unwrap());
        let state = Arc::new(Inner { ttl, is_grouped, slots, flags, engines: Arc::default(), seen: Mutex::default() });
        let router = Router::new().fallback(handle).with_state(state.clone());
        Self { url: port.url(), state, _server: JoinSet::from_iter([axum::serve(port.listen(), router).into_future()]) }
    }

    pub fn seen(&self) -> Seen {
        self.state.seen.lock().clone()
    }

    /// Prompt tokens that all its servers have computed.
    pub async fn computed(&self) -> usize {
        let engines = self.state.engines.read().await;
        let running = futures_util::future::join_all(engines.values().map(Engine::computed)).await;
        self.seen().computed + running.into_iter().sum::<usize>()
    }

    pub async fn unload(&self) {
        self.state.end_all(&mut *self.state.engines.write().await).await;
    }
}

impl Inner {
    fn flags(&self) -> String {
        format!("{} --slot-save-path {}", self.flags.join(" "), self.slots.path().display())
    }

    async fn end_all(&self, engines: &mut Engines) {
        self.seen.lock().running.clear();
        for (_, engine) in engines.drain() {
            let computed = engine.computed().await;
            self.seen.lock().computed += computed;
        }
    }

    /// Also says whether the model had to be loaded.
    async fn take_turn(&self, id: &'static str, model: Model) -> (OwnedRwLockReadGuard<Engines>, bool) {
        self.seen.lock().calls += 1;
        if let Some(engines) = Some(self.engines.clone().read_owned().await).filter(|it| it.contains_key(id)) {
            return (engines, false);
        }
        let mut engines = self.engines.clone().write_owned().await;
        if !engines.contains_key(id) {
            if !self.is_grouped {
                self.end_all(&mut engines).await;
            }
            // The future that starts it cannot be sent between threads, as a handler's must.
            let (runtime, flags) = (Handle::current(), self.flags());
            let start =
                move || runtime.block_on(Engine::start_without_files(model, &Vec::from_iter(flags.split_whitespace())));
            engines.insert(id, tokio::task::spawn_blocking(start).await.unwrap());
            let mut seen = self.seen.lock();
            seen.running.push(id);
            seen.loads += 1;
        }
        (engines.downgrade(), true)
    }
}

async fn handle(State(state): State<Arc<Inner>>, request: Request) -> Response {
    let (parts, body) = request.into_parts();
    let mut body = axum::body::to_bytes(body, usize::MAX).await.unwrap();
    let (mut json, whole) = (serde_json::from_slice::<Value>(&body).unwrap_or_default(), parts.uri.to_string());
    let (name, route) = match whole.strip_prefix("/upstream/") {
        Some(rest) => rest.split_at(rest.find('/').unwrap()),
        None if whole == "/v1/models" => {
            let entry = |(id, _, aliases)| json!({"id": id, "owned_by": "llama-swap", "meta": {"llamaswap": {"aliases": aliases}}});
            return Json(json!({"data": MODELS.map(entry)})).into_response();
        }
        None if whole == "/running" => {
            let cmd = format!("llama-server -m model.gguf\n{}", state.flags());
            let entry = |id| json!({"model": id, "state": "ready", "cmd": cmd, "ttl": state.ttl});
            return Json(json!({"running": Vec::from_iter(state.seen.lock().running.iter().map(entry))}))
                .into_response();
        }
        None => (json["model"].as_str().unwrap_or_default(), whole.as_str()),
    };
    let Some((id, model, _)) = MODELS.into_iter().find(|(id, _, aliases)| *id == name || aliases.contains(&name))
    else {
        return StatusCode::NOT_FOUND.into_response();
    };
    let route = route.to_owned();
    if whole == CHAT && name == "filtered" {
        json["messages"][0]["content"] = format!("Filtered. {}", json["messages"][0]["content"]).into();
        body = json.to_string().into();
    }
    let (engines, has_loaded) = state.take_turn(id, model).await;
    let answer = engines[id].request(parts.method, &route).header(CONTENT_TYPE, "application/json").body(body);
    let answer = answer.send().await.unwrap();
    let loading = event(&json!({"choices": [{"delta": {"reasoning_content": "llama-swap loading model"}}]}));
    let loading = (has_loaded && whole == CHAT && json["stream"] == true).then(|| Ok(Bytes::from(loading)));
    let response = Response::builder().status(answer.status()).header(CONTENT_TYPE, &answer.headers()[CONTENT_TYPE]);
    // The model's turn lasts as long as the body.
    let chunks = stream::iter(loading).chain(answer.bytes_stream()).inspect(move |_| _ = &engines);
    response.body(Body::from_stream(chunks)).unwrap()
}
