//! Which headers cross the proxy.

use axum::body::Body;
use axum::http::header::{CONNECTION, CONTENT_TYPE};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode};
use axum::response::Response;
use bytes::Bytes;

use crate::engine::{Call, Work};

/// These describe one connection, not the message.
const HOP_BY_HOP: &[&str] = &[
    "connection",
    "content-length",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];

/// `accept-encoding` would give replies that cannot be read here. `x-conversation-id` makes llama-server go on
/// generating after a hang-up. A browser's cookies for localhost belong to other programs.
const NOT_UPSTREAM: &[&str] = &["accept-encoding", "cookie", "expect", "host", "origin", "x-conversation-id"];

pub const CHAT: &str = "/v1/chat/completions";

/// The pipeline gives it its work.
pub fn chat_call(parts: Parts) -> Call {
    call(parts, CHAT, Work::Question(Bytes::new()))
}

pub fn call(parts: Parts, route: &str, work: Work) -> Call {
    let mut headers = without(parts.headers, |name| NOT_UPSTREAM.contains(&name));
    // curl's default type would make the engine read the body as a form.
    let is_form = headers.get(CONTENT_TYPE).is_none_or(|kind| kind == "application/x-www-form-urlencoded");
    if parts.method == Method::POST && (is_form || route == CHAT) {
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    }
    let route = parts.uri.query().map_or(route.into(), |query| format!("{route}?{query}"));
    Call { method: parts.method, route, headers, work, home: None, is_own: false, aside: None, conversation: None }
}

/// A response with an engine's status and headers. Engines let any web page read their answers.
pub fn response(status: StatusCode, headers: HeaderMap, body: Body) -> Response {
    let mut response = Response::new(body);
    *response.status_mut() = status;
    *response.headers_mut() = without(headers, |name| name.starts_with("access-control-"));
    response
}

fn without(mut headers: HeaderMap, is_unwanted: impl Fn(&str) -> bool) -> HeaderMap {
    let listed = headers.get(CONNECTION).and_then(|names| names.to_str().ok()).unwrap_or_default();
    let is_listed = |name: &str| listed.split(',').any(|listed| listed.trim().eq_ignore_ascii_case(name));
    let is_dropped = |name: &str| HOP_BY_HOP.contains(&name) || is_unwanted(name) || is_listed(name);
    let dropped: Vec<_> = headers.keys().filter(|name| is_dropped(name.as_str())).cloned().collect();
    dropped.into_iter().for_each(|name| drop(headers.remove(name)));
    headers
}
