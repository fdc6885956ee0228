//! The admin routes for folds.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, Request, State};
use serde_json::{Map, Value};

pub use super::orders::Report;
use super::recall::Recalled;
use super::status::Status;
use super::{Desk, Order};
use crate::server::admin::Answer;
use crate::server::{App, Refusal};

pub async fn order(
    State(app): State<Arc<App>>,
    Path((id, name)): Path<(String, String)>,
    request: Request,
) -> Answer<Report> {
    let (parts, mut fields): (_, Map<String, Value>) = app.read_json(request).await?;
    // A tangent's mark and recalled text make sense only between the messages of a chat.
    if !["compact", "undo", "redo", "back", "rewind", "handoff", "pin", "unpin"].contains(&name.as_str()) {
        return Err(Refusal::NoRoute(parts.uri.path().into()));
    }
    fields.insert("order".into(), name.into());
    let order: Order = serde_json::from_value(fields.into())
        .map_err(|error| Refusal::BadInput(format!("the body is not as expected: {error}")))?;
    let desk = Desk::at(app.clone(), app.replay(id).await?);
    if app.folding.is_running(desk.conversation) {
        return Err(Refusal::Running(desk.conversation));
    }
    if !order.wants_usual_summary() {
        app.folding.make_way();
    }
    let done = desk.in_turn(async move |desk| {
        let report = desk.carry_out(order, desk.standing(), false).await?;
        desk.warm(&desk.standing());
        Ok(report)
    });
    Ok(Json(done.await.map_err(Refusal::Unchanged)?))
}

pub async fn status(State(app): State<Arc<App>>, Path(id): Path<String>) -> Answer<Status> {
    let desk = Desk::at(app.clone(), app.replay(id).await?);
    Ok(Json(desk.status(&desk.standing()).await))
}

pub async fn recall(State(app): State<Arc<App>>, request: Request) -> Answer<Recalled> {
    Ok(Json(app.recall(app.read_json(request).await?.1).await?))
}
