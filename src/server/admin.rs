//! The admin API under `/keepwarm/v1`, which the commands other than `serve` use.

use std::sync::Arc;

use axum::extract::rejection::QueryRejection;
use axum::extract::{Path, Query, State};
use axum::routing::{delete, get, post};
use axum::{Json, Router};
use serde::Deserialize;

use super::{App, Refusal, branch, fold, outline, overview, transfer, warm};
use crate::engine::Status;
use crate::store::{self, Branches, ConversationRow, Stats, Transcript};

pub type Answer<T> = Result<Json<T>, Refusal>;

pub fn routes() -> Router<Arc<App>> {
    Router::new()
        .route("/conversations", get(conversations))
        .route("/conversations/{id}/tree", get(tree))
        .route("/conversations/{id}/status", get(fold::api::status))
        .route("/conversations/{id}/{order}", post(fold::api::order))
        .route("/recall", post(fold::api::recall))
        .route("/nodes/{id}", get(node))
        .route("/nodes/{id}/branch", post(branch::branch))
        .route("/nodes/{id}/export", get(transfer::export))
        .route("/import", post(transfer::import))
        .route("/warm", post(warm::warm))
        .route("/kept", get(warm::kept))
        .route("/kept/{id}", delete(warm::release))
        .route("/backends", get(backends))
        .route("/activity", get(overview::activity))
        .route("/caches", get(overview::caches))
        .route("/savings", get(overview::savings))
        .route("/revision", get(overview::revision))
        .route("/conversations/{id}/outline", get(outline::outline))
        .route("/conversations/{id}/search", get(outline::search))
        .route("/stats", get(stats))
}

#[derive(Deserialize)]
struct Page {
    limit: Option<u32>,
}

async fn conversations(
    State(app): State<Arc<App>>,
    page: Result<Query<Page>, QueryRejection>,
) -> Answer<Vec<ConversationRow>> {
    let limit = page.map_err(|error| Refusal::BadInput(error.body_text()))?.limit.unwrap_or(50);
    Ok(Json(app.store.run(move |db| store::conversations(db, limit)).await?))
}

async fn tree(State(app): State<Arc<App>>, Path(id): Path<String>) -> Answer<Branches> {
    Ok(Json(app.store.run(move |db| store::branches(db, store::resolve(db, &id)?.conversation)).await?))
}

async fn node(State(app): State<Arc<App>>, Path(id): Path<String>) -> Answer<Transcript> {
    Ok(Json(app.store.run(move |db| store::transcript(db, store::resolve(db, &id)?)).await?))
}

async fn backends(State(app): State<Arc<App>>) -> Json<Vec<Status>> {
    Json(app.fleet.backends.iter().map(|backend| backend.status()).collect())
}

async fn stats(State(app): State<Arc<App>>) -> Answer<Stats> {
    Ok(Json(app.store.run(store::stats).await?))
}
