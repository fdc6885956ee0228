//! The HTTP side: routes, and the way of a request from the client to an engine and into the store.

mod access;
pub mod admin;
mod connection;
pub mod error;
mod foreign;
mod guard;
pub mod headers;
mod intake;
pub mod keep_alive;
mod mcp;
mod models;
mod openapi;
mod page;
mod pass;

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header::CONTENT_TYPE;
use axum::routing::{get, post};
use axum::{Json, Router, middleware};
use serde_json::json;
use tokio::sync::Semaphore;

pub use self::access::{Tenant, router};
pub use self::admin::files::{WatchOrder, WatchReport};
pub use self::admin::transfer::Imported;
pub use self::connection::serve;
pub use self::error::Refusal;
use crate::config;
use crate::conversation::Folding;
pub use crate::conversation::Order;
pub use crate::conversation::drawing::{Drawing, FoldEvent};
pub use crate::conversation::files::{Destination, FileHistory, FileStep, RestoreOrder, RestoreReport};
pub use crate::conversation::forget::{ForgetOrder, Forgotten};
use crate::conversation::memory::Memory;
pub use crate::conversation::orders::Report;
use crate::conversation::previous::PreviousRequests;
pub use crate::conversation::recall::{Inquiry, Recalled};
pub use crate::conversation::warm::{WarmOrder, WarmReport};
use crate::engine::Fleet;
use crate::store::{self, Replay, Store};
use crate::telemetry::Metrics;
use crate::wire::Recents;

/// One tenant's view of the server. The engines and the metrics are shared.
pub struct App {
    pub tenant: Tenant,
    pub settings: config::Server,
    pub fleet: Arc<Fleet>,
    pub store: Arc<Store>,
    pub metrics: Arc<Metrics>,
    pub recents: Recents,
    pub queue: Arc<Semaphore>,
    pub memory: Memory,
    pub previous: PreviousRequests,
    pub folding: Folding,
    pub files: crate::conversation::files::Files,
    pub agents: crate::conversation::agent::Agents,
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
            files: crate::conversation::files::Files::new(config, &tenant, &store),
            tenant,
            settings,
            folding,
            agents: crate::conversation::agent::Agents::new(config),
            fleet,
            memory: Memory::new(store.clone()),
            previous: PreviousRequests::new(config),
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
            .route("/v1/chat/completions", post(crate::pipeline::complete))
            .route("/chat/completions", post(crate::pipeline::complete))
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
    pub async fn replay(&self, id: String) -> Result<Replay, Refusal> {
        Ok(self.store.run(move |db| store::replay(db, store::resolve(db, &id)?)).await?)
    }
}
