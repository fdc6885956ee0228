//! The admin route for forgetting.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Request, State};

use super::Answer;
use crate::conversation::forget::{self, ForgetOrder, Forgotten};
use crate::server::App;

/// Removes conversations for good: from the database and its files, from memory, and from the engines' snapshots.
#[utoipa::path(post, path = "/forget", request_body = ForgetOrder, responses((status = OK, body = Forgotten)))]
pub async fn forget(State(app): State<Arc<App>>, request: Request) -> Answer<Forgotten> {
    Ok(Json(forget::on_order(app.tenant.clone(), app.read_json(request).await?.1).await?))
}
