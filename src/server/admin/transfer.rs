//! Conversations out to other clients, and in from them.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, Request, State};
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};

use crate::conversation::History;
use crate::pipeline::record::{Origin, TurnRecorder};
use crate::server::admin::Answer;
use crate::server::{App, Refusal};
use crate::store::{self, StoreError};
use crate::tree::{ConversationId, NodeId};
use crate::turn::Outcome;
use crate::wire::{BadRequest, ChatRequest};

#[derive(Serialize, Deserialize, utoipa::ToSchema)]
pub struct Imported {
    pub conversation: ConversationId,
    pub node: NodeId,
    pub messages: usize,
}

/// A request whose `messages` end at the node, with nothing folded, no chat commands, and every tool call answered.
#[utoipa::path(get, path = "/nodes/{id}/export", responses((status = OK, body = Object)))]
pub async fn export(State(app): State<Arc<App>>, Path(id): Path<String>) -> Result<Response, Refusal> {
    let request = History::at(app.clone(), app.replay(id).await?).plain();
    let body = request.rebuilt(request.messages().len(), &request.missing_results(), &[]);
    Ok(([(CONTENT_TYPE, "application/json")], body).into_response())
}

/// Takes in a chat request, or its `messages` array, as a conversation.
#[utoipa::path(post, path = "/import", request_body = Value, responses((status = OK, body = Imported)))]
pub async fn import(State(app): State<Arc<App>>, request: Request) -> Answer<Imported> {
    let (_, body) = app.read_body(request).await?;
    let text = std::str::from_utf8(&body).map_err(|error| BadRequest::Json(error.to_string()))?;
    let request = Arc::new(ChatRequest::from_json_within(text, app.bounds())?);
    let mut turn = TurnRecorder::begin(app.clone(), request.clone(), Origin::Import);
    turn.finish(Outcome::Imported);
    let (conversation, node) = (turn.conversation, turn.path.tip());
    // Reading it back shows that it has been stored.
    app.store.run(move |db| store::resolve(db, &node.to_string())).await.map_err(|error| match error {
        StoreError::NotFound(_) => StoreError::Unwritable("see keepwarm's log".into()),
        other => other,
    })?;
    Ok(Json(Imported { conversation, node, messages: request.messages().len() }))
}
