//! Passes a reply on to the client, while the turn's recorder reads along.

use futures_util::stream;
use reqwest::header::{CONTENT_TYPE, HeaderValue};
use serde_json::Value;

use super::send::Sending;
use super::{Answer, Body, TurnRecorder};
use crate::engine::{EngineError, Sent, Unsent, whole};
use crate::turn::Outcome;
use crate::wire::{EventReader, UsageFilter, as_events};

/// A reply that keepwarm has put together.
pub fn own(pages: &[Value], mut turn: TurnRecorder) -> Answer {
    turn.answer(pages);
    Answer::written(pages, turn.history.request.streams())
}

/// The same, once its turn is stored. Until then a restart might not know the conversation that a command has changed.
pub async fn stored(pages: &[Value], turn: TurnRecorder) -> Answer {
    let tenant = turn.history.tenant.clone();
    let answer = own(pages, turn);
    tenant.store.settle().await;
    answer
}

pub async fn reply(sending: Sending, mut turn: TurnRecorder) -> Result<Answer, Unsent> {
    let Sent { response: upstream, ticket } = match sending {
        Sending::Accepted(sent) => *sent,
        Sending::Refused(refusal) => {
            turn.finish(Outcome::Refused);
            return Ok(refusal);
        }
    };
    let (backend, filter) = (ticket.backend().name.clone(), ticket.adds_usage().then(UsageFilter::default));
    turn.ticket = Some(ticket);
    let (status, headers) = (upstream.status(), upstream.headers().clone());
    let is_stream = match headers.get(CONTENT_TYPE).map(HeaderValue::as_bytes) {
        Some(kind) if kind.starts_with(b"text/event-stream") => true,
        Some(kind) if kind.starts_with(b"application/json") => false,
        _ => turn.history.request.streams(),
    };
    if is_stream {
        return Ok(Answer { status, headers, body: pass_on(upstream, turn, filter, &backend) });
    }
    let body = whole(upstream).await.inspect(|body| turn.absorb_whole(body));
    turn.wait_for_snapshot(body.is_ok()).await;
    let error = match body {
        Ok(body) if turn.has_heard_sense() => return Ok(Answer { status, headers, body: Body::Whole(body) }),
        Ok(_) => EngineError::Garbled,
        Err(error) => error,
    };
    turn.finish(Outcome::Cut);
    Err(Unsent::Lost { backend, cause: error.to_string() })
}

/// Each chunk goes on as it came. If the engine breaks off, so does the connection to the client. A stream that
/// ends without a whole reply ends with an error.
fn pass_on(upstream: reqwest::Response, turn: TurnRecorder, filter: Option<UsageFilter>, backend: &str) -> Body {
    let start = (upstream, turn, EventReader::default(), filter, Some(backend.to_owned()));
    Body::Stream(Box::pin(stream::try_unfold(start, async |mut state| {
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
    })))
}
