//! The admin routes for folds.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, Request, State};
use serde_json::{Map, Value};

use super::{Answer, Within};
use crate::conversation::History;
use crate::conversation::orders::{self, Order, Report};
use crate::conversation::recall::{self, Inquiry, Recalled};
use crate::conversation::status::{self, Status};
use crate::server::{App, Refusal};

/// A tangent's mark and recalled text are left out, as they make sense only between the messages of a chat.
pub const ORDERS: &[&str] = &["compact", "accept", "undo", "redo", "back", "rewind", "handoff", "pin", "unpin"];

/// Does what the chat command of the same name does, and answers once the change is stored.
#[utoipa::path(post, path = "/conversations/{id}/{order}", params(Within), request_body = Order,
    responses((status = OK, body = Report)))]
pub async fn order(
    State(app): State<Arc<App>>,
    Path((id, name)): Path<(String, String)>,
    within: Within,
    request: Request,
) -> Answer<Report> {
    let (parts, mut fields): (_, Map<String, Value>) = app.read_json(request).await?;
    if !ORDERS.contains(&name.as_str()) {
        return Err(Refusal::NoRoute(parts.uri.path().into()));
    }
    let within = within.or_field(fields.remove("conversation").map(|field| field.to_string()))?;
    fields.insert("order".into(), name.into());
    let order: Order = serde_json::from_value(fields.into())
        .map_err(|error| Refusal::BadInput(format!("the body is not as expected: {error}")))?;
    Ok(Json(orders::give(&History::open(&app.tenant, within.name(&id)).await?, order).await?))
}

/// A conversation's size, folds and pins.
#[utoipa::path(get, path = "/conversations/{id}/status", params(Within), responses((status = OK, body = Status)))]
pub async fn status(State(app): State<Arc<App>>, Path(id): Path<String>, within: Within) -> Answer<Status> {
    let history = History::open(&app.tenant, within.name(&id)).await?;
    Ok(Json(status::status(&history, &history.standing()).await))
}

/// Searches, reads or asks about the messages that folds hide.
#[utoipa::path(post, path = "/recall", request_body = Inquiry, responses((status = OK, body = Recalled)))]
pub async fn recall(State(app): State<Arc<App>>, request: Request) -> Answer<Recalled> {
    Ok(Json(recall::inquire(&app.tenant, app.read_json(request).await?.1).await?))
}
