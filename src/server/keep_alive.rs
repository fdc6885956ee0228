//! Keeps a client from timing out while its stream waits for a queue, a prefill or a summary.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use axum::body::Body;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};
use tokio::time::{Instant, timeout, timeout_at};

use super::{App, error};
use crate::clock;
use crate::digest::Digest;
use crate::pipeline;
use crate::wire::{ChatRequest, as_events, beat, reworded_event};

/// What is known of a streamed request before its response: the model, and keepwarm's own headers.
#[derive(Clone, Default)]
struct Notice(Arc<OnceLock<(String, HeaderMap)>>);

/// [`pipeline::serve`], for a client. An error keeps its status unless the headers had to go out before it.
pub async fn serve(app: Arc<App>, mut parts: Parts, body: Bytes) -> Response {
    let (period, notice) = (app.settings.keep_alive.0, Notice::default());
    parts.extensions.insert(notice.clone());
    let mut answer = Box::pin(async { error::reworded(pipeline::serve(app, parts, body).await.into_response()).await });
    loop {
        match (timeout(period, &mut answer).await, notice.0.get()) {
            (Ok(response), Some((model, _))) if is_stream(&response) => {
                return response.map(|body| with_beats(body.into_data_stream(), model.clone(), period));
            }
            (Ok(response), _) => return response,
            (Err(_), Some((model, ids))) => {
                let first = stream::iter([Ok(beat(model, clock::now()).into())]);
                let rest = stream::once(async { late(answer.await).await.into_data_stream() }).flatten();
                let headers = [(CONTENT_TYPE, "text/event-stream"), (CACHE_CONTROL, "no-cache")];
                return (ids.clone(), headers, with_beats(first.chain(rest), model.clone(), period)).into_response();
            }
            (Err(_), None) => {}
        }
    }
}

/// Lets the response's headers go out ahead of the engine's, if the request is for a stream.
pub fn announce(parts: &Parts, request: &ChatRequest, ids: &[(&'static str, Digest)]) {
    if let Some(notice) = parts.extensions.get::<Notice>().filter(|_| request.streams()) {
        let mut headers = HeaderMap::new();
        for (name, id) in ids {
            HeaderValue::try_from(id.to_string()).ok().and_then(|id| headers.insert(*name, id));
        }
        _ = notice.0.set((request.get("model").unwrap_or_default(), headers));
    }
}

pub fn is_stream(response: &Response) -> bool {
    let kind = response.headers().get(CONTENT_TYPE).map(HeaderValue::as_bytes);
    response.status().is_success() && !kind.is_some_and(|kind| kind.starts_with(b"application/json"))
}

/// What can still be sent of a response once a stream's headers have gone.
async fn late(response: Response) -> Body {
    if is_stream(&response) {
        return response.into_body();
    }
    let (parts, body) = error::read(response).await;
    as_events(parts.status.as_u16(), &body).into()
}

/// Adds a beat after each period with no event, but never inside one.
fn with_beats(
    chunks: impl Stream<Item = Result<Bytes, axum::Error>> + Send + 'static,
    model: String,
    period: Duration,
) -> Body {
    // With the last three bytes that were sent.
    let start = (Box::pin(chunks), model, Instant::now() + period, [b'\n'; 3]);
    Body::from_stream(stream::unfold(start, move |(mut chunks, model, mut due, mut tail)| async move {
        let is_between_events = tail.ends_with(b"\n\n") || tail == *b"\n\r\n";
        let next = if is_between_events { timeout_at(due, chunks.next()).await } else { Ok(chunks.next().await) };
        let mut chunk = next.unwrap_or_else(|_| Some(Ok(beat(&model, clock::now()).into())))?;
        if let Ok(bytes) = &mut chunk {
            if let Some(event) = reworded_event(bytes).filter(|_| is_between_events) {
                *bytes = event.into();
            }
            tail = bytes[bytes.len().saturating_sub(3)..].iter().fold(tail, |[_, a, b], c| [a, b, *c]);
            // An engine's own comments do not count: some clients time out in spite of them.
            if bytes.first().is_some_and(|first| *first != b':') {
                due = Instant::now() + period;
            }
        }
        Some((chunk, (chunks, model, due, tail)))
    }))
}
