//! Finds out why a turn missed the cache.

use super::{History, Prompt};
use crate::engine::Receipt;
use crate::steady::{Difference, SteadyRequest};
use crate::tree::{Evidence, Footprint, MissReason};
use crate::turn::Miss;
use crate::wire::{Counts, Habits};

/// A turn that an engine has answered.
pub struct Answered<'a> {
    pub history: &'a History,
    /// Its conversation has been seen before.
    pub is_known: bool,
    /// It has left its branch at an earlier message.
    pub is_edited: bool,
    /// The request that it builds on.
    pub earlier: Option<&'a SteadyRequest>,
    pub prompt: &'a Prompt,
    pub counts: Counts,
    pub receipt: &'a Receipt,
}

/// `None` if it did not miss. What it left in the cache is noted for the next turn.
pub fn explain(
    Answered { history, is_known, is_edited, earlier: before, prompt, counts, receipt }: Answered<'_>,
) -> Option<Miss> {
    let ((prompt_tokens, cached), shown) = (counts.prompt.zip(counts.cached)?, &prompt.shown);
    let History { tenant, conversation, path, steady, .. } = history;
    let fold = prompt.standing.folds.last().map(|fold| fold.id);
    let now = Footprint { messages: shown.messages().len(), prompt_tokens, epoch: receipt.epoch, fold };
    let earlier = tenant.memory.earlier(*conversation, path, is_edited);
    tenant.memory.leave(*conversation, path.tip(), now);
    let habits = receipt.habits.unwrap_or_else(|| Habits::assumed(shown));
    let was_rewritten = earlier.is_some_and(|earlier| habits.rewrites(shown, earlier.messages));
    let evidence = Evidence { now, earlier, is_known, cached, held: receipt.held, was_rewritten };
    let tokens = evidence.loss()?;

    let nearest = (before.is_none() && !is_known).then(|| tenant.previous.nearest(*conversation, &steady.request));
    let (quoted, nearest) = nearest.flatten().unzip();
    let old = before.or(nearest.as_deref());
    let change = old.and_then(|old| {
        // Where a change has been taken back, only its note is gone from the prompt.
        let has_lost_notes = !old.updates.is_empty() && steady.is_as_it_came();
        Difference::between(&old.request, &steady.request)
            .or_else(|| has_lost_notes.then(|| Difference::between(&old.client, &steady.request))?)
    });
    let reason = evidence.reason(change.as_ref().map(|(reason, _)| *reason));
    let difference = match (reason, change) {
        (MissReason::TemplateRewrote, _) => old.and_then(|old| Difference::dropped_reasoning(&old.request)),
        (MissReason::FirstSight, Some((MissReason::HistoryEdited, _))) | (MissReason::Folded, _) => None,
        (_, change) => change.map(|(_, difference)| difference),
    };
    Some(Miss { reason, tokens, quoted: quoted.filter(|_| difference.is_some()), difference })
}
