//! `/v1/responses`.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use serde_json::{Value, json};

use crate::conversation::warm::{self, WarmOrder};
use crate::digest::Digest;
use crate::server::{App, Refusal, chat, error, intake};
use crate::tree::{ConversationId, NodeId};
use crate::wire::foreign::{PREWARMED, Retelling, Source, Translation};
use crate::wire::responses::{Earlier, LIST, Replies, Telling, Tools, references, to_chat};
use crate::wire::{Message, as_events, overflow, preface};
use crate::{aside, clock, store};

pub async fn create(State(app): State<Arc<App>>, request: Request) -> Result<Response, Refusal> {
    let (parts, body) = super::read(&app, request).await?;
    let (Translation { chat, changes, prefill }, tools, body) = translate(&app, body).await?;
    let (id, streams) = (Digest::random(), body["stream"] == true);
    let instructions = body["instructions"].as_str().map_or(0, str::len);
    let retelling = Retelling::new(Telling::new(id, &body, tools, clock::now()), prefill);
    if body["prompt_cache_options"]["prewarm"] == true {
        return Ok(super::retell(prewarm(&app, &chat).await?, retelling, streams, drop).await);
    }
    drop(body);
    let is_codex = parts.headers.keys().any(|name| name == "originator" || name.as_str().starts_with("x-codex-"));

    let mut response = chat::serve(&app, parts, chat, changes).await?;
    if is_codex && streams {
        response = overflow_as_stream(response).await;
    }
    let headers = response.headers();
    let header = |name: &str| headers.get(name)?.to_str().ok()?.parse::<Digest>().ok();
    let place = header("x-keepwarm-conversation").map(ConversationId).zip(header("x-keepwarm-node").map(NodeId));
    let name_reply = move |reply: Value| {
        if let (Some((conversation, asked)), Ok(reply)) =
            (place, Message::read(&preface::without(reply).to_string(), 0))
        {
            app.tenant.store.name_response(id, conversation, asked.child(&reply), instructions);
        }
    };
    Ok(super::retell(response, retelling, streams, name_reply).await)
}

pub async fn count(State(app): State<Arc<App>>, request: Request) -> Result<Json<Value>, Refusal> {
    let (parts, body) = super::read(&app, request).await?;
    let (Translation { chat, .. }, ..) = translate(&app, body).await?;
    let mut count = super::count(&app, parts, chat).await?;
    count["object"] = "response.input_tokens".into();
    Ok(count)
}

/// The Chat body, the tools, and the request without its input.
async fn translate(app: &App, body: Bytes) -> Result<(Translation, Tools, Value), Refusal> {
    let source = Source::read(&body, &[LIST], app.tenant.settings.bounds())?;
    let earlier = earlier(app, &source.fields).await?;
    aside::go_if_large(earlier.iter().flat_map(|earlier| &earlier.messages).map(String::len).sum(), 0).await;
    let replies = match references(&source) {
        ids if ids.is_empty() => Replies::new(),
        ids => app.tenant.store.run(move |db| store::replies(db, ids)).await?,
    };
    let (translation, tools) = to_chat(&source, earlier, replies)?;
    Ok((translation, tools, source.fields))
}

/// Has the engine read the prompt, and gives a Chat response with no reply in it.
async fn prewarm(app: &App, chat: &[u8]) -> Result<Response, Refusal> {
    let order = WarmOrder { request: Some(intake::parse(chat)?), ..WarmOrder::default() };
    let warmed = warm::on_order(app.tenant.clone(), order).await?.backends.pop();
    let (tokens, read) = warmed.map_or((0, 0), |warmed| (warmed.tokens, warmed.read));
    let usage =
        json!({"prompt_tokens": tokens, "prompt_tokens_details": {"cached_tokens": tokens.saturating_sub(read)}});
    let choice = json!({"message": {}, "finish_reason": PREWARMED});
    Ok(Json(json!({"choices": [choice], "usage": usage})).into_response())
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
