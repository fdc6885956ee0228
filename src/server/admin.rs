//! The admin API under `/keepwarm/v1`, which the commands other than `serve` use.

use std::sync::Arc;

use axum::Json;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Path, Query, State};
use serde::Deserialize;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::{App, Refusal, branch, fold, outline, overview, transfer, warm};
use crate::engine::Status;
use crate::store::{self, Branches, ConversationRow, Stats, Transcript};

pub type Answer<T> = Result<Json<T>, Refusal>;

/// A handler's `#[utoipa::path]` gives both its route and its entry in `openapi.json`.
pub fn routes() -> OpenApiRouter<Arc<App>> {
    OpenApiRouter::new()
        .routes(routes!(conversations))
        .routes(routes!(tree))
        .routes(routes!(why))
        .routes(routes!(fold::api::status))
        .routes(routes!(fold::api::order))
        .routes(routes!(fold::api::recall))
        .routes(routes!(node))
        .routes(routes!(branch::branch))
        .routes(routes!(transfer::export))
        .routes(routes!(transfer::import))
        .routes(routes!(warm::warm))
        .routes(routes!(warm::kept))
        .routes(routes!(warm::release))
        .routes(routes!(backends))
        .routes(routes!(overview::activity))
        .routes(routes!(overview::caches))
        .routes(routes!(overview::savings))
        .routes(routes!(overview::revision))
        .routes(routes!(outline::outline))
        .routes(routes!(outline::search))
        .routes(routes!(stats))
}

#[derive(Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
struct Page {
    /// 50 by default.
    limit: Option<u32>,
}

/// Conversations, newest first.
#[utoipa::path(get, path = "/conversations", params(Page), responses((status = OK, body = Vec<ConversationRow>)))]
async fn conversations(
    State(app): State<Arc<App>>,
    page: Result<Query<Page>, QueryRejection>,
) -> Answer<Vec<ConversationRow>> {
    let limit = page.map_err(|error| Refusal::BadInput(error.body_text()))?.limit.unwrap_or(50);
    Ok(Json(app.store.run(move |db| store::conversations(db, limit)).await?))
}

/// A conversation's nodes and turns.
#[utoipa::path(get, path = "/conversations/{id}/tree", responses((status = OK, body = Branches)))]
async fn tree(State(app): State<Arc<App>>, Path(id): Path<String>) -> Answer<Branches> {
    Ok(Json(app.store.run(move |db| store::branches(db, store::resolve(db, &id)?.conversation)).await?))
}

/// A conversation's misses, each with its cause, its cost and what to do.
#[utoipa::path(get, path = "/conversations/{id}/why", responses((status = OK, body = store::Explanations)))]
async fn why(State(app): State<Arc<App>>, Path(id): Path<String>) -> Answer<store::Explanations> {
    Ok(Json(app.store.run(move |db| store::misses(db, store::resolve(db, &id)?.conversation)).await?))
}

/// The messages from a conversation's start to a node.
#[utoipa::path(get, path = "/nodes/{id}", responses((status = OK, body = Transcript)))]
async fn node(State(app): State<Arc<App>>, Path(id): Path<String>) -> Answer<Transcript> {
    Ok(Json(app.store.run(move |db| store::transcript(db, store::resolve(db, &id)?)).await?))
}

/// Each backend's kind, health and models.
#[utoipa::path(get, path = "/backends", responses((status = OK, body = Vec<Status>)))]
async fn backends(State(app): State<Arc<App>>) -> Json<Vec<Status>> {
    Json(app.fleet.backends.iter().map(|backend| backend.status()).collect())
}

/// Hit rates and totals.
#[utoipa::path(get, path = "/stats", responses((status = OK, body = Stats)))]
async fn stats(State(app): State<Arc<App>>) -> Answer<Stats> {
    Ok(Json(app.store.run(store::stats).await?))
}
