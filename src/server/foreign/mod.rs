//! The Messages and Responses routes. Each request is served as a Chat request, and its reply told again.

mod messages;
mod responses;

use std::sync::Arc;

use axum::body::Body;
use axum::extract::Request;
use axum::http::header::{AUTHORIZATION, CONTENT_TYPE};
use axum::http::request::Parts;
use axum::http::{HeaderValue, StatusCode, Uri};
use axum::response::Response;
use axum::routing::post;
use axum::{Json, Router};
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};

pub use self::messages::{in_shape_for, reshape_errors};
use super::{App, Refusal, error, headers, keep_alive};
use crate::pipeline;
use crate::wire::EventReader;
use crate::wire::foreign::{Retelling, Teller};

pub fn routes() -> Router<Arc<App>> {
    Router::new()
        .route("/v1/messages", post(messages::create))
        .route("/v1/messages/count_tokens", post(messages::count))
        .route("/v1/responses", post(responses::create))
        .route("/responses", post(responses::create))
        .route("/v1/responses/input_tokens", post(responses::count))
}

/// Gives the parts as a Chat client would have sent them.
async fn read(app: &App, request: Request) -> Result<(Parts, Bytes), Refusal> {
    let (mut parts, body) = app.read_body(request).await?;
    parts.uri = Uri::from_static(headers::CHAT);
    // Not every engine looks for a key in `x-api-key`.
    let key = parts.headers.get("x-api-key").map(|key| [b"Bearer ", key.as_bytes()].concat());
    if let Some(mut bearer) = key.and_then(|bearer| HeaderValue::try_from(bearer).ok()) {
        bearer.set_sensitive(true);
        parts.headers.entry(AUTHORIZATION).or_insert(bearer);
    }
    Ok((parts, body))
}

async fn count(app: &App, parts: Parts, chat: Bytes) -> Result<Json<Value>, Refusal> {
    Ok(Json(json!({"input_tokens": pipeline::count(&app.tenant, chat, headers::chat_call(parts)).await??})))
}

/// Puts a Chat response into the teller's API. An error is left as it is. `on_whole` is given the reply as a Chat
/// message before the client hears that it is whole.
async fn retell(
    response: Response,
    mut retelling: Retelling<impl Teller + Send + 'static>,
    streams: bool,
    on_whole: impl FnOnce(Value) + Send + 'static,
) -> Response {
    if !response.status().is_success() {
        return response;
    }
    if streams && keep_alive::is_stream(&response) {
        return with_type(response.map(|body| retold(body, retelling, on_whole)), "text/event-stream");
    }
    let (mut parts, body) = error::read(response).await;
    retelling.absorb(&body);
    retelling.close();
    retelling.message().map(on_whole);
    let (kind, body) = match retelling.outcome.take() {
        Some(Ok(_)) if streams => ("text/event-stream", retelling.take_events()),
        Some(Ok(whole)) => ("application/json", whole.to_string()),
        failure => {
            parts.status = StatusCode::BAD_GATEWAY;
            ("application/json", failure.and_then(Result::err).unwrap_or_default().to_string())
        }
    };
    with_type(Response::from_parts(parts, body.into()), kind)
}

/// Dropping it drops the Chat stream, which hangs up on the engine. One that breaks off ends with an error event.
fn retold(
    body: Body,
    mut retelling: Retelling<impl Teller + Send + 'static>,
    on_whole: impl FnOnce(Value) + Send + 'static,
) -> Body {
    let (opening, mut reader, mut on_whole) = (retelling.take_events(), EventReader::default(), Some(on_whole));
    let chunks = body.into_data_stream().map(Result::ok).chain(stream::iter([None]));
    let events = chunks.map(move |chunk| {
        match chunk {
            Some(chunk) => reader.feed(&chunk, |data| retelling.absorb(data)),
            None => retelling.close(),
        }
        if let Some((message, on_whole)) = retelling.message().and_then(|message| Some((message, on_whole.take()?))) {
            on_whole(message);
        }
        retelling.take_events()
    });
    Body::from_stream(stream::iter([opening]).chain(events).map(Ok::<_, std::convert::Infallible>))
}

fn with_type(mut response: Response, kind: &'static str) -> Response {
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(kind));
    response
}
