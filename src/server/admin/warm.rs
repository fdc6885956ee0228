//! The admin routes for warming.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, Request, State};

use super::Answer;
use crate::conversation::kept::{self, KeptPrefix};
use crate::conversation::warm::{self, WarmOrder, WarmReport};
use crate::server::{App, intake};

/// Has the engine read a prefix now, and answers when that has ended.
#[utoipa::path(post, path = "/warm", request_body = WarmOrder, responses((status = OK, body = WarmReport)))]
pub async fn warm(State(app): State<Arc<App>>, request: Request) -> Answer<WarmReport> {
    // Its `request` is held to the limits for a request, which are wider than those for an order.
    let order = intake::parse(&app.read_body(request).await?.1)?;
    Ok(Json(warm::on_order(app.tenant.clone(), order).await?))
}

/// The prefixes that are kept warm for good.
#[utoipa::path(get, path = "/kept", responses((status = OK, body = Vec<KeptPrefix>)))]
pub async fn kept(State(app): State<Arc<App>>) -> Answer<Vec<KeptPrefix>> {
    Ok(Json(kept::list(&app.tenant).await?))
}

/// Stops keeping a prefix.
#[utoipa::path(delete, path = "/kept/{id}", responses((status = OK, body = KeptPrefix)))]
pub async fn release(State(app): State<Arc<App>>, Path(id): Path<String>) -> Answer<KeptPrefix> {
    Ok(Json(kept::describe(&app.tenant, warm::release(&app.tenant, id).await?).await))
}
