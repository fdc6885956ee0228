//! SGLang and vLLM. They keep all prefixes in one pool and do the placing themselves, so keepwarm only primes, refreshes
//! and keeps a conversation on its rank.

mod admit;
mod exam;
mod prime;
mod refresh;
mod server;

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

pub use self::exam::examine;
use self::server::Known;
pub use self::server::{Facts, Primer, Server, Tokens, tokens_at};
use super::ping::ping;
use super::{Admitted, Common, Description, Driver};
use crate::clock::{self, Seconds};
use crate::digest::Digest;
use crate::engine::link::{EngineError, Link, QUICK};
use crate::engine::{Call, WarmResult, Work};
use crate::plan::InFlight;
use crate::telemetry::{self, Source};
use crate::warm::{Line, Task};
use crate::wire::ChatRequest;

pub struct Pooled {
    common: Arc<Common>,
    known: Mutex<Arc<Known>>,
    /// When that was last asked, unless it has been out of service since.
    met: Mutex<Seconds>,
    in_flight: Mutex<InFlight>,
    in_flight_changes: watch::Sender<()>,
    /// When each line was last touched, by the count of requests, and its length.
    touched: Mutex<HashMap<Digest, (u64, usize)>>,
}

impl Pooled {
    pub async fn new(common: Arc<Common>, link: &Link, server: Box<dyn Server>) -> Result<Self, EngineError> {
        let known = Mutex::new(Arc::new(Known::of(server, link, common.settings.context.map(usize::from)).await?));
        let (in_flight, touched) = Default::default();
        let pooled = Self {
            common,
            known,
            met: Mutex::new(clock::now()),
            in_flight,
            in_flight_changes: watch::Sender::new(()),
            touched,
        };
        pooled.tell();
        Ok(pooled)
    }

    /// Takes in what the server says of itself, and notices if it has restarted.
    pub async fn meet(&self, link: &Link, server: Box<dyn Server>) -> Result<(), EngineError> {
        let known = Arc::new(Known::of(server, link, self.common.settings.context.map(usize::from)).await?);
        // Requests that arrive together each detect the server, and that is no restart.
        let was_just_met = clock::now() - std::mem::replace(&mut *self.met.lock(), clock::now()) < QUICK.as_secs_f64();
        if was_just_met && !known.names_its_process {
            return Ok(());
        }
        if std::mem::replace(&mut *self.known.lock(), known.clone()).epoch != known.epoch {
            self.touched.lock().clear();
            tracing::info!("backend {} restarted, and its cache is gone", self.common.name);
            self.with_source(telemetry::restart);
            self.tell();
        }
        Ok(())
    }

    fn tell(&self) {
        let (known, name) = (self.known(), &self.common.name);
        let Facts { title, context, pool, has_cache, .. } = known.facts;
        tracing::info!("backend {name}: {title}, prompts of up to {context} tokens in a pool of {pool}");
        if !has_cache {
            tracing::warn!("backend {name} was started with no prefix cache, so every turn is read from its start");
        }
    }

    fn known(&self) -> Arc<Known> {
        self.known.lock().clone()
    }

    fn with_source(&self, report: impl FnOnce(Source<'_>)) {
        report(Source { backend: &self.common.name, model: self.known().facts.model.as_deref().unwrap_or("other") });
    }
}

#[async_trait]
impl Driver for Pooled {
    fn description(&self) -> Description {
        self.known().server.description()
    }

    async fn check(&self, link: &Link) -> Result<(), EngineError> {
        let known = self.known();
        if known.server.process(link).await?.is_some_and(|process| process != known.epoch) {
            self.meet(link, known.server.again(link).await?).await?;
        }
        Ok(())
    }

    async fn admit(self: Arc<Self>, link: &Link, call: &Call, kept: &[Line]) -> Admitted {
        let Work::Chat(request) = &call.work else { return Ok(None) };
        Ok(Some(Box::new(self.admit_chat(link, request, call.is_own, kept).await?)))
    }

    async fn count(&self, link: &Link, request: &ChatRequest, _: bool) -> Option<usize> {
        Some(self.known().tokenize(link, request, &request.rounding_off()).await.ok()??.len())
    }

    /// It cannot be looked into, so it is taken to hold what it has lately answered, as far as its pool allows.
    async fn would_read(&self, _: &Link, request: &ChatRequest) -> Option<usize> {
        let Facts { pool, has_cache, .. } = self.known().facts;
        Some(self.common.recent.lock().unread(request, if has_cache { pool } else { 0 }))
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
        Some(self.known().facts.context)
    }

    fn epoch(&self) -> Digest {
        self.known().epoch
    }

    fn lose_contact(&self) {
        *self.met.lock() = 0.0;
    }
}
