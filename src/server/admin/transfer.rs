//! Conversations out to other clients, and in from them.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, Request, State};
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};

use super::{Answer, Within};
use crate::conversation::{History, branch};
use crate::pipeline::{self, Imported};
use crate::server::{App, Refusal};

/// A request whose `messages` end at the node, with nothing folded, no chat commands, and every tool call answered.
#[utoipa::path(get, path = "/nodes/{id}/export", params(Within), responses((status = OK, body = Object)))]
pub async fn export(State(app): State<Arc<App>>, Path(id): Path<String>, within: Within) -> Result<Response, Refusal> {
    let body = branch::export(History::open(&app.tenant, within.name(&id)).await?);
    Ok(([(CONTENT_TYPE, "application/json")], body).into_response())
}

/// Takes in a Chat, Messages or Responses request, or only its array of messages, as a conversation.
#[utoipa::path(post, path = "/import", request_body = Value, responses((status = OK, body = Imported)))]
pub async fn import(State(app): State<Arc<App>>, request: Request) -> Answer<Imported> {
    let (_, body) = app.read_body(request).await?;
    Ok(Json(pipeline::import(app.tenant.clone(), &body).await?))
}
