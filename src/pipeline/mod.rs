//! `/v1/chat/completions`.

pub mod answer;
pub mod record;

use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::HeaderValue;
use axum::http::header::CONTENT_TYPE;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::stream;

use crate::clock;
use crate::config::PrefixMode;
use crate::conversation::History;
use crate::conversation::agent::Arrival;
use crate::engine::{Call, EngineError, Sent, Unsent, Work, whole};
use crate::pipeline::record::{Origin, TurnRecorder};
use crate::server::{App, Refusal, headers, keep_alive};
use crate::turn::Outcome;
use crate::view::View;
use crate::wire::{EventReader, UsageFilter, as_events, overflow, own_reply};

/// Agents send one of these only with a sub-agent's requests.
const SUB_AGENT_HEADERS: [&str; 3] = ["x-parent-session-id", "x-codex-parent-thread-id", "x-claude-code-agent-id"];

pub async fn complete(State(app): State<Arc<App>>, request: Request) -> Result<Response, Refusal> {
    let (parts, body) = app.read_body(request).await?;
    Ok(keep_alive::serve(app, parts, body).await)
}

/// Takes a Chat body, and gives a Chat response or stream.
pub async fn serve(app: Arc<App>, parts: Parts, body: Bytes) -> Result<Response, Refusal> {
    let request = app.recents.admit(body, app.bounds())?;
    let is_sub_agent = SUB_AGENT_HEADERS.iter().any(|name| parts.headers.contains_key(*name));
    let origin = if is_sub_agent { Origin::SubAgent } else { Origin::Client };
    let mut call = headers::call(parts.clone(), "/v1/chat/completions", Work::Chat(request.clone()));
    let arrival = Arrival::of(&app, request, &mut call).await;
    let turn = TurnRecorder::begin(app.clone(), arrival.request.clone(), arrival.origin().unwrap_or(origin));
    let ids = [("x-keepwarm-node", turn.path.tip().0), ("x-keepwarm-conversation", turn.conversation.0)];
    keep_alive::announce(&parts, &arrival.request, &ids);
    if app.fleet.backends.len() > 1 {
        call.home = app.store.home(turn.conversation);
    }
    let mut response = arrival.respond(&app, call, turn).await.into_response();
    for (name, id) in ids {
        HeaderValue::try_from(id.to_string()).ok().and_then(|id| response.headers_mut().insert(name, id));
    }
    Ok(response)
}

/// Answers a command, or sends the request's view upstream: a second time, compacted, if the first was too long.
pub async fn respond(app: &Arc<App>, mut call: Call, mut turn: TurnRecorder) -> Result<Response, Refusal> {
    call.conversation = Some(turn.conversation.0);
    let mut history =
        History::new(app.clone(), turn.conversation, turn.request.clone(), turn.path.clone(), call.clone());
    if turn.is_rewritten() {
        history.carry_over().await;
    }
    turn.steadied = history.steady(None);
    turn.history = Some(history.clone());
    turn.changes.extend(history.cap(turn.steadied.earlier.as_deref()).await);
    if let Some(command) = history.command().filter(|_| turn.is_persons()) {
        let (answer, tokens) = history.obey(command).await;
        let answer = own_answer(&answer, tokens, turn);
        // Until its turn is stored, a restart might not know the conversation that the command has changed.
        app.store.settle().await;
        return Ok(answer);
    }
    turn.begin_snapshot();
    let mut outgoing = history.outgoing(None);
    turn.changes.extend(history.admit(&outgoing).await);
    let mut is_retry = false;
    loop {
        outgoing = history.outgoing(Some(outgoing));
        let (standing, shown) = (&outgoing.standing, &outgoing.shown);
        (call.work, turn.shown) =
            (Work::Chat(shown.clone()), (shown.clone(), standing.folds.last().map(|fold| fold.id)));
        let sent = app.fleet.send(&call).await.inspect_err(|error| {
            turn.finish(if matches!(error, Unsent::Lost { .. }) { Outcome::Cut } else { Outcome::Unreachable });
        })?;
        if sent.response.status().is_success() {
            turn.changes.extend(turn.steadied.steady.changes());
            turn.changes.extend(View::changes(&turn.request, standing));
            return relay(sent, turn).await;
        }
        let (response, body) = headers::refusal(sent.response).await;
        let too_long = overflow(response.status().as_u16(), &body).filter(|_| !is_retry);
        // The claim on the engine is given up first, or a summary would wait behind it.
        turn.refused_by(sent.ticket);
        match too_long {
            Some(limit) if history.recover(shown, limit).await => is_retry = true,
            // A strict template takes no user message, and so no note, straight after a tool result.
            None if !is_retry && turn.steadied.steady.ends_with_note_after_result() => {
                (turn.steadied, is_retry) = (history.steady(Some(PrefixMode::Exact)), true);
                turn.history = Some(history.clone());
            }
            _ => {
                turn.finish(Outcome::Refused);
                return Ok(response.map(|_| body.into()));
            }
        }
    }
}

