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
use crate::store::{self, Savings};

#[derive(Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Period {
    seconds: Option<u32>,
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
    let savings = app.tenant.store.run(move |db| {
        let now = clock::now();
        store::savings(db, now - f64::from(seconds), now)
    });
    Ok(Json(savings.await?))
}

/// A text that changes whenever the store does.
#[utoipa::path(get, path = "/revision", responses((status = OK, body = Revision)))]
pub async fn revision(State(app): State<Arc<App>>) -> Answer<Revision> {
    Ok(Json(Revision { revision: app.tenant.store.run(store::revision).await? }))
}
