//! The admin routes for watched folders. Each is for the owner alone.

use std::sync::Arc;

use axum::Json;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Path, Query, Request, State};
use serde::Deserialize;

use crate::conversation::History;
use crate::conversation::files::{self, FileHistory, RestoreOrder, RestoreReport, WatchOrder, WatchReport};
use crate::server::access::Owner;
use crate::server::admin::{Answer, Within};
use crate::server::{App, Refusal};
use crate::store::Watched;

#[derive(Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Which {
    folder: String,
}

#[derive(Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Detail {
    /// Whether to give each change's diff.
    #[serde(default)]
    #[param(required = false)]
    diffs: bool,
    /// Only the step whose reply has this index in the history.
    at: Option<usize>,
}

/// The watched folders.
#[utoipa::path(get, path = "/watched", responses((status = OK, body = Vec<Watched>)))]
pub async fn watched(State(app): State<Arc<App>>, _: Owner) -> Json<Vec<Watched>> {
    Json(app.tenant.files.watched())
}

/// Watches a folder, and answers once its first snapshot is made.
#[utoipa::path(post, path = "/watched", request_body = WatchOrder, responses((status = OK, body = WatchReport)))]
pub async fn watch(State(app): State<Arc<App>>, _: Owner, request: Request) -> Answer<WatchReport> {
    let (_, order) = app.read_json(request).await?;
    Ok(Json(files::watch(&app.tenant, order).await?))
}

/// Stops watching a folder. Only its conversations' snapshots stay, until those are forgotten.
#[utoipa::path(delete, path = "/watched", params(Which), responses((status = OK, body = Watched)))]
pub async fn unwatch(
    State(app): State<Arc<App>>,
    _: Owner,
    which: Result<Query<Which>, QueryRejection>,
) -> Answer<Watched> {
    let Query(Which { folder }) = which.map_err(|error| Refusal::BadInput(error.body_text()))?;
    Ok(Json(files::unwatch(&app.tenant, folder).await?))
}

/// The files that each model step changed.
#[utoipa::path(get, path = "/conversations/{id}/files", params(Detail, Within),
    responses((status = OK, body = FileHistory)))]
pub async fn files(
    State(app): State<Arc<App>>,
    _: Owner,
    Path(id): Path<String>,
    within: Within,
    detail: Result<Query<Detail>, QueryRejection>,
) -> Answer<FileHistory> {
    let Query(Detail { diffs, at }) = detail.map_err(|error| Refusal::BadInput(error.body_text()))?;
    Ok(Json(files::file_history(&History::open(&app.tenant, within.name(&id)).await?, diffs, at).await?))
}

/// Puts a conversation's files back, with the conversation itself for a rewind or a redo.
#[utoipa::path(post, path = "/conversations/{id}/restore", params(Within), request_body = RestoreOrder,
    responses((status = OK, body = RestoreReport)))]
pub async fn restore(
    State(app): State<Arc<App>>,
    _: Owner,
    Path(id): Path<String>,
    within: Within,
    request: Request,
) -> Answer<RestoreReport> {
    let (_, order) = app.read_json(request).await?;
    Ok(Json(files::restore(&History::open(&app.tenant, within.name(&id)).await?, order).await?))
}
