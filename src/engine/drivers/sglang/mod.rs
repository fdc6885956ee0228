//! SGLang. Its radix tree does the placing, so keepwarm only primes, refreshes and keeps a conversation on its rank.

mod admit;
mod api;
mod refresh;

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::watch;

pub use self::admit::Admission;
pub use self::api::ServerInfo;
use crate::config;
use crate::digest::Digest;
use crate::engine::link::{EngineError, Link};
use crate::plan::{InFlight, RecentRequests};
use crate::telemetry::{self, Source};
use crate::wire::ChatRequest;

pub struct Sglang {
    name: String,
    context: Option<usize>,
    recent: Arc<Mutex<RecentRequests>>,
    /// What the server said of itself, and the process that said it.
    known: Mutex<Option<(ServerInfo, Digest)>>,
    in_flight: Mutex<InFlight>,
    in_flight_changes: watch::Sender<()>,
    /// When each line was last touched, by the count of requests, and its length.
    touched: Mutex<HashMap<Digest, (u64, usize)>>,
}

impl Sglang {
    pub fn new(name: &str, settings: &config::Backend, recent: Arc<Mutex<RecentRequests>>) -> Self {
        let (known, in_flight, touched) = Default::default();
        Self {
            name: name.into(),
            context: settings.context.map(usize::from),
            recent,
            known,
            in_flight,
            in_flight_changes: watch::Sender::new(()),
            touched,
        }
    }

    /// False if the server is not SGLang.
    pub async fn meet(&self, link: &Link) -> Result<bool, EngineError> {
        let Some(mut info) = ServerInfo::ask(link).await? else { return Ok(false) };
        info.max_req_input_len = self.context.unwrap_or(info.max_req_input_len);
        // All that can be seen of a gateway's workers restarting is that it was out of reach.
        let process = if info.is_gateway { Digest::random() } else { info.process(link).await? };
        let before = self.known.lock().replace((info.clone(), process));
        if before.as_ref().is_some_and(|(_, old)| *old == process) {
            return Ok(true);
        }
        self.touched.lock().clear();
        if before.is_some() {
            tracing::info!("backend {} restarted, and its cache is gone", self.name);
            self.with_source(telemetry::restart);
        }
        let via = if info.is_gateway { " behind a gateway" } else { "" };
        let (limit, pool) = (info.max_req_input_len, info.max_total_num_tokens);
        tracing::info!("backend {}: SGLang{via}, prompts of up to {limit} tokens in a pool of {pool}", self.name);
        if !info.enable_cache_report && before.is_none_or(|(old, _)| old.enable_cache_report) {
            tracing::warn!(
                "backend {}: the hit rate is unknown; start SGLang with `--enable-cache-report` to see it",
                self.name
            );
        }
        Ok(true)
    }

    pub async fn check(&self, link: &Link) -> Result<(), EngineError> {
        let info = self.info();
        if info.process(link).await? != self.epoch() && !info.is_gateway && !self.meet(link).await? {
            return Err(EngineError::Garbled);
        }
        Ok(())
    }

    /// `None` if the server will not say.
    pub async fn count(&self, link: &Link, request: &ChatRequest) -> Option<usize> {
        Some(self.info().tokenize(link, request, &request.rounding_off()).await.ok()??.len())
    }

    pub fn epoch(&self) -> Digest {
        self.known.lock().as_ref().map(|(_, process)| *process).unwrap_or_default()
    }

    pub fn context(&self) -> Option<usize> {
        self.known.lock().as_ref().map(|(info, _)| info.max_req_input_len)
    }

    pub fn pool(&self) -> usize {
        self.info().max_total_num_tokens
    }

    fn info(&self) -> ServerInfo {
        self.known.lock().as_ref().map(|(info, _)| info.clone()).unwrap_or_default()
    }

    fn with_source(&self, report: impl FnOnce(Source<'_>)) {
        report(Source { backend: &self.name, model: self.info().served_model_name.as_deref().unwrap_or("other") });
    }
}
