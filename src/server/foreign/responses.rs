//! `/v1/responses`.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::response::Response;
use bytes::Bytes;
use serde_json::Value;

use crate::digest::Digest;
use crate::server::{App, Refusal, chat, error};
use crate::tree::{ConversationId, NodeId};
use crate::wire::foreign::Source;
use crate::wire::responses::{Earlier, LIST, Telling, Tools, to_chat};
use crate::wire::{Message, as_events, overflow};
use crate::{aside, clock, store};

pub async fn create(State(app): State<Arc<App>>, request: Request) -> Result<Response, Refusal> {
    let (parts, body) = super::read(&app, request).await?;
    let (chat, tools, body) = translate(&app, body).await?;
    let (id, streams) = (Digest::random(), body["stream"] == true);
    let instructions = body["instructions"].as_str().map_or(0, str::len);
    let telling = Telling::new(id, &body, tools, clock::now());
    drop(body);
    let is_codex = parts.headers.keys().any(|name| name == "originator" || name.as_str().starts_with("x-codex-"));

    let mut response = chat::serve(&app, parts, chat).await?;
    if is_codex && streams {
        response = overflow_as_stream(response).await;
    }
    let headers = response.headers();
    let header = |name: &str| headers.get(name)?.to_str().ok()?.parse::<Digest>().ok();
    let place = header("x-keepwarm-conversation").map(ConversationId).zip(header("x-keepwarm-node").map(NodeId));
    let name_reply = move |reply: Value| {
        if let (Some((conversation, asked)), Ok(reply)) = (place, Message::read(&reply.to_string(), 0)) {
            app.tenant.store.name_response(id, conversation, asked.child(&reply), instructions);
        }
    };
    Ok(super::retell(response, telling, streams, name_reply).await)
}

pub async fn count(State(app): State<Arc<App>>, request: Request) -> Result<Json<Value>, Refusal> {
    let (parts, body) = super::read(&app, request).await?;
    let (chat, ..) = translate(&app, body).await?;
    let mut count = super::count(&app, parts, chat).await?;
    count["object"] = "response.input_tokens".into();
    Ok(count)
}

/// The Chat body, the tools, and the request without its input.
async fn translate(app: &App, body: Bytes) -> Result<(Bytes, Tools, Value), Refusal> {
    let source = Source::read(&body, &[LIST], app.tenant.settings.bounds())?;
    let earlier = earlier(app, &source.fields).await?;
    aside::go_if_large(earlier.iter().flat_map(|earlier| &earlier.messages).map(String::len).sum(), 0).await;
    let (chat, tools) = to_chat(&source, earlier)?;
    Ok((chat, tools, source.fields))
}

async fn earlier(app: &App, body: &Value) -> Result<Option<Earlier>, Refusal> {
    let Some(name) = body["previous_response_id"].as_str() else { return Ok(None) };
    let found = match Telling::id_in(name) {
        Some(id) => app.tenant.store.run(move |db| store::response(db, id)).await?,
        None => None,
    };
    found.map(Some).ok_or_else(|| Refusal::NoResponse(name.into()))
}

/// Codex recognises an overflow only in a stream's `response.failed`.
async fn overflow_as_stream(response: Response) -> Response {
    if !response.status().is_client_error() {
        return response;
    }
    let (mut parts, body) = error::read(response).await;
    if overflow(parts.status.as_u16(), &body).is_none() {
        return Response::from_parts(parts, body.into());
    }
    let events = as_events(std::mem::replace(&mut parts.status, StatusCode::OK).as_u16(), &body);
    super::with_type(Response::from_parts(parts, events.into()), "text/event-stream")
}
