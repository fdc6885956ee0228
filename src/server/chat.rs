//! `/v1/chat/completions`.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use tokio::time::Instant;

use super::{App, Refusal, error, headers, keep_alive};
use crate::digest::Digest;
use crate::engine::Unsent;
use crate::pipeline::{self, Accepted, Answer, Body, Origin};

/// Agents send one of these only with a sub-agent's requests.
const SUB_AGENT_HEADERS: [&str; 3] = ["x-parent-session-id", "x-codex-parent-thread-id", "x-claude-code-agent-id"];

pub async fn complete(State(app): State<Arc<App>>, request: Request) -> Result<Response, Refusal> {
    let (parts, body) = app.read_body(request).await?;
    serve(&app, parts, body, Vec::new()).await
}

/// Takes a Chat body, and gives a Chat response or stream.
pub async fn serve(app: &App, parts: Parts, body: Bytes, changes: Vec<String>) -> Result<Response, Refusal> {
    let is_sub_agent = SUB_AGENT_HEADERS.iter().any(|name| parts.headers.contains_key(*name));
    let (origin, arrived) = (if is_sub_agent { Origin::SubAgent } else { Origin::Client }, Instant::now());
    let Accepted { conversation, node, request, answer } =
        pipeline::serve(app.tenant.clone(), body, headers::chat_call(parts), origin, changes).await?;

    let answer = Box::pin(async { error::reworded(response(answer.await)).await });
    let mut response = match request.streams() {
        true => {
            keep_alive::stream(answer, request.get("model").unwrap_or_default(), arrived, app.settings.keep_alive.0)
                .await
        }
        false => answer.await,
    };
    add_ids(response.headers_mut(), [("x-keepwarm-node", node.0), ("x-keepwarm-conversation", conversation.0)]);
    Ok(response)
}

pub fn response(answer: Result<Answer, Unsent>) -> Response {
    match answer {
        Ok(Answer { status, headers, body: Body::Whole(body) }) => headers::response(status, headers, body.into()),
        Ok(Answer { status, headers, body: Body::Stream(chunks) }) => {
            headers::response(status, headers, axum::body::Body::from_stream(chunks))
        }
        Err(unsent) => Refusal::from(unsent).into_response(),
    }
}

fn add_ids(headers: &mut HeaderMap, ids: [(&'static str, Digest); 2]) {
    for (name, id) in ids {
        HeaderValue::try_from(id.to_string()).ok().and_then(|id| headers.insert(name, id));
    }
}
