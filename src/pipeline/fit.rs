//! Makes the prompt that the model is to see, compacted if it would not fit.

use std::sync::Arc;

use super::TurnRecorder;
use crate::conversation::Prompt;
use crate::conversation::compaction::auto;
use crate::conversation::{debt, files, news};
use crate::tree::Kind;
use crate::wire::ChatRequest;

/// Also tells of files that were put back, and starts the snapshot of a watched folder, which is made while the engine
/// works.
pub async fn context(turn: &mut TurnRecorder) -> Prompt {
    let history = &mut turn.history;
    if turn.identity.is_persons() || turn.identity.kind == Kind::SubAgent {
        turn.files = files::before_step(history).await;
    }
    let mut prompt = history.prompt(None);
    if debt::settle_if_full(history, &prompt).await {
        turn.changes.push("what was held back no longer fits".into());
        prompt = history.prompt(None);
    } else if debt::settle_if_lost(history, &prompt).await {
        turn.changes.push("the engine has lost what was held back".into());
        prompt = history.prompt(None);
    }
    turn.changes.extend(auto::fold_if_due(history, &prompt).await);
    debt::settle_at_fold(history);
    let (folded_at, mut prompt) = (prompt.standing.folded_at, history.prompt(Some(prompt)));
    // A fold that was begun in idle time has an earlier place.
    if prompt.standing.folded_at != folded_at && debt::settle(history) {
        prompt = history.prompt(None);
    }
    news::retell(history, &prompt.standing);
    history.prompt(Some(prompt))
}

/// A shorter prompt, if the engine has refused the last for its length. `limit` is its context, where it has given that.
pub async fn after_overflow(turn: &mut TurnRecorder, sent: &Arc<ChatRequest>, limit: Option<usize>) -> Option<Prompt> {
    let (history, refused) = (&mut turn.history, turn.prompt.as_ref()?.shown.clone());
    if let Some((backend, limit)) = history.backend().zip(limit) {
        backend.learn_context(history.request.get("model"), limit);
    }
    if let Some(prompt) = debt::as_sent(history, sent) {
        turn.changes = vec!["sent again as it came".into()];
        return Some(prompt);
    }
    let was_settled = debt::settle_if_full(history, &history.prompt(None)).await;
    let was_folded = !was_settled && auto::recover(history, &refused).await;
    debt::settle(history);
    news::retell(history, &history.standing());
    Some(history.prompt(None)).filter(|prompt| was_folded || prompt.shown.size() < refused.size())
}

/// The most prompt tokens that the client may be told of, if its prompt has been made longer than it was `sent`.
pub async fn own_tokens(turn: &mut TurnRecorder, sent: &Arc<ChatRequest>) -> Option<usize> {
    turn.own_tokens = debt::own_tokens(&turn.history, sent, &turn.prompt.as_ref()?.shown).await;
    turn.own_tokens
}
