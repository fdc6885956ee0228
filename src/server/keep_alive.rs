//! Keeps a client from timing out while its stream waits for a queue, a prefill or a summary.

use std::time::Duration;

use axum::body::Body;
use axum::http::HeaderValue;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};
use tokio::time::{Instant, timeout_at};

use super::error;
use crate::clock;
use crate::wire::{EventEnds, as_events, beat, reworded_event};

/// The response to a request for a stream. An error keeps its status unless the headers had to go out before it.
pub async fn stream(
    mut answer: impl Future<Output = Response> + Send + Unpin + 'static,
    model: String,
    arrived: Instant,
    period: Duration,
) -> Response {
    match timeout_at(arrived + period, &mut answer).await {
        Ok(response) if is_stream(&response) => response.map(|body| with_beats(body.into_data_stream(), model, period)),
        Ok(response) => response,
        Err(_) => {
            let first = stream::iter([Ok(beat(&model, clock::now()).into())]);
            let rest = stream::once(async { late(answer.await).await.into_data_stream() }).flatten();
            let headers = [(CONTENT_TYPE, "text/event-stream"), (CACHE_CONTROL, "no-cache")];
            (headers, with_beats(first.chain(rest), model, period)).into_response()
        }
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
    let start = (Box::pin(chunks), model, Instant::now() + period, EventEnds::default(), true);
    Body::from_stream(stream::unfold(
        start,
        move |(mut chunks, model, mut due, mut ends, mut is_between_events)| async move {
            let next = if is_between_events { timeout_at(due, chunks.next()).await } else { Ok(chunks.next().await) };
            let mut chunk = next.unwrap_or_else(|_| Some(Ok(beat(&model, clock::now()).into())))?;
            if let Ok(bytes) = &mut chunk {
                if let Some(event) = reworded_event(bytes).filter(|_| is_between_events) {
                    *bytes = event.into();
                }
                is_between_events =
                    ends.within(bytes).last().map_or(is_between_events && bytes.is_empty(), |end| end == bytes.len());
                // An engine's own comments do not count: some clients time out in spite of them.
                if bytes.first().is_some_and(|first| *first != b':') {
                    due = Instant::now() + period;
                }
            }
            Some((chunk, (chunks, model, due, ends, is_between_events)))
        },
    ))
}
