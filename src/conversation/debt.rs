//! Goes over to the client's own text where holding back spares nothing, or no longer fits.

use std::sync::Arc;

use super::{History, Prompt};
use crate::steady::{PreviousRequest, SteadyRequest};
use crate::view::Standing;
use crate::wire::ChatRequest;

/// A client is told the engine's own count until the prompt exceeds its request by one part in this many.
const NOTICEABLE: usize = 50;

/// Gives whether anything was held back.
pub fn settle(history: &mut History) -> bool {
    if history.steady.is_as_it_came() {
        return false;
    }
    let settled = Arc::new(history.steady.settled());
    history.tenant.previous.revise(&history.steady, &settled);
    history.steady = settled;
    true
}

/// If a fold has just changed the start of the history, or has hidden the only copy of a block.
pub fn settle_at_fold(history: &mut History) {
    let Some(standing) = (!history.steady.is_as_it_came()).then(|| history.standing()) else { return };
    if is_folded_since(&history.steady, &standing) || history.steady.only_copy().is_some_and(|at| standing.hides(at)) {
        settle(history);
    }
}

/// A request as the engine has it now: settled, if the history has been folded since.
pub(super) fn as_cached(previous: &PreviousRequest, standing: &Standing) -> PreviousRequest {
    if !is_folded_since(&previous.steady, standing) {
        return previous.clone();
    }
    let was_answered_after = standing.folded_at < Some(previous.steady.client.history().len());
    let reply = previous.reply.clone().filter(|_| was_answered_after);
    PreviousRequest { steady: Arc::new(previous.steady.settled()), reply }
}

pub(super) fn is_folded_since(steady: &SteadyRequest, standing: &Standing) -> bool {
    standing.folded_at.is_some_and(|at| at + 1 >= steady.client.history().len())
}

/// Settles in place of a compaction that is due only for what is held back. Gives whether it has.
pub async fn settle_if_full(history: &mut History, prompt: &Prompt) -> bool {
    if history.steady.is_as_it_came() || !is_full(history, prompt).await {
        return false;
    }
    let own = History { steady: Arc::new(history.steady.settled()), ..history.clone() };
    has_room(&own).await && settle(history)
}

/// Settles if the engine has lost so much that it would read no more of the client's own text. Gives whether it has.
pub async fn settle_if_lost(history: &mut History, prompt: &Prompt) -> bool {
    let own = || History { steady: Arc::new(history.steady.settled()), ..history.clone() };
    !history.steady.is_as_it_came() && spares_nothing(history, &prompt.shown, own).await && settle(history)
}

/// Of what the engine read before keepwarm started, it may hold more than is known.
pub(super) async fn spares_nothing(history: &History, held: &ChatRequest, own: impl FnOnce() -> History) -> bool {
    let is_known = history.tenant.memory.earlier(history.conversation, &history.path, true).is_some();
    let (Some(backend), call) = (history.backend().filter(|_| is_known), &history.call) else { return false };
    if !backend.may_have_lost(call, held).await {
        return false;
    }
    let own = own().prompt(None).shown;
    let costs = backend.would_read(call, held).await.zip(backend.would_read(call, &own).await);
    costs.is_some_and(|(held, own)| own <= held)
}

pub(super) async fn is_full(history: &History, Prompt { standing, shown, .. }: &Prompt) -> bool {
    let trigger = history.budget().trigger(standing);
    history.backend().is_some_and(|backend| backend.at_most(shown) >= trigger)
        && history.count(standing).await >= trigger
}

/// Whether this form could go on for some turns without a compaction, or must.
pub(super) async fn has_room(history: &History) -> bool {
    let (budget, standing) = (history.budget(), history.standing());
    !history.settings.compaction.is_auto() || history.count(&standing).await + budget.lead() < budget.trigger(&standing)
}

/// The tokens of the request as the client `sent` it, if what is held back makes the prompt longer. A client that trims
/// by its usage would otherwise trim ever more, to no effect.
pub async fn own_tokens(history: &History, sent: &Arc<ChatRequest>, shown: &ChatRequest) -> Option<usize> {
    let is_held = !history.steady.is_as_it_came() || !Arc::ptr_eq(sent, &history.request);
    let backend = history.backend().filter(|_| is_held && shown.size() > sent.size() + sent.size() / NOTICEABLE)?;
    Some(backend.count(&history.call, sent).await.max(1))
}

/// The request as the client `sent` it, if messages have been put back into that and nothing else stands in the way.
pub fn as_sent(history: &mut History, sent: &Arc<ChatRequest>) -> Option<Prompt> {
    (sent.size() < history.request.size()).then(|| settle(history))?;
    let mut prompt = history.prompt(None);
    let has_orders =
        !prompt.standing.folds.is_empty() || !prompt.standing.notes.is_empty() || !prompt.standing.notices.is_empty();
    prompt.shown = sent.clone();
    (!has_orders && !sent.history().iter().any(|message| message.is_command)).then_some(prompt)
}
