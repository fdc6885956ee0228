//! Warms lines on SGLang, and touches them so that its LRU eviction takes something else.

use tokio_util::sync::CancellationToken;

use super::Sglang;
use super::api::{Facts, Primer, close_session};
use crate::engine::Effort;
use crate::engine::link::{EngineError, Link};
use crate::plan::{Mark, PIECE, Warmth, shared};
use crate::store::Purpose;
use crate::telemetry;
use crate::warm::{Cause, Line, Task};
use crate::wire::{ChatRequest, Role};

/// The share of the pool that is counted on. The rest allows for replies and for wrong guesses of size.
const USABLE: f64 = 0.85;

impl Sglang {
    pub async fn warm(&self, link: &Link, task: &Task, stop: &CancellationToken) -> Result<Effort, EngineError> {
        let (facts, line) = (self.facts(), &task.line);
        let lines: Vec<&Line> = task.spare.iter().chain([line]).collect();
        let mut needed = 0;
        for (index, line) in lines.iter().enumerate() {
            if line.prompt.mark(Mark::Tokens).is_none() {
                let more = line.prompt.expected.as_deref().unwrap_or_default();
                line.prompt.set_tokens(facts.tokenize(link, &line.request, more).await?.unwrap_or_default());
            }
            let common = lines[..index].iter().map(|other| shared(other.prompt.tokens(), line.prompt.tokens())).max();
            needed += self.length(line).saturating_sub(common.unwrap_or(0));
        }
        let tokens = line.prompt.tokens();
        if tokens.len() >= facts.max_req_input_len {
            return Ok(Effort::of(Warmth::Unfit));
        } else if lines.len() > 1 && needed as f64 > USABLE * facts.max_total_num_tokens as f64 {
            return Ok(Effort::of(Warmth::NoRoom));
        }

        let mut effort = Effort { tokens: tokens.len(), ..Effort::of(Warmth::Interrupted) };
        // What is worth more goes ahead in the LRU order, so that this line pushes out something else.
        for better in task.spare.iter().rev() {
            let is_stale = self.touched.lock().get(&better.id).is_some_and(|(at, _)| *at != self.ledger.lock().now());
            if is_stale && stop.run_until_cancelled(self.touch(link, &facts, better, None)).await.transpose()?.is_none()
            {
                return Ok(effort);
            }
        }
        // What is expected to be unread goes in pieces, so that a client waits for one at most.
        let mut end = match task.cause {
            Cause::Timer => tokens.len(),
            Cause::Ahead if tokens.len() > PIECE => {
                shared(tokens, &facts.tokenize(link, &line.request, &[]).await?.unwrap_or_default())
            }
            _ => 0,
        };
        while !stop.is_cancelled() {
            let is_piece = end < tokens.len();
            end = tokens.len().min(end + PIECE);
            let touch = self.touch(link, &facts, line, Some(end));
            let done = if is_piece { Some(touch.await) } else { stop.run_until_cancelled(touch).await };
            let Some((length, read)) = done.transpose()? else { break };
            (effort.read, effort.tokens) = (effort.read + read, effort.tokens.max(length));
            effort.placed = length.saturating_sub(effort.read)..length;
            if end == tokens.len() {
                effort.warmth = Warmth::Warm;
                break;
            }
        }
        Ok(effort)
    }

    /// Touches the kept lines that `request` might otherwise push out. A timer cannot do that on a busy server.
    pub(super) async fn shelter(&self, link: &Link, request: &ChatRequest, kept: &[Line]) -> Result<(), EngineError> {
        let facts = self.facts();
        // This request comes after any touch, and so do those that arrive meanwhile.
        let (pool, before) = (facts.max_total_num_tokens, self.ledger.lock().now().saturating_sub(1));
        for line in kept.iter().rev().filter(|_| !facts.enable_session_radix_cache || facts.is_gateway) {
            let is_at_risk = {
                let (mut touched, ledger) = (self.touched.lock(), self.ledger.lock());
                let Some((at, length)) = touched.get_mut(&line.id) else { continue };
                // The two would push each other out in turn. The line waits until warming finds room for it again.
                let unshared = request.size().saturating_sub(request.shared_text_size(&line.request));
                if *length + ledger.likely_tokens(unshared) > pool {
                    touched.remove(&line.id);
                    continue;
                }
                // The ledger has this request already.
                let (own, pressure) = (ledger.guess_tokens(request.size()), ledger.pressure_since(*at));
                let is_at_risk = pressure > own && (pressure + *length) as f64 > USABLE * pool as f64;
                *at = if is_at_risk { ledger.now() } else { *at };
                is_at_risk
            };
            if is_at_risk {
                self.touch(link, &facts, line, None).await?;
                self.touched.lock().entry(line.id).and_modify(|(at, _)| *at = before);
            }
        }
        Ok(())
    }

    pub async fn release(&self, link: &Link, line: &Line) {
        self.touched.lock().remove(&line.id);
        if let Some(session) = session(&self.facts(), line) {
            _ = close_session(link, &session)
                .await
                .inspect_err(|error| tracing::warn!("backend {} {error}", self.name));
        }
    }

    /// Reads a line up to `end`, and gives how far that was and how many tokens the engine computed.
    async fn touch(
        &self,
        link: &Link,
        facts: &Facts,
        line: &Line,
        end: Option<usize>,
    ) -> Result<(usize, usize), EngineError> {
        let tokens = line.prompt.tokens();
        // A head belongs to no conversation yet, so every rank may need it.
        let is_head = line.request.messages().iter().all(|message| message.role == Role::System);
        let (own, session) = (facts.rank_of(&line.request), session(facts, line));
        let (mut length, mut read) = (0, 0);
        for rank in (0..facts.ranks()).filter(|rank| is_head || line.is_kept || *rank == own) {
            let primer = match tokens {
                [] => Primer::Followed(line.prompt.expected.as_deref().unwrap_or_default()),
                tokens => Primer::Exactly(&tokens[..end.unwrap_or(tokens.len())]),
            };
            let counts = facts.prime(link, &line.request, primer, rank, session.as_deref()).await?;
            length = counts.prompt.unwrap_or(0);
            if let Some(cached) = counts.cached {
                self.with_source(|source| telemetry::tokens(source, Purpose::Warm, length, cached));
                // The last token is always computed.
                read += length.saturating_sub(cached + 1);
            }
        }
        let now = self.ledger.lock().now();
        let mut touched = self.touched.lock();
        touched.insert(line.id, (now, length));
        // Conversations come and go without a word, so their records are dropped by age.
        if touched.len() > 256 {
            touched.retain(|_, (at, _)| *at + 1024 > now);
        }
        Ok((length, read))
    }

    fn length(&self, line: &Line) -> usize {
        let reported = self.touched.lock().get(&line.id).map(|(_, length)| *length);
        match line.prompt.tokens().len() {
            0 => reported.unwrap_or_else(|| self.ledger.lock().guess_tokens(line.request.size())),
            known => known,
        }
    }
}

/// A session is a soft pin: untagged entries are evicted first. A closed one stays dead, so the name has a time in it.
fn session(facts: &Facts, line: &Line) -> Option<String> {
    (facts.enable_session_radix_cache && !facts.is_gateway && line.is_kept)
        .then(|| format!("keepwarm-{}-{}", line.id, (line.used * 1000.0) as u64))
}
