//! An OpenAI-compatible engine that a test can watch and script.
//!
//! Left alone it lists the model `local`, gives each chat request a new reply, and answers any other route with that
//! route's name. After [`Mock::take_over`] the test answers chat requests itself.

use std::io;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::header::{ACCESS_CONTROL_ALLOW_ORIGIN, CONTENT_TYPE};
use axum::http::{HeaderMap, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use bytes::Bytes;
use futures_util::stream;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;

use super::{CHAT, Port, assistant, soon};

pub struct Mock {
    pub url: String,
    state: Arc<Mutex<Script>>,
    _server: JoinSet<io::Result<()>>,
}

#[derive(Default)]
struct Script {
    seen: Vec<Seen>,
    is_loading: bool,
    model: String,
    next_reply: Option<Value>,
    test: Option<mpsc::UnboundedSender<Exchange>>,
}

#[derive(Clone, Debug)]
pub struct Seen {
    pub method: Method,
    /// With its query.
    pub route: String,
    pub headers: HeaderMap,
    pub body: Bytes,
}

/// The chat requests that wait for the test to answer them.
pub struct Inbox(mpsc::UnboundedReceiver<Exchange>);

pub struct Exchange(oneshot::Sender<Response>);

/// A response's body. Dropping it ends the body properly.
pub struct Feed(mpsc::UnboundedSender<io::Result<Bytes>>);

impl Mock {
    pub fn start() -> Self {
        Self::start_on(Port::reserve())
    }

    pub fn start_on(port: Port) -> Self {
        Self::serve(port, "local")
    }

    pub fn with_model(model: &str) -> Self {
        Self::serve(Port::reserve(), model)
    }

    fn serve(port: Port, model: &str) -> Self {
        let (url, state) = (port.url(), Arc::new(Mutex::new(Script { model: model.into(), ..Script::default() })));
        let router = Router::new().fallback(handle).with_state(state.clone());
        Self { url, state, _server: JoinSet::from_iter([axum::serve(port.listen(), router).into_future()]) }
    }

    /// As keepwarm names this backend.
    pub fn name(&self) -> &str {
        self.url.trim_start_matches("http://")
    }

    /// While loading, every route gives llama-server's 503.
    pub fn set_loading(&self, is_loading: bool) {
        self.state.lock().is_loading = is_loading;
    }

    /// The next chat request gets this message, as a stream if it asks for one.
    pub fn reply_next(&self, message: &Value) {
        self.state.lock().next_reply = Some(message.clone());
    }

    pub fn take_over(&self) -> Inbox {
        let (test, inbox) = mpsc::unbounded_channel();
        self.state.lock().test = Some(test);
        Inbox(inbox)
    }

    /// Every request so far, keepwarm's own probes included.
    pub fn seen(&self) -> Vec<Seen> {
        self.state.lock().seen.clone()
    }

    /// The newest chat request.
    pub fn last(&self) -> Seen {
        self.state.lock().seen.iter().rfind(|seen| seen.route == CHAT).unwrap().clone()
    }

    pub fn chats(&self) -> Vec<Seen> {
        self.seen().into_iter().filter(|seen| seen.route == CHAT).collect()
    }
}

impl Seen {
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap()
    }
}

async fn handle(State(state): State<Arc<Mutex<Script>>>, request: Request) -> impl IntoResponse {
    let (parts, body) = request.into_parts();
    let body = axum::body::to_bytes(body, usize::MAX).await.unwrap();
    let (route, (exchange, scripted)) = (parts.uri.to_string(), oneshot::channel());
    {
        let mut script = state.lock();
        script.seen.push(Seen { method: parts.method, route: route.clone(), headers: parts.headers, body });
        let exchange = Exchange(exchange);
        match (route.as_str(), &script.test) {
            _ if script.is_loading => exchange.answer(503, &json!({"error": {"message": "Loading model"}})),
            ("/v1/models", _) => exchange.answer(200, &json!({"object": "list", "data": [{"id": script.model}]})),
            (CHAT, Some(test)) => drop(test.send(exchange)),
            (CHAT, None) => match script.next_reply.take() {
                Some(message) => exchange.reply(&message, script.seen.last().unwrap().json()["stream"] == true),
                None => {
                    let number = script.seen.iter().filter(|seen| seen.route == CHAT).count();
                    let text = format!("Reply {number}, which says enough to be told from a stock phrase.");
                    exchange.answer(200, &completion(&[assistant(&text)]));
                }
            },
            _ => exchange.answer(200, &json!({"route": route})),
        }
    }
    // As llama-server does, it lets any web page read its answers.
    ([(ACCESS_CONTROL_ALLOW_ORIGIN, "*")], scripted.await.map_err(|_| StatusCode::INTERNAL_SERVER_ERROR))
}

