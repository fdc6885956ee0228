//! The HTTP side: routes, and the way of a request from the client to an engine and into the store.

mod access;
mod admin;
mod branch;
mod chat;
mod drawing;
mod error;
mod fold;
mod foreign;
mod guard;
mod headers;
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
use axum::http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use axum::http::request::Parts;
use axum::routing::{get, post};
use axum::{Json, Router, middleware};
use bytes::{Bytes, BytesMut};
use futures_util::StreamExt;
use serde::de::DeserializeOwned;
use serde_json::json;

pub use self::access::{Tenant, router};
pub use self::drawing::{Drawing, FoldEvent};
use self::error::Refusal;
use self::fold::Folding;
pub use self::fold::Order;
pub use self::fold::api::Report;
pub use self::fold::recall::{Inquiry, Recalled};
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
    memory: Memory,
    precedents: Precedents,
    folding: Folding,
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
            .layer(middleware::from_fn_with_state(self.clone(), access::check))
            .layer(middleware::from_fn_with_state(self.clone(), guard::check))
            .layer(middleware::from_fn(foreign::reshape_errors))
            .with_state(self)
    }

    /// The request that leads to a node, or to a conversation's leaf.
    async fn replay(&self, id: String) -> Result<Replay, Refusal> {
        Ok(self.store.run(move |db| store::replay(db, store::resolve(db, &id)?)).await?)
    }

    /// An empty body counts as an empty object.
    async fn read_json<T: DeserializeOwned>(&self, request: Request) -> Result<(Parts, T), Refusal> {
        let (parts, body) = self.read_body(request).await?;
        let value = serde_json::from_slice(if body.is_empty() { b"{}" } else { &body });
        Ok((parts, value.map_err(|error| Refusal::BadInput(format!("the body is not as expected: {error}")))?))
    }

    /// Reads a request's body into one buffer of the announced size.
    async fn read_body(&self, request: Request) -> Result<(Parts, Bytes), Refusal> {
        let (parts, body) = request.into_parts();
        let limit = self.settings.max_body.0;
        let announced =
            parts.headers.get(CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse().ok()).unwrap_or(0);
        let (mut whole, mut size) = (BytesMut::with_capacity(announced.min(limit).min(8 << 20) as usize), 0);
        let mut chunks = body.into_data_stream();
        // A client that is still sending cannot read a refusal, so a body somewhat over the limit is read to its end.
        while let Some(chunk) = chunks.next().await.filter(|_| size <= 4 * limit) {
            let chunk = chunk.map_err(|_| Refusal::BodyCutOff)?;
            size += chunk.len() as u64;
            if size <= limit {
                whole.extend_from_slice(&chunk);
            }
        }
        if size > limit { Err(Refusal::TooLarge(limit)) } else { Ok((parts, whole.freeze())) }
    }
}
