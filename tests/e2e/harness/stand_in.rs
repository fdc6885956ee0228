//! A server that answers as a function of the test's says.

use std::io;
use std::sync::Arc;

use axum::http::header::CONTENT_TYPE;
use axum::http::{StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use bytes::Bytes;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::task::JoinSet;

use super::{Passed, Port};

pub struct StandIn {
    pub url: String,
    seen: Arc<Mutex<Vec<Passed>>>,
    _server: JoinSet<io::Result<()>>,
}

impl StandIn {
    /// `answer` is given a path and a body, and gives a status and a body. A body that is a string is sent as a stream.
    pub fn start(answer: impl Fn(&str, &Value) -> (u16, Value) + Send + Sync + 'static) -> Self {
        let (port, answer, seen) = (Port::reserve(), Arc::new(answer), Arc::new(Mutex::new(Vec::new())));
        let record = seen.clone();
        let router = Router::new().fallback(async move |uri: Uri, body: Bytes| -> Response {
            let json: Value = serde_json::from_slice(&body).unwrap_or_default();
            let (status, reply) = answer(uri.path(), &json);
            record.lock().push(Passed { route: uri.path().into(), json });
            match reply {
                Value::String(events) => ([(CONTENT_TYPE, "text/event-stream")], events).into_response(),
                reply => (StatusCode::from_u16(status).unwrap(), Json(reply)).into_response(),
            }
        });
        Self { url: port.url(), seen, _server: JoinSet::from_iter([axum::serve(port.listen(), router).into_future()]) }
    }

    /// The bodies that this path has been sent.
    pub fn seen(&self, route: &str) -> Vec<Value> {
        self.seen.lock().iter().filter(|seen| seen.route == route).map(|seen| seen.json.clone()).collect()
    }
}
