//! What a client gets for a request, streamed or whole, and the edits that can be made to it on its way.

use bytes::Bytes;
use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, StreamExt, TryStreamExt};
use reqwest::StatusCode;
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderValue};
use serde_json::Value;

use crate::compact::usable_summary;
use crate::engine::whole;
use crate::wire::{EventSplitter, Reply, cap_usage, complaint, data_of, nested, overflow, preface};

pub struct Answer {
    pub status: StatusCode,
    /// As the engine gave them.
    pub headers: HeaderMap,
    pub body: Body,
}

pub enum Body {
    Whole(Bytes),
    /// Server-sent events. An error means that the engine broke off.
    Stream(Chunks),
}

type Chunks = BoxStream<'static, reqwest::Result<Bytes>>;

impl Answer {
    /// The engine's refusal, in the nested form that clients expect.
    pub async fn refusal(upstream: reqwest::Response) -> Self {
        let (status, headers) = (upstream.status(), upstream.headers().clone());
        let body = whole(upstream).await.unwrap_or_default();
        // Agents send a request again unchanged after a server's error.
        let is_misfiled = status.is_server_error() && overflow(status.as_u16(), &body).is_some();
        let status = if is_misfiled { StatusCode::BAD_REQUEST } else { status };
        Self { status, headers, body: Body::Whole(nested(&body).map_or(body, |nested| nested.to_string().into())) }
    }

    /// `pages` are the whole response, or the data of a stream's events.
    pub(super) fn written(pages: &[Value], streams: bool) -> Self {
        let (kind, body) = if streams {
            let events: String =
                pages.iter().map(|page| format!("data: {page}\n\n")).chain(["data: [DONE]\n\n".into()]).collect();
            ("text/event-stream", Body::Stream(stream::iter([Ok(events.into())]).boxed()))
        } else {
            ("application/json", Body::Whole(pages.iter().map(Value::to_string).collect::<String>().into()))
        };
        Self {
            status: StatusCode::OK,
            headers: HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static(kind))]),
            body,
        }
    }

    /// What a refusal says.
    pub(super) fn complaint(&self) -> String {
        let said = if let Body::Whole(body) = &self.body { complaint(body) } else { String::new() };
        format!("the engine answered {}: {said}", self.status)
    }

    /// Whether it refuses a prompt for its length; and if so the context, where the engine gives it.
    pub(super) fn overflow(&self) -> Option<Option<usize>> {
        let Body::Whole(body) = &self.body else { return None };
        overflow(self.status.as_u16(), body)
    }

    /// Lowers the count of prompt tokens that the client is told.
    pub(super) fn with_prompt_of_at_most(self, tokens: Option<usize>) -> Self {
        let Some(tokens) = tokens else { return self };
        let capped = move |event: Bytes| {
            let page = data_of(&event).and_then(|page| cap_usage(&page, tokens));
            page.map_or(event, |page| format!("data: {page}\n\n").into())
        };
        let body = match self.body {
            Body::Whole(page) => Body::Whole(cap_usage(&page, tokens).map_or(page, Into::into)),
            Body::Stream(chunks) => Body::Stream(events(chunks).map_ok(capped).boxed()),
        };
        Self { body, ..self }
    }

    pub(super) fn with_preface(self, words: Option<String>) -> Self {
        let Some(words) = words.filter(|_| self.status.is_success()) else { return self };
        let body = match self.body {
            Body::Whole(page) => Body::Whole(preface::before_whole(&words, &page).unwrap_or(page)),
            Body::Stream(chunks) => {
                let mut due = Some(words);
                let prefaced = move |event: Bytes| {
                    let page = due.as_ref().and_then(|words| preface::before_event(words, &data_of(&event)?));
                    let Some(page) = page else { return event };
                    due = None;
                    [format!("data: {page}\n\n").as_bytes(), &event].concat().into()
                };
                Body::Stream(events(chunks).map_ok(prefaced).boxed())
            }
        };
        Self { body, ..self }
    }

    /// Runs `hear` on the reply's text, before the client can know that it has all of it.
    pub(super) async fn on_complete<F>(self, hear: impl FnOnce(String) -> F + Send + 'static) -> Self
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let (mut reply, mut hear) = (Reply::default(), Some(hear));
        let mut listen = move |piece: Bytes| {
            reply.absorb(data_of(&piece).as_deref().unwrap_or(&piece));
            let hearing = hear.take_if(|_| reply.is_complete(1)).and_then(|hear| usable_summary(&reply).ok().map(hear));
            async move {
                if let Some(hearing) = hearing {
                    hearing.await;
                }
                piece
            }
        };
        let body = match self.body {
            Body::Whole(body) => Body::Whole(listen(body).await),
            Body::Stream(chunks) => Body::Stream(events(chunks).and_then(move |piece| listen(piece).map(Ok)).boxed()),
        };
        Self { body, ..self }
    }
}

fn events(chunks: Chunks) -> Chunks {
    let (mut splitter, chunks) = (EventSplitter::default(), chunks.map_ok(Some).chain(stream::iter([Ok(None)])));
    let events = chunks.map_ok(move |chunk| match chunk {
        Some(chunk) => splitter.split(&chunk),
        None => vec![splitter.rest()],
    });
    events.map_ok(|events| stream::iter(events).map(Ok)).try_flatten().boxed()
}
