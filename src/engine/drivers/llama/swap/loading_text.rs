//! Takes out of a stream the progress text that llama-swap sends as reasoning while it loads a model.

use bytes::Bytes;
use futures_util::stream;
use reqwest::header::CONTENT_TYPE;
use reqwest::{Body, Response};
use serde_json::{Value, json};

use crate::engine::link;
use crate::wire::{EventSplitter, data_of};

/// `None` once the model's own events have begun.
struct Filter(Option<EventSplitter>);

pub fn without_loading_text(response: Response) -> Response {
    let (status, headers) = (response.status(), response.headers().clone());
    if !headers.get(CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream")) {
        return response;
    }
    let start = (response, Filter(Some(EventSplitter::default())));
    let chunks = stream::try_unfold(start, async |(mut response, mut filter)| {
        while let Some(chunk) = response.chunk().await? {
            if let Some(chunk) = filter.feed(chunk) {
                return Ok(Some((chunk, (response, filter))));
            }
        }
        let rest = filter.0.take().map(|mut events| events.rest());
        Ok::<_, reqwest::Error>(rest.map(|rest| (rest, (response, filter))))
    });
    link::response(status, headers, Body::wrap_stream(chunks))
}

impl Filter {
    fn feed(&mut self, chunk: Bytes) -> Option<Bytes> {
        let Some(splitter) = &mut self.0 else { return Some(chunk) };
        let mut events: Vec<_> =
            splitter.split(&chunk).into_iter().skip_while(|event| is_loading_text(event)).collect();
        events.first()?;
        events.push(self.0.take()?.rest());
        Some(events.concat().into())
    }
}

/// A model's own events have an id and an index as well.
fn is_loading_text(event: &[u8]) -> bool {
    let page: Value = data_of(event).and_then(|data| serde_json::from_slice(&data).ok()).unwrap_or_default();
    page == json!({"choices": [{"delta": {"reasoning_content": page["choices"][0]["delta"]["reasoning_content"]}}]})
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_loading_text_goes_however_the_stream_is_cut() {
        let loading = "data: {\"choices\":[{\"delta\":{\"reasoning_content\":\"━━ loading\"}}]}\n\n";
        let own = "data: {\"choices\":[{\"index\":0,\"delta\":{\"reasoning_content\":\"Hm\"}}]}\n\ndata: [DONE]\n\n";
        let stream = loading.repeat(3) + own;
        for size in 1..=stream.len() {
            let mut filter = Filter(Some(EventSplitter::default()));
            let chunks = stream.as_bytes().chunks(size).filter_map(|chunk| filter.feed(Bytes::copy_from_slice(chunk)));
            assert_eq!(chunks.collect::<Vec<_>>().concat(), own.as_bytes());
        }
    }
}
