//! Warms lines, and touches them so that the LRU eviction takes something else.

use tokio_util::sync::CancellationToken;

use super::Pooled;
use super::prime::Target;
use super::server::{Known, Primer};
use crate::engine::WarmResult;
use crate::engine::link::{EngineError, Link};
use crate::plan::{Mark, PIECE, Token, WarmOutcome, shared};
use crate::telemetry;
use crate::turn::Purpose;
use crate::warm::{Cause, Line, Task};
use crate::wire::{ChatRequest, Role};

/// The share of the pool that is counted on. The rest allows for replies and for wrong guesses of size.
const USABLE: f64 = 0.85;

impl Pooled {
    pub(super) async fn refresh(
        &self,
        link: &Link,
        task: &Task,
        stop: &CancellationToken,
    ) -> Result<WarmResult, EngineError> {
        let (known, line) = (self.known(), &task.line);
        if !known.facts.has_cache {
            return Ok(WarmResult::of(WarmOutcome::Unfit));
        }
        let lines: Vec<&Line> = task.spare.iter().chain([line]).collect();
        let mut needed = 0;
        for (index, line) in lines.iter().enumerate() {
            if line.prompt.mark(Mark::Tokens).is_none() {
                let more = line.prompt.expected.as_deref().unwrap_or_default();
                line.prompt.set_tokens(known.tokenize(link, &line.request, more).await?.unwrap_or_default());
            }
            let common = lines[..index].iter().map(|other| shared(other.prompt.tokens(), line.prompt.tokens())).max();
            needed += self.length(line).saturating_sub(common.unwrap_or(0));
        }
        let tokens = to_read(&known, line);
        if tokens.len() >= known.facts.context {
            return Ok(WarmResult::of(WarmOutcome::Unfit));
        } else if lines.len() > 1 && needed as f64 > USABLE * known.facts.pool as f64 {
            return Ok(WarmResult::of(WarmOutcome::NoRoom));
        }

        let mut result = WarmResult { tokens: tokens.len(), ..WarmResult::of(WarmOutcome::Interrupted) };
        // What is worth more goes ahead in the LRU order, so that this line pushes out something else.
        for better in task.spare.iter().rev() {
            let is_stale =
                self.touched.lock().get(&better.id).is_some_and(|(at, _)| *at != self.common.recent.lock().now());
            if is_stale
                && stop.run_until_cancelled(self.touch(link, &known, better, None, true)).await.transpose()?.is_none()
            {
                return Ok(result);
            }
        }
        // What is expected to be unread goes in pieces, so that a client waits for one at most.
        let mut end = match task.cause {
            Cause::Timer => tokens.len(),
            Cause::Ahead if tokens.len() > PIECE => {
                shared(tokens, &known.tokenize(link, &line.request, &[]).await?.unwrap_or_default())
            }
            // A hybrid model has no state left at the end of an earlier piece.
            _ if known.facts.is_hybrid => self.touched.lock().get(&line.id).map_or(0, |(_, length)| *length),
            _ => 0,
        };
        while !stop.is_cancelled() {
            let is_piece = end < tokens.len();
            end = tokens.len().min(end + PIECE);
            // A conversation's end moves on with its next turn, and each state takes room.
            let lasts = end == tokens.len() && task.cause != Cause::Ahead;
            let touch = self.touch(link, &known, line, Some(end), lasts);
            let done = if is_piece { Some(touch.await) } else { stop.run_until_cancelled(touch).await };
            let Some((length, read)) = done.transpose()? else { break };
            (result.read, result.tokens) = (result.read + read, result.tokens.max(length));
            result.placed = length.saturating_sub(result.read)..length;
            if end == tokens.len() {
                result.outcome = WarmOutcome::Warm;
                break;
            }
        }
        Ok(result)
    }

