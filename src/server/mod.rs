//! The HTTP side: routes, and the way of a request from the client to an engine and into the store.

mod access;
mod admin;
mod branch;
mod chat;
mod connection;
mod drawing;
mod error;
mod files;
mod fold;
mod foreign;
mod forget;
mod guard;
mod headers;
mod intake;
mod keep_alive;
mod mcp;
mod memory;
mod models;
mod openapi;
mod outline;
mod overview;
mod page;
mod pass;
mod precedents;
mod recording;
mod transfer;
mod warm;
mod why;

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header::CONTENT_TYPE;
use axum::routing::{get, post};
use axum::{Json, Router, middleware};
use serde_json::json;
use tokio::sync::Semaphore;

pub use self::access::{Tenant, router};
pub use self::connection::serve;
pub use self::drawing::{Drawing, FoldEvent};
use self::error::Refusal;
pub use self::files::api::{WatchOrder, WatchReport};
use self::fold::Folding;
pub use self::fold::Order;
pub use self::fold::api::Report;
pub use self::fold::files::{Destination, FileHistory, FileStep, RestoreOrder, RestoreReport};
pub use self::fold::recall::{Inquiry, Recalled};
pub use self::forget::{ForgetOrder, Forgotten};
use self::memory::Memory;
use self::precedents::Precedents;
pub use self::transfer::Imported;
pub use self::warm::{WarmOrder, WarmReport};
use crate::config;
use crate::engine::Fleet;
use crate::store::{self, Replay, Store};
use crate::telemetry::Metrics;
use crate::wire::Recents;

/// One tenant's view of the server. The engines and the metrics are shared.
pub struct App {
    tenant: Tenant,
    settings: config::Server,
    fleet: Arc<Fleet>,
    store: Arc<Store>,
    metrics: Arc<Metrics>,
    recents: Recents,
    queue: Arc<Semaphore>,
    memory: Memory,
    precedents: Precedents,
    folding: Folding,
    files: files::Files,
    agents: fold::agent::Agents,
}

impl App {
    pub fn new(
        config: &config::Config,
        tenant: Tenant,
        fleet: Arc<Fleet>,
        store: Arc<Store>,
        metrics: Arc<Metrics>,
    ) -> Self {
        let (settings, folding) = (config.server.clone(), Folding::new(config));
        Self {
            files: files::Files::new(config, &tenant, &store),
            tenant,
            settings,
            folding,
            agents: fold::agent::Agents::new(config),
            fleet,
            memory: Memory::new(store.clone()),
            precedents: Precedents::new(config),
            store,
            metrics,
            recents: Recents::default(),
            queue: Arc::new(Semaphore::new(config.server.max_queue.get() as usize)),
        }
    }

    fn router(self: Arc<Self>) -> Router {
        let metrics =
            async |State(app): State<Arc<App>>| ([(CONTENT_TYPE, "text/plain; version=0.0.4")], app.metrics.render());
        Router::new()
            .route("/v1/chat/completions", post(chat::complete))
            .route("/chat/completions", post(chat::complete))
            .route("/v1/models", get(models::list))
            .route("/health", get(async || Json(json!({"status": "ok"}))))
            .route("/metrics", get(metrics))
            .route("/mcp", mcp::route(self.clone()))
            .nest(openapi::BASE, openapi::served(admin::routes()))
            .merge(foreign::routes())
            .merge(page::routes())
            .merge(pass::routes())
            .fallback(async |request: Request| Refusal::NoRoute(request.uri().path().into()))
            .method_not_allowed_fallback(async |request: Request| Refusal::WrongMethod(request.method().clone()))
            .layer(middleware::from_fn_with_state(self.clone(), intake::queue))
            .layer(middleware::from_fn_with_state(self.clone(), access::check))
            .layer(middleware::from_fn_with_state(self.clone(), guard::check))
            .layer(middleware::from_fn(foreign::reshape_errors))
            .with_state(self)
    }

    /// The request that leads to a node, or to a conversation's leaf.
    async fn replay(&self, id: String) -> Result<Replay, Refusal> {
        Ok(self.store.run(move |db| store::replay(db, store::resolve(db, &id)?)).await?)
    }
}