fn own_answer(text: &str, tokens: usize, turn: TurnRecorder) -> Response {
    let (model, streams) = (turn.request.get::<String>("model").unwrap_or_default(), turn.request.streams());
    deliver(&own_reply(&model, text, tokens, streams, clock::now()), turn)
}

/// Answers with a reply that keepwarm has put together.
pub fn deliver(pages: &[serde_json::Value], mut turn: TurnRecorder) -> Response {
    turn.answer(pages);
    if !turn.request.streams() {
        return axum::Json(pages.first()).into_response();
    }
    let events: String =
        pages.iter().map(|page| format!("data: {page}\n\n")).chain(["data: [DONE]\n\n".into()]).collect();
    ([(CONTENT_TYPE, "text/event-stream")], events).into_response()
}

async fn relay(Sent { response: upstream, ticket }: Sent, mut turn: TurnRecorder) -> Result<Response, Refusal> {
    let (backend, filter) = (ticket.backend().name.clone(), ticket.adds_usage().then(UsageFilter::default));
    turn.ticket = Some(ticket);
    let response = headers::like(&upstream);
    let is_stream = match upstream.headers().get(CONTENT_TYPE).map(HeaderValue::as_bytes) {
        Some(kind) if kind.starts_with(b"text/event-stream") => true,
        Some(kind) if kind.starts_with(b"application/json") => false,
        _ => turn.request.streams(),
    };
    if is_stream {
        return Ok(response.map(|_| pass_on(upstream, turn, filter, &backend)));
    }
    let body = whole(upstream).await.inspect(|body| turn.absorb_whole(body));
    turn.wait_for_snapshot(body.is_ok()).await;
    let error = match body {
        Ok(body) if turn.has_heard_sense() => return Ok(response.map(|_| body.into())),
        Ok(_) => EngineError::Garbled,
        Err(error) => error,
    };
    turn.finish(Outcome::Cut);
    Err(Unsent::Lost { backend, cause: error.to_string() }.into())
}

/// Each chunk goes on as it came. If the engine breaks off, so does the connection to the client. A stream that
/// ends without a whole reply ends with an error.
fn pass_on(upstream: reqwest::Response, turn: TurnRecorder, filter: Option<UsageFilter>, backend: &str) -> Body {
    let start = (upstream, turn, EventReader::default(), filter, Some(backend.to_owned()));
    Body::from_stream(stream::try_unfold(start, async |mut state| {
        let (upstream, turn, events, filter, backend) = &mut state;
        match upstream.chunk().await {
            Ok(Some(chunk)) => {
                events.feed(&chunk, |data| turn.absorb_event(data));
                turn.wait_for_snapshot(false).await;
                Ok(Some((filter.as_mut().map_or_else(|| chunk.clone(), |filter| filter.feed(&chunk)), state)))
            }
            Ok(None) => {
                turn.finish_or(Outcome::Cut);
                turn.wait_for_snapshot(true).await;
                let mut rest = Vec::from(filter.take().map(|mut filter| filter.rest()).unwrap_or_default());
                if let Some((backend, fault)) = backend.take().zip(turn.fault()) {
                    let complaint = format!("backend {backend} {fault}");
                    rest.extend(format!("\n\n{}", as_events(502, complaint.as_bytes())).bytes());
                }
                Ok((!rest.is_empty()).then(|| (rest.into(), state)))
            }
            Err(error) => {
                turn.finish(Outcome::Cut);
                // An error makes the server drop what it has not written yet, so let it write first.
                tokio::task::yield_now().await;
                Err(error)
            }
        }
    }))
}
