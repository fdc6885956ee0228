//! The settings for compaction, resolved against an engine's context.

use crate::config::{Compaction, Strategy, Threshold};
use crate::view::Standing;

/// Stands in for a context that is not known.
const UNKNOWN_CONTEXT: usize = 1 << 30;

#[derive(Clone, Copy, Debug)]
pub struct Budget {
    pub context: usize,
    /// A prompt of this many tokens is compacted.
    pub threshold: usize,
    pub summary: usize,
    /// For the person's messages and the ledger.
    pub verbatim: usize,
    pub strategy: Strategy,
    keep: usize,
    is_keep_set: bool,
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
            strategy: settings.strategy.unwrap_or_default(),
            keep: settings.keep_tokens.unwrap_or(15_000.min(scale / 8)).min(threshold * 2 / 3),
            is_keep_set: settings.keep_tokens.is_some(),
        }
    }

    pub fn by(self, strategy: Strategy) -> Self {
        Self { strategy, ..self }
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

    /// How far ahead of the threshold a summary is prepared.
    pub fn lead(&self) -> usize {
        self.threshold / 8
    }

    /// Where compaction next fires by itself. It holds off for a while after an undo or a failure.
    pub fn trigger(&self, standing: &Standing) -> usize {
        let after_undo = standing.undone_at.map(|tokens| tokens + self.threshold / 4);
        let after_failure = standing.failure.as_ref().map(|(_, tokens)| tokens + self.lead());
        after_undo.into_iter().chain(after_failure).fold(self.threshold, usize::max).min(self.limit())
    }
}
