//! Works on a response as it goes to the client, streamed or whole.

use axum::body::Body;
use axum::http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use axum::response::Response;
use bytes::{Bytes, BytesMut};
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};

use crate::compact::usable_summary;
use crate::wire::{Reply, cap_usage};

/// Lowers the count of prompt tokens that the client is told.
pub fn with_prompt_of_at_most(tokens: usize, response: Response) -> Response {
    edit(response, |pieces| {
        let capped = pieces.map_ok(move |piece| match cap_usage(page_in(&piece), tokens) {
            Some(page) if piece.starts_with(b"data:") => format!("data: {page}\n").into(),
            Some(page) => page.into(),
            None => piece,
        });
        capped.boxed()
    })
}

/// Runs `hear` on the reply's text, before the client can know that it has all of it.
pub fn on_complete<F>(response: Response, hear: impl FnOnce(String) -> F + Send + 'static) -> Response
where
    F: Future<Output = ()> + Send + 'static,
{
    let (mut reply, mut hear) = (Reply::default(), Some(hear));
    edit(response, |pieces| {
        let heard = pieces.and_then(move |piece| {
            reply.absorb(page_in(&piece));
            let hearing = hear.take_if(|_| reply.is_complete(1)).and_then(|hear| usable_summary(&reply).ok().map(hear));
            async move {
                if let Some(hearing) = hearing {
                    hearing.await;
                }
                Ok(piece)
            }
        });
        heard.boxed()
    })
}

/// The lines of a stream, or else the whole body as one.
type Pieces = BoxStream<'static, Result<Bytes, axum::Error>>;

fn edit(mut response: Response, change: impl FnOnce(Pieces) -> Pieces) -> Response {
    let kind = response.headers().get(CONTENT_TYPE);
    let is_stream = kind.is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream"));
    response.headers_mut().remove(CONTENT_LENGTH);
    response.map(|body| {
        if !is_stream {
            return Body::from_stream(change(stream::once(axum::body::to_bytes(body, usize::MAX)).boxed()));
        }
        let (mut held, chunks) =
            (Default::default(), body.into_data_stream().map_ok(Some).chain(stream::iter([Ok(None)])));
        let lines =
            chunks.map_ok(move |chunk| stream::iter(whole_lines(&mut held, chunk.as_deref()).into_iter().map(Ok)));
        Body::from_stream(change(lines.try_flatten().boxed()))
    })
}

/// With no chunk, the stream has ended and whatever is held goes out.
fn whole_lines(held: &mut BytesMut, chunk: Option<&[u8]>) -> Vec<Bytes> {
    let Some(chunk) = chunk else { return vec![held.split().freeze()] };
    held.extend_from_slice(chunk);
    std::iter::from_fn(|| Some(held.split_to(held.iter().position(|byte| *byte == b'\n')? + 1).freeze())).collect()
}

fn page_in(piece: &[u8]) -> &[u8] {
    piece.strip_prefix(b"data:").unwrap_or(piece)
}
