//! Finds out why a turn missed the cache.

use crate::engine::Receipt;
use crate::pipeline::record::TurnRecorder;
use crate::server::App;
use crate::steady::Difference;
use crate::tree::{Evidence, Footprint, MissReason};
use crate::turn::Miss;
use crate::wire::Counts;

impl App {
    pub fn explain(&self, turn: &TurnRecorder, counts: Counts, receipt: &Receipt) -> Option<Miss> {
        let ((prompt_tokens, cached), (shown, fold)) = (counts.prompt.zip(counts.cached)?, &turn.shown);
        let now = Footprint { messages: shown.messages().len(), prompt_tokens, epoch: receipt.epoch, fold: *fold };
        let earlier = self.memory.earlier(turn.conversation, &turn.path, turn.is_rewritten());
        self.memory.leave(turn.conversation, turn.path.tip(), now);
        let closes_loop = earlier.is_some_and(|earlier| shown.closes_loop_at(earlier.messages));
        let evidence = Evidence { now, earlier, is_known: turn.is_known(), cached, held: receipt.held, closes_loop };
        let tokens = evidence.loss()?;

        let request = &turn.steadied.steady.request;
        let old = (turn.steadied.earlier.clone())
            .or_else(|| self.previous.nearest(turn.conversation, request).filter(|_| !turn.is_known()));
        let change = old.as_ref().and_then(|old| {
            // Where a change has been taken back, only its note is gone from the prompt.
            let has_lost_notes = !old.updates.is_empty() && turn.steadied.steady.is_as_it_came();
            Difference::between(&old.request, request)
                .or_else(|| has_lost_notes.then(|| Difference::between(&old.client, request))?)
        });
        let reason = evidence.reason(change.as_ref().map(|(reason, _)| *reason));
        let difference = match (reason, change) {
            (MissReason::TemplateRewrote, _) => old.and_then(|old| Difference::dropped_reasoning(&old.request)),
            (MissReason::FirstSight, Some((MissReason::HistoryEdited, _))) | (MissReason::Folded, _) => None,
            (_, change) => change.map(|(_, difference)| difference),
        };
        Some(Miss { reason, tokens, difference })
    }
}
