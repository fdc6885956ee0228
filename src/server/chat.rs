//! `/v1/chat/completions`.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::HeaderValue;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use futures_util::stream;

use super::recording::{Origin, Recording};
use super::{App, Refusal, headers};
use crate::engine::{Call, Sent, Unsent, Work};
use crate::store::Outcome;
use crate::wire::{EventReader, UsageFilter};

/// Agents send one of these only with a sub-agent's requests.
const SUB_AGENT_HEADERS: [&str; 3] = ["x-parent-session-id", "x-codex-parent-thread-id", "x-claude-code-agent-id"];

pub async fn complete(State(app): State<Arc<App>>, request: Request) -> Result<Response, Refusal> {
    let (parts, body) = app.read_body(request).await?;
    let request = app.recents.parse(body)?;
    let is_sub_agent = SUB_AGENT_HEADERS.iter().any(|name| parts.headers.contains_key(*name));
    let origin = if is_sub_agent { Origin::SubAgent } else { Origin::Client };
    let recording = Recording::begin(app.clone(), request.clone(), origin);
    let ids = [("x-keepwarm-node", recording.path.tip().0), ("x-keepwarm-conversation", recording.conversation.0)];
    let mut call = headers::call(parts, "/v1/chat/completions", Work::Chat(request));
    if app.fleet.backends.len() > 1 {
        call.home = app.store.home(recording.conversation);
    }
    let mut response = relay(&app, &call, recording).await.into_response();
    for (name, id) in ids {
        HeaderValue::try_from(id.to_string()).ok().and_then(|id| response.headers_mut().insert(name, id));
    }
    Ok(response)
}

pub async fn relay(app: &App, call: &Call, mut recording: Recording) -> Result<Response, Refusal> {
    let Sent { response: upstream, ticket } = app.fleet.send(call).await.inspect_err(|error| {
        recording.finish(if matches!(error, Unsent::Lost { .. }) { Outcome::Cut } else { Outcome::Unreachable });
    })?;
    let (backend, filter) = (ticket.backend().name.clone(), ticket.adds_usage().then(UsageFilter::default));
    recording.ticket = Some(ticket);
    if !upstream.status().is_success() {
        recording.finish(Outcome::Refused);
        return Ok(headers::refusal(upstream).await);
    }
    let response = headers::like(&upstream);
    let is_stream = match upstream.headers().get(CONTENT_TYPE).map(HeaderValue::as_bytes) {
        Some(kind) if kind.starts_with(b"text/event-stream") => true,
        Some(kind) if kind.starts_with(b"application/json") => false,
        _ => recording.request.streams(),
    };
    if is_stream {
        return Ok(response.map(|_| pass_on(upstream, recording, filter)));
    }
    let Ok(body) = upstream.bytes().await else {
        recording.finish(Outcome::Cut);
        return Err(Unsent::Lost { backend, cause: "broke off its answer".into() }.into());
    };
    recording.absorb_whole(&body);
    Ok(response.map(|_| body.into()))
}

/// Each chunk goes on as it came. If the engine breaks off, so does the connection to the client.
fn pass_on(upstream: reqwest::Response, recording: Recording, filter: Option<UsageFilter>) -> Body {
    Body::from_stream(stream::try_unfold((upstream, recording, EventReader::default(), filter), async |mut state| {
        let (upstream, recording, events, filter) = &mut state;
        match upstream.chunk().await {
            Ok(Some(chunk)) => {
                events.feed(&chunk, |data| recording.absorb_event(data));
                Ok(Some((filter.as_mut().map_or_else(|| chunk.clone(), |filter| filter.feed(&chunk)), state)))
            }
            Ok(None) => {
                recording.finish_or(Outcome::Cut);
                Ok(filter
                    .take()
                    .map(|mut filter| filter.rest())
                    .filter(|rest| !rest.is_empty())
                    .map(|rest| (rest, state)))
            }
            Err(error) => {
                recording.finish(Outcome::Cut);
                // An error makes the server drop what it has not written yet, so let it write first.
                tokio::task::yield_now().await;
                Err(error)
            }
        }
    }))
}
