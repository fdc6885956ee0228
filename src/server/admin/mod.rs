//! The admin API under `/keepwarm/v1`, which the commands other than `serve` use.

mod branch;
mod files;
pub mod folds;
mod forget;
mod launches;
mod overview;
mod search;
mod transfer;
mod tree;
mod warm;
mod within;

use std::sync::Arc;

use axum::Json;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Path, Query, Request, State};
use futures_util::future::join_all;
use serde::Deserialize;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use self::within::Within;
use crate::clock::{self, Seconds};
use crate::engine::{Exam, Status};
use crate::server::{App, Refusal};
use crate::store::{self, ConversationRow, Scope, Stats, Transcript};

pub type Answer<T> = Result<Json<T>, Refusal>;

/// A handler's `#[utoipa::path]` gives both its route and its entry in `openapi.json`.
pub fn routes() -> OpenApiRouter<Arc<App>> {
    OpenApiRouter::new()
        .routes(routes!(conversations))
        .routes(routes!(why))
        .routes(routes!(tree::tree))
        .routes(routes!(folds::status))
        .routes(routes!(folds::order))
        .routes(routes!(folds::recall))
        .routes(routes!(files::watched, files::watch, files::unwatch))
        .routes(routes!(files::files))
        .routes(routes!(files::restore))
        .routes(routes!(node))
        .routes(routes!(branch::branch))
        .routes(routes!(transfer::export))
        .routes(routes!(transfer::import))
        .routes(routes!(forget::forget))
        .routes(routes!(warm::warm))
        .routes(routes!(warm::kept))
        .routes(routes!(warm::release))
        .routes(routes!(launches::launches, launches::hold))
        .routes(routes!(backends))
        .routes(routes!(doctor))
        .routes(routes!(overview::activity))
        .routes(routes!(overview::caches))
        .routes(routes!(overview::savings))
        .routes(routes!(overview::misses))
        .routes(routes!(overview::revision))
        .routes(routes!(tree::outline))
        .routes(routes!(search::within))
        .routes(routes!(search::everywhere))
        .routes(routes!(stats))
}

#[derive(Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Page {
    /// 50 by default.
    limit: Option<u32>,
}

impl Page {
    fn limit(page: Result<Query<Self>, QueryRejection>) -> Result<u32, Refusal> {
        Ok(page.map_err(|error| Refusal::BadInput(error.body_text()))?.limit.unwrap_or(50))
    }
}

/// Conversations, newest first.
#[utoipa::path(get, path = "/conversations", params(Page), responses((status = OK, body = Vec<ConversationRow>)))]
async fn conversations(
    State(app): State<Arc<App>>,
    page: Result<Query<Page>, QueryRejection>,
) -> Answer<Vec<ConversationRow>> {
    let limit = Page::limit(page)?;
    Ok(Json(app.tenant.store.run(move |db| store::conversations(db, limit)).await?))
}

/// A conversation's misses, each with its cause, its cost and what to do.
#[utoipa::path(get, path = "/conversations/{id}/why", responses((status = OK, body = store::Explanations)))]
async fn why(State(app): State<Arc<App>>, Path(id): Path<String>) -> Answer<store::Explanations> {
    let mut found = app.tenant.store.run(move |db| store::misses(db, store::resolve(db, &id)?.conversation)).await?;
    app.tenant.explain(&mut found.misses);
    Ok(Json(found))
}

/// The messages from a conversation's start to a node.
#[utoipa::path(get, path = "/nodes/{id}", params(Within), responses((status = OK, body = Transcript)))]
async fn node(State(app): State<Arc<App>>, Path(id): Path<String>, within: Within) -> Answer<Transcript> {
    Ok(Json(app.tenant.store.run(move |db| store::transcript(db, store::resolve(db, &within.name(&id))?)).await?))
}

/// Each backend's kind, health and models.
#[utoipa::path(get, path = "/backends", responses((status = OK, body = Vec<Status>)))]
async fn backends(State(app): State<Arc<App>>) -> Json<Vec<Status>> {
    Json(app.tenant.fleet.backends.iter().map(|backend| backend.status()).collect())
}

#[derive(Default, Deserialize, utoipa::ToSchema)]
#[serde(default, deny_unknown_fields)]
struct ExamOrder {
    /// Experiment even if that could cost a cached conversation, or wake the engine.
    force: bool,
}

/// Tests each backend's cache by a small experiment, and says which flags to change.
#[utoipa::path(post, path = "/doctor", request_body = ExamOrder, responses((status = OK, body = Vec<Exam>)))]
async fn doctor(State(app): State<Arc<App>>, request: Request) -> Answer<Vec<Exam>> {
    let (_, ExamOrder { force }) = app.read_json(request).await?;
    // In a task of its own, because a slot that was put aside must come back even if the caller has gone.
    let exams = tokio::spawn(async move {
        let has_engine = app.tenant.fleet.backends.iter().any(|backend| !backend.models().is_empty());
        join_all(app.tenant.fleet.backends.iter().map(|backend| backend.examine(force, has_engine))).await
    });
    Ok(Json(exams.await.unwrap_or_default().into_iter().flatten().collect()))
}

#[derive(Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
struct Filter {
    /// Only this conversation.
    id: Option<String>,
    /// Only the last stretch of time.
    #[param(value_type = Option<f64>)]
    seconds: Option<Seconds>,
}

/// Hit rates by day, model and conversation, with what warming and compaction cost.
#[utoipa::path(get, path = "/stats", params(Filter), responses((status = OK, body = Stats)))]
async fn stats(State(app): State<Arc<App>>, filter: Result<Query<Filter>, QueryRejection>) -> Answer<Stats> {
    let Query(Filter { id, seconds }) = filter.map_err(|error| Refusal::BadInput(error.body_text()))?;
    let stats = app.tenant.store.run(move |db| {
        let conversation = id.map(|id| store::resolve(db, &id)).transpose()?.map(|place| place.conversation);
        store::stats(db, Scope { since: seconds.map_or(0.0, |seconds| clock::now() - seconds), conversation })
    });
    Ok(Json(stats.await?))
}
