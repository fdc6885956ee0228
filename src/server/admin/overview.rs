//! The admin routes that say how the cache is doing now.

use std::sync::Arc;

use axum::Json;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use serde::{Deserialize, Serialize};

use crate::clock;
use crate::engine::{Activity, Cache};
use crate::server::admin::Answer;
use crate::server::{App, Refusal};
use crate::store::{self, Explanation, Savings};
use crate::tree::MissReason;

#[derive(Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Period {
    seconds: Option<u32>,
}

#[derive(Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
pub struct MissFilter {
    seconds: Option<u32>,
    reason: Option<String>,
    /// 500 by default.
    limit: Option<u32>,
}

#[derive(Serialize, utoipa::ToSchema)]
pub struct MissList {
    misses: Vec<Explanation>,
}

#[derive(Serialize, utoipa::ToSchema)]
pub struct Revision {
    revision: String,
}

#[derive(Serialize, utoipa::ToSchema)]
pub struct Caches {
    backend: String,
    models: Vec<Cache>,
}

/// The work that is running, and how far it has got.
#[utoipa::path(get, path = "/activity", responses((status = OK, body = Vec<Activity>)))]
pub async fn activity(State(app): State<Arc<App>>) -> Json<Vec<Activity>> {
    let mut running: Vec<_> = app.tenant.fleet.backends.iter().flat_map(|backend| backend.activity()).collect();
    for work in &mut running {
        app.tenant.hide_foreign(&mut work.conversation).await;
    }
    Json(running)
}

/// What each backend's slots, RAM cache and snapshots hold.
#[utoipa::path(get, path = "/caches", responses((status = OK, body = Vec<Caches>)))]
pub async fn caches(State(app): State<Arc<App>>) -> Json<Vec<Caches>> {
    let backends = app.tenant.fleet.backends.iter();
    let mut caches: Vec<_> = backends.map(|one| Caches { backend: one.name.clone(), models: one.caches() }).collect();
    for conversation in Vec::from_iter(caches.iter_mut().flat_map(|one| &mut one.models).flat_map(Cache::conversations))
    {
        app.tenant.hide_foreign(conversation).await;
    }
    Json(caches)
}

/// What the cache has spared clients in the last `seconds`, by default a day.
#[utoipa::path(get, path = "/savings", params(Period), responses((status = OK, body = Savings)))]
pub async fn savings(State(app): State<Arc<App>>, period: Result<Query<Period>, QueryRejection>) -> Answer<Savings> {
    let seconds = period.map_err(|error| Refusal::BadInput(error.body_text()))?.seconds.unwrap_or(86_400);
    let (now, since) = (clock::now(), clock::now() - f64::from(seconds));
    let turned_away = app.turned_away.since(since);
    let mut savings = app.tenant.store.run(move |db| store::savings(db, since, now, turned_away)).await?;
    app.tenant.explain(savings.examples());
    Ok(Json(savings))
}

/// The misses of the last `seconds`, by default a day: those that could be helped first, and the costliest of those.
#[utoipa::path(get, path = "/misses", params(MissFilter), responses((status = OK, body = MissList)))]
pub async fn misses(
    State(app): State<Arc<App>>,
    filter: Result<Query<MissFilter>, QueryRejection>,
) -> Answer<MissList> {
    let MissFilter { seconds, reason, limit } = filter.map_err(|error| Refusal::BadInput(error.body_text()))?.0;
    if let Some(unknown) = reason.as_ref().filter(|reason| MissReason::named(reason).is_none()) {
        let known = MissReason::ALL.map(MissReason::name).join(", ");
        return Err(Refusal::BadInput(format!("{unknown:?} is no reason for a miss; those are {known}")));
    }
    let since = clock::now() - f64::from(seconds.unwrap_or(86_400));
    let mut misses =
        app.tenant.store.run(move |db| store::costliest(db, since, reason.as_deref(), limit.unwrap_or(500))).await?;
    app.tenant.explain(&mut misses);
    Ok(Json(MissList { misses }))
}

/// A text that changes whenever the store does, or a request is turned away.
#[utoipa::path(get, path = "/revision", responses((status = OK, body = Revision)))]
pub async fn revision(State(app): State<Arc<App>>) -> Answer<Revision> {
    let refused = app.turned_away.since(0.0).map(|last| format!("-{}", last.started)).unwrap_or_default();
    Ok(Json(Revision { revision: app.tenant.store.run(store::revision).await? + &refused }))
}
