//! Makes a prompt resident on a llama-server while no client is waiting.

use std::sync::Arc;

use super::approach::Target;
use super::checkpoints::LAST_CHECKPOINT;
use super::decide::{Move, Stage, measure};
use super::script::Step;
use super::{Job, MOST_SCRIPTS, Mark, Op, PING_REPLY, Planner, Prompt, Token, WORTHWHILE, image};
use crate::clock::Seconds;

/// An engine's usual batch. Reading in pieces of this size lets a client in after one, with nothing lost: a cancelled
/// task runs on for a second batch.
pub const PIECE: usize = 2048;
/// A prompt that lacks no more than this is warm.
const CLOSE_ENOUGH: usize = 8;

#[derive(Clone)]
pub struct Warm {
    pub prompt: Arc<Prompt>,
    /// More valuable prompts, which must stay as ready as they are.
    pub spare: Vec<Arc<Prompt>>,
    /// A question to put after the prompt, for `warming.prompt`.
    pub ping: Vec<Token>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WarmOutcome {
    Warm,
    /// It would push out something more valuable.
    NoRoom,
    /// It is longer than the context, the engine's template refuses it, or it chooses its own adapters.
    Unfit,
    Asleep,
    /// A client came first.
    Interrupted,
    Failed,
}

impl Prompt {
    /// A whole request is warmed one token short: the engine always reads the last itself.
    pub fn warm_len(&self) -> usize {
        self.tokens().len().saturating_sub(usize::from(self.expected.is_none()))
    }
}

impl Planner {
    pub(super) fn warm(&mut self, job: &mut Job, warm: &Warm, now: Seconds) -> Stage<Op> {
        self.catch_up(job, now)?;
        warm.spare.iter().chain([&warm.prompt]).try_for_each(|prompt| measure(prompt, Mark::Tokens).map(drop))?;
        job.warm_outcome = self.read_on(job, warm, now)?;
        // Not before the end: a read that is broken off runs on for some way, which the next attempt must not cut short.
        if job.warm_outcome == WarmOutcome::Warm && job.reached > 0 {
            self.maybe_cached.settle(&warm.prompt);
        }
        Ok(Op::Done)
    }

    fn read_on(&mut self, job: &mut Job, warm: &Warm, now: Seconds) -> Stage<WarmOutcome> {
        let (prompt, len) = (&warm.prompt, warm.prompt.warm_len());
        if len < 2
            || len + warm.ping.len() + PING_REPLY + 2 * LAST_CHECKPOINT >= self.profile.context
            || prompt.adapter.is_some()
        {
            return Ok(WarmOutcome::Unfit);
        } else if job.scripts >= MOST_SCRIPTS {
            return Ok(WarmOutcome::Failed);
        } else if self.mirror.idle().count() < self.mirror.slots.len() {
            // Somebody is using the engine directly, or a cancelled task is winding down.
            return Ok(WarmOutcome::Interrupted);
        }
        prompt.reinstate();
        self.note_lineage(job, prompt);
        let whole = Target { prompt, len, width: 1, spare: &warm.spare };
        // Reading up to an image would throw away what the engine holds behind it.
        let is_held = prompt.is_partial() && job.held >= len;
        let is_ready = self.ready(&self.mirror, prompt, len, u64::MAX);
        if is_held || (is_ready > 0 && is_ready + CLOSE_ENOUGH >= len) {
            if warm.ping.is_empty() || is_held || job.has_tried(prompt, usize::MAX) {
                return Ok(WarmOutcome::Warm);
            }
            let Some(way) = self.best_approach(whole, false) else { return Ok(WarmOutcome::Warm) };
            self.protect(job, &way, prompt, now)?;
            let route = way.set_up()?;
            job.tried.push((prompt.clone(), usize::MAX));
            return Err(Move::Script(Step::ping(route, prompt, len, warm.ping.clone(), &self.profile)));
        }

        let Some(way) = self.best_approach(whole, true) else { return Ok(WarmOutcome::NoRoom) };
        let cached = way.landing.cached;
        // A piece would cut short whatever the engine holds of this line without our knowing.
        let may_be_cached = self.maybe_cached.covers(prompt);
        let end = image::pause_before(prompt.tokens(), len.min(cached + PIECE));
        let is_whole = may_be_cached || job.has_failed || cached + PIECE >= len || end < cached + WORTHWHILE;
        let piece = Target { len: if is_whole { len } else { end }, ..whole };
        let way = self.best_approach(piece, true).filter(|way| way.landing.cached >= cached).unwrap_or(way);
        self.prepare(job, piece, &way, now)?;
        let route = way.set_up()?;
        self.supersede_by(prompt);
        if piece.len > job.reached {
            job.reached = piece.len;
            job.scripts = 0;
        }
        Err(Move::Script(Step::exactly(route, prompt, piece.len, cached.saturating_sub(WORTHWHILE), &self.profile)))
    }
}

impl WarmOutcome {
    pub fn name(self) -> &'static str {
        match self {
            Self::Warm => "warm",
            Self::NoRoom => "no_room",
            Self::Unfit => "unfit",
            Self::Asleep => "asleep",
            Self::Interrupted => "interrupted",
            Self::Failed => "failed",
        }
    }
}