    /// Touches the kept lines that `request` might otherwise push out. A timer cannot do that on a busy server.
    pub(super) async fn protect_kept(
        &self,
        link: &Link,
        request: &ChatRequest,
        kept: &[Line],
    ) -> Result<(), EngineError> {
        let known = self.known();
        // This request comes after any touch, and so do those that arrive meanwhile.
        let (pool, before) = (known.facts.pool, self.common.recent.lock().now().saturating_sub(1));
        for line in kept.iter().rev().filter(|_| !known.facts.has_sessions) {
            let is_at_risk = {
                let (mut touched, recent) = (self.touched.lock(), self.common.recent.lock());
                let Some((at, length)) = touched.get_mut(&line.id) else { continue };
                // The two would push each other out in turn. The line waits until warming finds room for it again.
                let unshared = request.size().saturating_sub(request.shared_text_size(&line.request));
                if *length + recent.likely_tokens(unshared) > pool {
                    touched.remove(&line.id);
                    continue;
                }
                // This request is among the recent ones already.
                let (own, pressure) = (recent.guess_tokens(request.size()), recent.pressure_since(*at));
                let is_at_risk = pressure > own && (pressure + *length) as f64 > USABLE * pool as f64;
                *at = if is_at_risk { recent.now() } else { *at };
                is_at_risk
            };
            if is_at_risk {
                self.touch(link, &known, line, None, true).await?;
                self.touched.lock().entry(line.id).and_modify(|(at, _)| *at = before);
            }
        }
        Ok(())
    }

    pub(super) async fn let_go(&self, link: &Link, line: &Line) {
        self.touched.lock().remove(&line.id);
        let known = self.known();
        if let Some(session) = session(&known, line) {
            _ = known
                .server
                .close_session(link, &session)
                .await
                .inspect_err(|error| tracing::warn!("backend {} {error}", self.common.name));
        }
    }

    /// Reads a line up to `end`, and gives how far that was and how many tokens the engine computed.
    async fn touch(
        &self,
        link: &Link,
        known: &Known,
        line: &Line,
        end: Option<usize>,
        lasts: bool,
    ) -> Result<(usize, usize), EngineError> {
        let tokens = to_read(known, line);
        // A head belongs to no conversation yet, so every rank may need it.
        let is_head = line.request.messages().iter().all(|message| message.role == Role::System);
        let (own, session) = (known.facts.rank_of(&line.request), session(known, line));
        let (mut length, mut read) = (0, 0);
        for rank in (0..known.facts.ranks).filter(|rank| is_head || line.is_kept || *rank == own) {
            let primer = match tokens {
                [] => Primer::Followed(line.prompt.expected.as_deref().unwrap_or_default()),
                tokens => Primer::Exactly(&tokens[..end.unwrap_or(tokens.len())]),
            };
            let target = Target { link, request: &line.request, rank, session: session.as_deref() };
            let primed = known.prime(target, primer, lasts).await?;
            length = primed.length;
            if let Some(computed) = primed.computed {
                let whole = length.max(computed);
                self.with_source(|source| telemetry::tokens(source, Purpose::Warm, whole, whole - computed));
                // The last token is always computed, and with it all of its block.
                read += computed.saturating_sub(length.saturating_sub(1) % known.facts.block + 1);
            }
        }
        let now = self.common.recent.lock().now();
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
            0 => reported.unwrap_or_else(|| self.common.recent.lock().guess_tokens(line.request.size())),
            known => known,
        }
    }
}

/// A hybrid model's state must lie before the last token of a request that is warmed whole.
fn to_read<'a>(known: &Known, line: &'a Line) -> &'a [Token] {
    let tokens = line.prompt.tokens();
    if known.facts.is_hybrid { &tokens[..line.prompt.warm_len()] } else { tokens }
}

/// A session is a soft pin: untagged entries are evicted first. A closed one stays dead, so the name has a time in it.
fn session(known: &Known, line: &Line) -> Option<String> {
    (known.facts.has_sessions && line.is_kept).then(|| format!("keepwarm-{}-{}", line.id, (line.used * 1000.0) as u64))
}
