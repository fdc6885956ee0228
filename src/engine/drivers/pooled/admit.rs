//! Lets a client's request into the engine, after priming what it shares with others in flight.

use std::sync::Arc;
use std::time::Duration;

use reqwest::header::HeaderMap;

use super::Pooled;
use super::prime::Target;
use super::server::{Known, Primer};
use crate::engine::Work;
use crate::engine::drivers::{Claim, ClaimReport};
use crate::engine::link::{EngineError, Link};
use crate::plan::{Precedence, Token, shared};
use crate::telemetry;
use crate::turn::Purpose;
use crate::warm::Line;
use crate::wire::{ChatRequest, Counts, usage_in_stream};

/// How long a request with much to read waits for the siblings that were sent with it.
const GATHERING: Duration = Duration::from_millis(20);

/// A request's place among those in flight. Dropping it gives the place up.
pub struct Admission {
    pooled: Arc<Pooled>,
    id: u64,
    known: Arc<Known>,
    rank: usize,
    /// Fields to add to the request, as JSON texts.
    controls: Vec<(&'static str, String)>,
    notes: Vec<String>,
    /// Tokens that a primer has read for it.
    read: usize,
}

impl Pooled {
    /// A branch that keepwarm makes comes with its siblings, often long after its prefix was last seen in the cache,
    /// so with `is_branch` none of it is taken to be there.
    pub(super) async fn admit_chat(
        self: &Arc<Self>,
        link: &Link,
        request: &Arc<ChatRequest>,
        is_branch: bool,
        kept: &[Line],
    ) -> Result<Admission, EngineError> {
        let known = self.known();
        let rank = known.facts.rank_of(request);
        let warm = if is_branch { 0 } else { self.common.recent.lock().base(request, known.facts.pool) };
        let id = self.in_flight.lock().join(request.clone(), rank, warm);
        let (controls, notes) = (usage_in_stream(request).into_iter().collect(), Vec::new());
        let mut admission = Admission { pooled: self.clone(), id, known, rank, controls, notes, read: 0 };
        let prepared = async {
            if !admission.known.facts.has_cache {
                return Ok(());
            }
            self.protect_kept(link, request, kept).await?;
            admission.take_turn(link, request).await
        };
        match prepared.await {
            Err(error) if error.is_outage() => return Err(error),
            Err(error) => tracing::debug!("backend {} {error}; the request goes unprimed", self.common.name),
            Ok(()) => {}
        }
        // Only a stream shows when its prompt has been read. Nobody should wait for the whole of another reply.
        if !request.streams() {
            admission.note_prompt_read();
        }
        Ok(admission)
    }
}

impl Claim for Admission {
    fn controls(&self) -> &[(&'static str, String)] {
        &self.controls
    }

    fn headers(&self, _: &Work) -> HeaderMap {
        self.known.facts.headers(self.rank)
    }

    fn note_prompt_read(&self) {
        self.pooled.in_flight.lock().has_read(self.id);
        self.pooled.in_flight_changes.send_replace(());
    }

    fn read_ahead(&mut self) -> Option<&mut usize> {
        Some(&mut self.read)
    }

    fn report(&self, counts: Counts) -> ClaimReport {
        let cached = self.known.cached(counts);
        ClaimReport { epoch: self.known.epoch, cached, changes: self.notes.clone(), ..ClaimReport::default() }
    }
}

impl Admission {
    async fn take_turn(&mut self, link: &Link, request: &ChatRequest) -> Result<(), EngineError> {
        let mut changes = self.pooled.in_flight_changes.subscribe();
        let is_cold = loop {
            let precedence = self.pooled.in_flight.lock().precedence(self.id);
            match precedence {
                Precedence::Lead { is_cold } => break is_cold,
                Precedence::Follow => _ = changes.changed().await,
            }
        };
        if is_cold {
            tokio::time::sleep(GATHERING).await;
        }
        loop {
            let Some((followers, size)) = self.pooled.in_flight.lock().next_fork(self.id) else { break };
            let fork = self.fork(link, request, &followers).await?;
            let tokens = self.prime(link, request, fork.as_deref()).await?;
            self.notes.extend(tokens.map(|tokens| format!("primed {tokens} shared tokens")));
            self.pooled.in_flight.lock().has_read_to(self.id, if fork.is_some() { size } else { usize::MAX });
            self.pooled.in_flight_changes.send_replace(());
        }
        // A cold request that is not streamed is primed whole, so that late siblings have something to wait for.
        if !request.streams() && self.pooled.in_flight.lock().is_cold(self.id) {
            self.prime(link, request, None).await?;
        }
        Ok(())
    }

    /// The tokens that all these requests start with, if the server can tell. A hybrid model keeps its state only
    /// where a request ends, so a primer should end exactly there.
    async fn fork(
        &self,
        link: &Link,
        request: &ChatRequest,
        followers: &[Arc<ChatRequest>],
    ) -> Result<Option<Vec<Token>>, EngineError> {
        let Some(mut tokens) = self.known.tokenize(link, request, &[]).await? else { return Ok(None) };
        // Its state must lie before each request's last token.
        let usable = |tokens: &[Token]| tokens.len().saturating_sub(usize::from(self.known.facts.is_hybrid));
        tokens.truncate(usable(&tokens));
        for follower in followers {
            if let Some(theirs) = self.known.tokenize(link, follower, &[]).await? {
                tokens.truncate(shared(&tokens, &theirs).min(usable(&theirs)));
            }
        }
        // Each request reads the rest of the last block itself.
        let block = self.known.facts.block;
        tokens.truncate(tokens.len() / block * block + 1);
        Ok(Some(tokens).filter(|tokens| !tokens.is_empty()))
    }

    /// Reads the request up to `fork`, or whole, and gives how many tokens that is.
    async fn prime(
        &mut self,
        link: &Link,
        request: &ChatRequest,
        fork: Option<&[Token]>,
    ) -> Result<Option<usize>, EngineError> {
        let primer = match fork {
            Some(tokens) => Primer::Exactly(tokens),
            None if self.known.facts.primes_whole => Primer::Followed(&[]),
            None => return Ok(None),
        };
        let primed = self.known.prime(Target { link, request, rank: self.rank, session: None }, primer, false).await?;
        self.read += primed.computed.unwrap_or(0);
        Ok(Some(primed.length))
    }
}

impl Drop for Admission {
    fn drop(&mut self) {
        self.pooled.in_flight.lock().leave(self.id);
        self.pooled.in_flight_changes.send_replace(());
        if self.read > 0 {
            self.pooled.with_source(|source| telemetry::tokens(source, Purpose::Warm, self.read, 0));
        }
    }
}
