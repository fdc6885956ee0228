//! The settings for compaction, resolved against an engine's context.

use super::Room;
use crate::config::{Compaction, Strategy, Threshold};
use crate::view::Standing;

/// Stands in for a context that is not known.
const UNKNOWN_CONTEXT: usize = 1 << 30;
const USUAL_DETAIL: f64 = 0.4;
/// However little is folded, this many tokens may be kept word for word.
const LEAST_SPARE: usize = 1000;

#[derive(Clone, Copy, Debug)]
pub struct Budget {
    pub context: usize,
    /// A prompt of this many tokens is compacted.
    pub threshold: usize,
    pub summary: usize,
    /// For the person's messages and the ledger.
    pub verbatim: usize,
    /// The size to which a fold is filled, as a share of what it replaces.
    pub detail: f64,
    pub strategy: Strategy,
    keep: usize,
    is_keep_set: bool,
    is_verbatim_set: bool,
    /// The most by which a recent step has lengthened the prompt.
    stride: usize,
}

impl Budget {
    pub fn new(settings: &Compaction, context: Option<usize>) -> Self {
        let context = context.unwrap_or(UNKNOWN_CONTEXT);
        let buffer = settings.buffer.map_or(20_000.min(context / 4), |buffer| buffer.min(context * 3 / 4));
        let at = settings.at.map_or(context, |at| match at {
            Threshold::Tokens(tokens) => tokens,
            Threshold::Share(share) => (context as f64 * share) as usize,
        });
        let threshold = at.min(context - buffer);
        // With a low threshold the defaults shrink as for a small context, or a fold would end up above it.
        let scale = context.min(threshold * 4 / 3);
        Self {
            context,
            threshold,
            summary: settings.summary_tokens.map_or(4000.min(scale / 16), usize::from).clamp(1, (context / 3).max(1)),
            verbatim: settings.verbatim_tokens.unwrap_or(16_000.min(scale / 5)).min(context / 3),
            detail: settings.detail.map_or(USUAL_DETAIL, |detail| detail.0),
            strategy: settings.strategy.unwrap_or_default(),
            keep: settings.keep_tokens.unwrap_or(15_000.min(scale / 8)).min(threshold * 2 / 3),
            is_keep_set: settings.keep_tokens.is_some(),
            is_verbatim_set: settings.verbatim_tokens.is_some(),
            stride: 0,
        }
    }

    pub fn by(self, strategy: Strategy) -> Self {
        Self { strategy, ..self }
    }

    pub fn with_stride(self, stride: usize) -> Self {
        Self { stride, ..self }
    }

    /// With 0, a fold has no passages, steps or names.
    pub fn with_detail(self, detail: f64) -> Self {
        Self { detail, ..self }
    }

    /// For a fold that replaces `folded` tokens, beside `others` that stay. `written` are those of its summary.
    pub fn room(&self, (folded, others): (usize, usize), written: usize, bytes_per_token: f64) -> Room {
        // Paths and numbers take more tokens for their bytes than the prose that the ratio may come from.
        let bytes = |tokens: usize| (tokens as f64 * bytes_per_token.min(3.5)) as usize;
        let (free, left) = (self.threshold.saturating_sub(others), self.limit().saturating_sub(others + written));
        // A giant result earns no larger fold than a full context does, and the next fold must not be due at once.
        let whole = (folded.min(self.threshold * 7 / 8) as f64 * self.detail) as usize;
        let whole = whole.min(free.saturating_sub(self.lead()).max(free / 2));
        let whole = if self.is_verbatim_set { whole.min(self.verbatim + written) } else { whole };
        let opening = (self.threshold / 2).min(left);
        Room {
            opening: (opening as f64 * bytes_per_token) as usize,
            verbatim: bytes(self.verbatim.min(left / 2)),
            spare: bytes((folded / 2).max(LEAST_SPARE).min(free.max(LEAST_SPARE))),
            whole: (whole as f64 * bytes_per_token) as usize,
        }
    }

    /// The tail to keep of a history of this many tokens.
    pub fn tail(&self, history: usize) -> usize {
        match self.strategy {
            Strategy::Checkpoint => 0,
            Strategy::Truncate => history.min(self.threshold) * 2 / 5,
            _ if self.is_keep_set => self.keep,
            _ => self.keep.min(history / 2),
        }
    }

    /// A prompt this long leaves too little room for a reply.
    pub fn limit(&self) -> usize {
        self.context - self.context / 32
    }

    /// How far ahead of the threshold a fold is prepared: so far that the next step does not pass it.
    pub fn lead(&self) -> usize {
        (self.stride * 5 / 4).clamp(self.threshold / 8, self.threshold / 4)
    }

    /// Where compaction next fires by itself. It holds off for a while after an undo or a failure.
    pub fn trigger(&self, standing: &Standing) -> usize {
        let after_undo = standing.undone_at.map(|tokens| tokens + self.threshold / 4);
        let after_failure = standing.failure.as_ref().map(|(_, tokens)| tokens + self.lead());
        after_undo.into_iter().chain(after_failure).fold(self.threshold, usize::max).min(self.limit())
    }
}
