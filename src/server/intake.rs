//! Lets requests in: so many at a time, each with a body of bounded size that arrives in bounded time.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::extract::{Request, State};
use axum::http::Method;
use axum::http::request::Parts;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::StreamExt;
use serde::de::DeserializeOwned;
use tokio::time::{Instant, timeout_at};

use super::{App, Refusal, openapi};
use crate::aside;
use crate::wire::buffer;

/// Each of a body's bytes buys its client this much more time, so a trickle runs out and a slow link does not.
const TIME_PER_BYTE: Duration = Duration::from_micros(100);

/// A request may move aside at any point, and then its reply is made there too.
pub async fn admit(State(app): State<Arc<App>>, request: Request, next: Next) -> Result<Response, Refusal> {
    let work = aside::movable(async move {
        let uri = request.uri().clone();
        let response = queue(&app, request, next).await?;
        if !aside::is_aside() {
            return Ok(response);
        }
        tracing::debug!("a request to {} was served aside", uri.path());
        Ok(response.map(|body| match body.size_hint().exact() {
            Some(_) => body,
            None => Body::from_stream(aside::stream(body.into_data_stream())),
        }))
    });
    work.await
}

/// Counts a request for an engine from its headers to the end of its reply. A full queue leaves the admin API open.
async fn queue(app: &App, request: Request, next: Next) -> Result<Response, Refusal> {
    let path = request.uri().path();
    if path.starts_with(openapi::BASE) {
        // However small, it may be about a large conversation.
        aside::go().await;
        return Ok(next.run(request).await);
    } else if request.method() != Method::POST {
        return Ok(next.run(request).await);
    } else if path == "/mcp" {
        // Its own reader would wait for ever.
        let (parts, body) = app.read_body(request).await?;
        app.tenant.settings.bounds().check(&body)?;
        return Ok(next.run(Request::from_parts(parts, body.into())).await);
    }
    let place = app.queue.clone().try_acquire_owned();
    let response = match place {
        Ok(_) => next.run(request).await,
        Err(_) => Refusal::QueueFull(app.settings.max_queue.get()).into_response(),
    };
    app.turned_away.note(&response);
    Ok(response.map(|body| match body.size_hint().exact() {
        Some(_) => body,
        None => Body::from_stream(body.into_data_stream().inspect(move |_| _ = &place)),
    }))
}

/// An empty body counts as an empty object. No limit is checked, so `T` must keep what may be large as raw JSON.
pub fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T, Refusal> {
    let value = serde_json::from_slice(if body.is_empty() { b"{}" } else { body });
    value.map_err(|error| Refusal::BadInput(format!("the body is not as expected: {error}")))
}

impl App {
    pub async fn read_json<T: DeserializeOwned>(&self, request: Request) -> Result<(Parts, T), Refusal> {
        let (parts, body) = self.read_body(request).await?;
        self.tenant.settings.bounds().check(&body)?;
        Ok((parts, parse(&body)?))
    }

    /// Reads a request's body into one buffer of the announced size. What follows a large one is done aside.
    pub async fn read_body(&self, request: Request) -> Result<(Parts, Bytes), Refusal> {
        let (parts, body) = request.into_parts();
        let (limit, patience) = (self.settings.max_body.0, self.settings.client_timeout.0);
        let announced = body.size_hint().lower();
        if announced > limit {
            return Err(Refusal::TooLarge(limit));
        }
        let (mut whole, mut chunks) = (buffer(announced.min(8 << 20) as usize), body.into_data_stream());
        let mut deadline = Instant::now() + patience;
        while let Some(chunk) = timeout_at(deadline, chunks.next()).await.or(Err(Refusal::TooSlow("body", patience)))? {
            let chunk = chunk.map_err(|_| Refusal::BodyCutOff)?;
            if (whole.len() + chunk.len()) as u64 > limit {
                return Err(Refusal::TooLarge(limit));
            }
            whole.extend_from_slice(&chunk);
            deadline = (deadline + TIME_PER_BYTE * chunk.len() as u32).min(Instant::now() + patience);
        }
        aside::go_if_large(whole.len(), 0).await;
        Ok((parts, whole.into()))
    }
}
