//! The admin routes for watched folders. Each is for the owner alone.

use std::path::Path as FilePath;
use std::sync::Arc;

use axum::Json;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Path, Query, Request, State};
use serde::{Deserialize, Serialize};

use crate::conversation::History;
use crate::conversation::files::{FileHistory, FilesError, RestoreOrder, RestoreReport, aside, describe};
use crate::server::access::Owner;
use crate::server::admin::Answer;
use crate::server::{App, Refusal};
use crate::store::{self, Watched};
use crate::tree::ConversationId;

#[derive(Serialize, Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
pub struct WatchOrder {
    /// An absolute path on keepwarm's machine.
    pub folder: String,
    /// A conversation that is to belong to it, by the start of its id or `latest`.
    pub link: Option<String>,
}

#[derive(Serialize, Deserialize, utoipa::ToSchema)]
pub struct WatchReport {
    pub folder: String,
    /// How many files are covered now.
    pub files: usize,
    /// How many are over 2 MiB or unreadable.
    pub skipped: usize,
    pub linked: Option<ConversationId>,
}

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
    Json(app.files.watched())
}

/// Watches a folder, and answers once its first snapshot is made.
#[utoipa::path(post, path = "/watched", request_body = WatchOrder, responses((status = OK, body = WatchReport)))]
pub async fn watch(State(app): State<Arc<App>>, _: Owner, request: Request) -> Answer<WatchReport> {
    let (_, WatchOrder { folder: given, link }) = app.read_json(request).await?;
    if !FilePath::new(&given).is_absolute() {
        return Err(Refusal::BadInput(format!("{given:?} is not an absolute path")));
    }
    let data_dir = app.files.data_dir.clone();
    let wanted = aside(move || describe(given.as_ref(), &data_dir, false)).await;
    let wanted = wanted.map_err(|error| Refusal::BadInput(format!("cannot watch {error}")))?;
    let linked = app.store.run(move |db| link.map(|id| Ok(store::resolve(db, &id)?.conversation)).transpose()).await?;
    let (folder, path) = (app.files.folder(&wanted.folder), wanted.folder.clone());
    let _turn = folder.turn().await?;
    let (files, skipped) = folder.work(|workspace| workspace.snapshot().map(|_| workspace.census())).await?;

    // Its real path does not replace a name that it was given before.
    let known = app.files.find(&path).ok().filter(|known| known.is_configured || wanted.alias == path);
    let wanted = known.unwrap_or(wanted);
    let stored = app.store.run(move |db| {
        (!wanted.is_configured).then(|| wanted.add(db)).transpose()?;
        linked.map(|conversation| wanted.link(db, conversation)).transpose()?;
        Ok(wanted)
    });
    let stored = stored.await?;
    let mut watched = app.files.watched.write();
    watched.retain(|other| other.folder != path);
    watched.push(stored);
    Ok(Json(WatchReport { folder: path, files, skipped, linked }))
}

/// Stops watching a folder. Only its conversations' snapshots stay, until those are forgotten.
#[utoipa::path(delete, path = "/watched", params(Which), responses((status = OK, body = Watched)))]
pub async fn unwatch(
    State(app): State<Arc<App>>,
    _: Owner,
    which: Result<Query<Which>, QueryRejection>,
) -> Answer<Watched> {
    let Query(Which { folder }) = which.map_err(|error| Refusal::BadInput(error.body_text()))?;
    let given = folder.clone();
    let real = aside(move || Ok(FilePath::new(&given).canonicalize()?.to_string_lossy().into_owned())).await;
    let one = real.and_then(|real| app.files.find(&real)).or_else(|_| app.files.find(&folder))?;
    if one.is_configured {
        return Err(FilesError::Refused(format!("{} is in the config; take it out of files.watch", one.folder)).into());
    }
    let one = app.store.run(move |db| one.remove(db).map(|()| one)).await?;
    app.files.watched.write().retain(|other| other.folder != one.folder);
    app.forget_files(one.folder.clone()).await.inspect(|remains| tracing::warn!("not removed: {remains}"));
    Ok(Json(one))
}

/// The files that each model step changed.
#[utoipa::path(get, path = "/conversations/{id}/files", params(Detail), responses((status = OK, body = FileHistory)))]
pub async fn files(
    State(app): State<Arc<App>>,
    _: Owner,
    Path(id): Path<String>,
    detail: Result<Query<Detail>, QueryRejection>,
) -> Answer<FileHistory> {
    let Query(Detail { diffs, at }) = detail.map_err(|error| Refusal::BadInput(error.body_text()))?;
    Ok(Json(History::at(app.clone(), app.replay(id).await?).file_history(diffs, at).await?))
}

/// Puts a conversation's files back, with the conversation itself for a rewind or a redo.
#[utoipa::path(post, path = "/conversations/{id}/restore", request_body = RestoreOrder,
    responses((status = OK, body = RestoreReport)))]
pub async fn restore(
    State(app): State<Arc<App>>,
    _: Owner,
    Path(id): Path<String>,
    request: Request,
) -> Answer<RestoreReport> {
    let (_, order) = app.read_json(request).await?;
    Ok(Json(History::at(app.clone(), app.replay(id).await?).restore(order).await?))
}
