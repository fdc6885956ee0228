//! A relay in front of a server, which shows a test what reaches that server and can hold requests back. It takes
//! requests for any host, so it also serves as an HTTP proxy.

use std::io;
use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::Response;
use futures_util::stream;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::watch;
use tokio::task::JoinSet;

use super::{CHAT, Client, Port};

type Filter = Box<dyn Fn(&Passed) -> bool + Send + Sync>;

pub struct Tap {
    pub url: String,
    state: Arc<Relay>,
    _server: JoinSet<io::Result<()>>,
}

struct Relay {
    target: Client,
    passed: Mutex<Vec<Passed>>,
    held: watch::Sender<Option<Filter>>,
    garbled: Mutex<Option<Filter>>,
    next_reply: Mutex<Option<Value>>,
}

#[derive(Clone)]
pub struct Passed {
    /// As it was asked for: a whole URL if the tap is used as a proxy.
    pub route: String,
    pub json: Value,
}

impl Tap {
    pub fn before(target: &str) -> Self {
        let (port, target) = (Port::reserve(), Client::new(target.into()));
        let (url, state) = (
            port.url(),
            Arc::new(Relay {
                target,
                passed: Mutex::default(),
                held: Default::default(),
                garbled: Mutex::default(),
                next_reply: Mutex::default(),
            }),
        );
        let router = Router::new().fallback(relay).with_state(state.clone());
        Self { url, state, _server: JoinSet::from_iter([axum::serve(port.listen(), router).into_future()]) }
    }

    /// Every request so far, held ones included.
    pub fn passed(&self) -> Vec<Passed> {
        self.state.passed.lock().clone()
    }

    pub fn clear(&self) {
        self.state.passed.lock().clear();
    }

    pub fn hold(&self, filter: impl Fn(&Passed) -> bool + Send + Sync + 'static) {
        self.state.held.send_replace(Some(Box::new(filter)));
    }

    /// The server still gets these requests, but its answers are replaced.
    pub fn garble(&self, filter: impl Fn(&Passed) -> bool + Send + Sync + 'static) {
        *self.state.garbled.lock() = Some(Box::new(filter));
    }

    /// The next answer to a chat request, which must not be streamed, has this message in place of the model's.
    pub fn script_reply(&self, message: Value) {
        *self.state.next_reply.lock() = Some(message);
    }

    pub fn release(&self) {
        self.state.held.send_replace(None);
    }
}

impl Passed {
    /// The length of a prompt that was given as tokens, or 0.
    pub fn tokens(&self) -> usize {
        self.json["prompt"].as_array().map_or(0, Vec::len)
    }
}

async fn relay(State(relay): State<Arc<Relay>>, request: Request) -> Result<Response, StatusCode> {
    let (parts, body) = request.into_parts();
    let body = axum::body::to_bytes(body, usize::MAX).await.map_err(|_| StatusCode::BAD_REQUEST)?;
    let passed = Passed { route: parts.uri.to_string(), json: serde_json::from_slice(&body).unwrap_or_default() };
    relay.passed.lock().push(passed.clone());
    _ = relay.held.subscribe().wait_for(|held| held.as_ref().is_none_or(|is_held| !is_held(&passed))).await;

    let request = relay.target.request(parts.method, parts.uri.path_and_query().unwrap().as_str());
    let answer = request.header(CONTENT_TYPE, "application/json").body(body).send().await;
    let answer = match answer {
        Ok(answer) => answer,
        // This drops the connection, as the server's own end would.
        Err(error) => return Ok(Response::new(Body::from_stream(stream::iter([Err::<String, _>(error)])))),
    };
    if relay.garbled.lock().as_ref().is_some_and(|is_garbled| is_garbled(&passed)) {
        _ = answer.bytes().await;
        return Ok(Response::new("<html>\n\ndata: [\n\n".into()));
    }
    let response = Response::builder().status(answer.status()).header(CONTENT_TYPE, &answer.headers()[CONTENT_TYPE]);
    let scripted = relay.next_reply.lock().take_if(|_| passed.route == CHAT);
    if let Some(message) = scripted {
        let mut json: Value = answer.json().await.unwrap();
        json["choices"][0]["message"] = message;
        return Ok(response.body(json.to_string().into()).unwrap());
    }
    Ok(response.body(Body::from_stream(answer.bytes_stream())).unwrap())
}
