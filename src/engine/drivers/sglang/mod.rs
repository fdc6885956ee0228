//! SGLang. Its radix tree does the placing, so keepwarm only primes, refreshes and keeps a conversation on its rank.

mod admit;
mod api;
mod exam;
mod refresh;

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

pub use self::api::ServerInfo;
pub use self::exam::examine;
use super::ping::ping;
use super::{Admitted, Common, Description, Driver};
use crate::digest::Digest;
use crate::engine::link::{EngineError, Link};
use crate::engine::{Call, WarmResult, Work};
use crate::plan::InFlight;
use crate::telemetry::{self, Source};
use crate::warm::{Line, Task};
use crate::wire::ChatRequest;

pub struct Sglang {
    common: Arc<Common>,
    /// What the server said of itself, and the process that said it.
    known: Mutex<Option<(ServerInfo, Digest)>>,
    in_flight: Mutex<InFlight>,
    in_flight_changes: watch::Sender<()>,
    /// When each line was last touched, by the count of requests, and its length.
    touched: Mutex<HashMap<Digest, (u64, usize)>>,
}

impl Sglang {
    pub fn new(common: Arc<Common>) -> Self {
        let (known, in_flight, touched) = Default::default();
        Self { common, known, in_flight, in_flight_changes: watch::Sender::new(()), touched }
    }

    /// Takes in what the server says of itself, and notices if it has restarted.
    pub async fn meet(&self, link: &Link, mut info: ServerInfo) -> Result<(), EngineError> {
        info.max_req_input_len = self.common.settings.context.map_or(info.max_req_input_len, usize::from);
        // All that can be seen of a gateway's workers restarting is that it was out of reach.
        let process = if info.is_gateway { Digest::random() } else { info.process(link).await? };
        let before = self.known.lock().replace((info.clone(), process));
        if before.as_ref().is_some_and(|(_, old)| *old == process) {
            return Ok(());
        }
        self.touched.lock().clear();
        if before.is_some() {
            tracing::info!("backend {} restarted, and its cache is gone", self.common.name);
            self.with_source(telemetry::restart);
        }
        let via = if info.is_gateway { " behind a gateway" } else { "" };
        let (limit, pool) = (info.max_req_input_len, info.max_total_num_tokens);
        tracing::info!(
            "backend {}: SGLang{via}, prompts of up to {limit} tokens in a pool of {pool}",
            self.common.name
        );
        Ok(())
    }

    fn info(&self) -> ServerInfo {
        self.known.lock().as_ref().map(|(info, _)| info.clone()).unwrap_or_default()
    }

    fn with_source(&self, report: impl FnOnce(Source<'_>)) {
        report(Source {
            backend: &self.common.name,
            model: self.info().served_model_name.as_deref().unwrap_or("other"),
        });
    }
}

#[async_trait]
impl Driver for Sglang {
    fn description(&self) -> Description {
        Description {
            name: "sglang",
            steers_cache: true,
            answers_while_busy: true,
            has_fixed_models: true,
            overstates_context: true,
            for_counts: "Start SGLang with --enable-cache-report.",
        }
    }

    async fn check(&self, link: &Link) -> Result<(), EngineError> {
        let info = self.info();
        if info.process(link).await? != self.epoch() && !info.is_gateway {
            self.meet(link, ServerInfo::ask(link).await?.ok_or(EngineError::Garbled)?).await?;
        }
        Ok(())
    }

    async fn admit(self: Arc<Self>, link: &Link, call: &Call, kept: &[Line]) -> Admitted {
        let Work::Chat(request) = &call.work else { return Ok(None) };
        Ok(Some(Box::new(self.admit_chat(link, request, call.is_own, kept).await?)))
    }

    async fn count(&self, link: &Link, request: &ChatRequest) -> Option<usize> {
        Some(self.info().tokenize(link, request, &request.rounding_off()).await.ok()??.len())
    }

    /// It cannot be looked into, so it is taken to hold what it has lately answered, as far as its pool allows.
    async fn would_read(&self, _: &Link, request: &ChatRequest) -> Option<usize> {
        let pool = self.info().max_total_num_tokens;
        Some(self.common.recent.lock().unread(request, pool))
    }

    async fn warm(
        self: Arc<Self>,
        link: &Link,
        task: &Task,
        question: Option<Vec<String>>,
        stop: &CancellationToken,
    ) -> Result<WarmResult, EngineError> {
        let result = self.refresh(link, task, stop).await?;
        ping(&self.common, link, &task.line.request, question, result, stop).await
    }

    async fn release(&self, link: &Link, line: &Line) {
        self.let_go(link, line).await;
    }

    fn context(&self, _: Option<&str>) -> Option<usize> {
        self.known.lock().as_ref().map(|(info, _)| info.max_req_input_len)
    }

    fn epoch(&self) -> Digest {
        self.known.lock().as_ref().map(|(_, process)| *process).unwrap_or_default()
    }
}