impl Inbox {
    pub async fn next(&mut self) -> Exchange {
        soon("a chat request reaches the engine", self.0.recv()).await.unwrap()
    }
}

impl Exchange {
    pub fn answer(self, status: u16, body: &Value) {
        _ = self.0.send((StatusCode::from_u16(status).unwrap(), Json(body)).into_response());
    }

    /// Answers with this message, whole or as a stream, and with the usage of [`completion`].
    pub fn reply(self, message: &Value, streams: bool) {
        let mut whole = completion(std::slice::from_ref(message));
        if !streams {
            return self.answer(200, &whole);
        }
        let feed = self.stream();
        (whole["id"], whole["created"], whole["object"]) = ("c".into(), 1.into(), "chat.completion.chunk".into());
        whole["usage"]["total_tokens"] = 107.into();
        for (delta, reason) in [(message, None), (&json!({}), Some("stop"))] {
            whole["choices"] = json!([{"index": 0, "delta": delta, "finish_reason": reason}]);
            feed.send(event(&whole));
        }
        feed.send("data: [DONE]\n\n");
    }

    /// Sends the headers of an event stream.
    pub fn stream(self) -> Feed {
        self.begin("text/event-stream")
    }

    pub fn begin(self, content_type: &'static str) -> Feed {
        let (feed, mut chunks) = mpsc::unbounded_channel();
        let body = Body::from_stream(stream::poll_fn(move |context| chunks.poll_recv(context)));
        _ = self.0.send(([(CONTENT_TYPE, content_type)], body).into_response());
        Feed(feed)
    }

    pub async fn wait_for_hang_up(mut self) {
        soon("the engine's connection is closed", self.0.closed()).await;
    }
}

impl Feed {
    pub fn send(&self, bytes: impl AsRef<[u8]>) {
        self.0.send(Ok(Bytes::copy_from_slice(bytes.as_ref()))).unwrap();
    }

    /// Sends the same bytes many times, with no copy of them.
    pub fn repeat(&self, bytes: &Bytes, times: usize) {
        (0..times).for_each(|_| self.0.send(Ok(bytes.clone())).unwrap());
    }

    /// Drops the connection right after what has been sent.
    pub async fn cut(self) {
        // An error makes the server discard what it has not written, so let it write first.
        tokio::task::yield_now().await;
        self.0.send(Err(io::Error::other("cut off"))).unwrap();
    }

    pub async fn wait_for_hang_up(self) {
        soon("the engine's connection is closed", self.0.closed()).await;
    }
}

/// A whole response with a choice for each message: 75 of 100 prompt tokens cached, and 7 generated.
pub fn completion(messages: &[Value]) -> Value {
    let choice = |(index, message)| json!({"index": index, "message": message, "finish_reason": "stop"});
    json!({
        "object": "chat.completion",
        "model": "local",
        "choices": messages.iter().enumerate().map(choice).collect::<Vec<_>>(),
        "usage": {"prompt_tokens": 100, "completion_tokens": 7, "prompt_tokens_details": {"cached_tokens": 75}},
    })
}

pub fn event(data: &Value) -> String {
    format!("data: {data}\n\n")
}

/// An event with a piece of the reply's text.
pub fn delta(text: &str) -> String {
    event(&json!({"choices": [{"index": 0, "delta": {"content": text}, "finish_reason": null}]}))
}
