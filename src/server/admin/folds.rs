//! The admin routes for folds.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, Request, State};
use serde_json::{Map, Value};

use crate::conversation::orders::Report;
use crate::conversation::recall::{Inquiry, Recalled};
use crate::conversation::status::Status;
use crate::conversation::{History, Order};
use crate::server::admin::Answer;
use crate::server::{App, Refusal};

/// A tangent's mark and recalled text are left out, as they make sense only between the messages of a chat.
pub const ORDERS: &[&str] = &["compact", "undo", "redo", "back", "rewind", "handoff", "pin", "unpin"];

/// Does what the chat command of the same name does, and answers once the change is stored.
#[utoipa::path(post, path = "/conversations/{id}/{order}", request_body = Order, responses((status = OK, body = Report)))]
pub async fn order(
    State(app): State<Arc<App>>,
    Path((id, name)): Path<(String, String)>,
    request: Request,
) -> Answer<Report> {
    let (parts, mut fields): (_, Map<String, Value>) = app.read_json(request).await?;
    if !ORDERS.contains(&name.as_str()) {
        return Err(Refusal::NoRoute(parts.uri.path().into()));
    }
    fields.insert("order".into(), name.into());
    let order: Order = serde_json::from_value(fields.into())
        .map_err(|error| Refusal::BadInput(format!("the body is not as expected: {error}")))?;
    let history = History::at(app.clone(), app.replay(id).await?);
    if app.folding.is_running(history.conversation) {
        return Err(Refusal::Running(history.conversation));
    }
    if !order.wants_usual_summary() {
        app.folding.make_way();
    }
    let done = history.exclusively(async move |history| {
        let report = history.carry_out(order, history.standing(), false).await?;
        history.warm(&history.standing());
        Ok(report)
    });
    Ok(Json(done.await.map_err(Refusal::Unchanged)?))
}

/// A conversation's size, folds and pins.
#[utoipa::path(get, path = "/conversations/{id}/status", responses((status = OK, body = Status)))]
pub async fn status(State(app): State<Arc<App>>, Path(id): Path<String>) -> Answer<Status> {
    let history = History::at(app.clone(), app.replay(id).await?);
    Ok(Json(history.status(&history.standing()).await))
}

/// Searches, reads or asks about the messages that folds hide.
#[utoipa::path(post, path = "/recall", request_body = Inquiry, responses((status = OK, body = Recalled)))]
pub async fn recall(State(app): State<Arc<App>>, request: Request) -> Answer<Recalled> {
    Ok(Json(app.recall(app.read_json(request).await?.1).await?))
}
