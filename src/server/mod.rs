//! HTTP: routes, guards, headers and statuses. The work is done in `pipeline` and `conversation`.

mod access;
mod admin;
mod chat;
mod connection;
mod error;
mod foreign;
mod guard;
mod headers;
mod intake;
mod keep_alive;
mod launched;
mod mcp;
mod models;
mod openapi;
mod page;
mod pass;
mod turned_away;

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header::CONTENT_TYPE;
use axum::routing::{get, post};
use axum::{Json, Router, middleware};
use serde_json::json;
use tokio::sync::Semaphore;

pub use self::connection::serve;
use self::error::Refusal;
use crate::config;
use crate::conversation::Tenant;

/// What the routes of one tenant share.
pub struct App {
    tenant: Arc<Tenant>,
    settings: config::Server,
    queue: Arc<Semaphore>,
    turned_away: turned_away::TurnedAwayList,
}

pub fn router(tenants: &[Arc<Tenant>]) -> Router {
    launched::under_names(access::router(tenants))
}

impl App {
    fn new(tenant: Arc<Tenant>) -> Arc<Self> {
        let settings = tenant.settings.server.clone();
        Arc::new(Self {
            queue: Arc::new(Semaphore::new(settings.max_queue.get() as usize)),
            settings,
            tenant,
            turned_away: Default::default(),
        })
    }

    fn router(self: Arc<Self>) -> Router {
        let metrics = async |State(app): State<Arc<App>>| {
            ([(CONTENT_TYPE, "text/plain; version=0.0.4")], app.tenant.metrics.render())
        };
        Router::new()
            .route("/v1/chat/completions", post(chat::complete))
            .route("/chat/completions", post(chat::complete))
            .route("/v1/models", get(models::list))
            .route("/v1/models/{id}", get(models::one))
            .route("/health", get(async || Json(json!({"status": "ok"}))))
            .route("/metrics", get(metrics))
            .route("/mcp", mcp::route(self.clone()))
            .nest(openapi::BASE, openapi::served(admin::routes()))
            .merge(foreign::routes())
            .merge(page::routes())
            .merge(pass::routes())
            .fallback(async |request: Request| Refusal::NoRoute(request.uri().path().into()))
            .method_not_allowed_fallback(async |request: Request| Refusal::WrongMethod(request.method().clone()))
            .layer(middleware::from_fn_with_state(self.clone(), intake::admit))
            .layer(middleware::from_fn_with_state(self.clone(), access::check))
            .layer(middleware::from_fn_with_state(self.clone(), guard::check))
            .layer(middleware::from_fn(foreign::reshape_errors))
            .with_state(self)
    }
}
