//! The engine's other inference routes, passed through. What is not listed here is not exposed: slots, adapters,
//! loading models, and changing properties.

use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::response::Response;
use axum::routing::{get, post};
use bytes::Bytes;
use futures_util::{TryStreamExt, stream};

use super::{App, Refusal, chat, headers};
use crate::engine::{Sent, Work};
use crate::pipeline::Answer;

const LISTINGS: &[&str] = &["/models", "/props"];
const QUESTIONS: &[&str] = &[
    "/tokenize",
    "/detokenize",
    "/apply-template",
    "/v1/tokenize",
    "/v1/detokenize",
    "/v1/chat/completions/input_tokens",
];
const INFERENCE: &[&str] = &[
    "/v1/completions",
    "/completions",
    "/completion",
    "/infill",
    "/generate",
    "/v1/embeddings",
    "/embeddings",
    "/embedding",
    "/v1/rerank",
    "/v1/reranking",
    "/rerank",
    "/reranking",
];

pub fn routes() -> Router<Arc<App>> {
    let relay_as = |work: fn(Bytes) -> Work| async move |State(app), request| relay(app, request, work).await;
    let router =
        LISTINGS.iter().fold(Router::new(), |router, route| router.route(route, get(relay_as(Work::Question))));
    let router = QUESTIONS.iter().fold(router, |router, route| router.route(route, post(relay_as(Work::Question))));
    INFERENCE.iter().fold(router, |router, route| router.route(route, post(relay_as(Work::Inference))))
}

pub async fn relay(app: Arc<App>, request: Request, work: fn(Bytes) -> Work) -> Result<Response, Refusal> {
    let (parts, body) = app.read_body(request).await?;
    let route = parts.uri.path().to_owned();
    // URL parsers read these as steps up the path, which would lead from a model's name to any route.
    if route.contains('\\') || route.to_ascii_lowercase().replace("%2e", ".").contains("..") {
        return Err(Refusal::NoRoute(route));
    }
    pass_on(app.tenant.fleet.send(&headers::call(parts, &route, work(body))).await?).await
}

pub async fn pass_on(Sent { response: upstream, ticket }: Sent) -> Result<Response, Refusal> {
    if !upstream.status().is_success() {
        return Ok(chat::response(Ok(Answer::refusal(upstream).await)));
    }
    let (status, head) = (upstream.status(), upstream.headers().clone());
    // The ticket lives as long as the body.
    let chunks = stream::try_unfold((upstream, ticket), async |(mut upstream, ticket)| {
        Ok(upstream.chunk().await?.map(|chunk| (chunk, (upstream, ticket))))
    });
    Ok(headers::response(status, head, Body::from_stream(chunks.map_err(|error: reqwest::Error| error))))
}
