//! Makes the prompt that the model is to see, compacted if it would not fit.

use super::TurnRecorder;
use crate::config::PrefixMode;
use crate::conversation::compaction::auto;
use crate::conversation::{Prompt, previous};
use crate::conversation::{files, news};
use crate::tree::Kind;

/// Also tells of files that were put back, and starts the snapshot of a watched folder, which is made while the engine
/// works.
pub async fn context(turn: &mut TurnRecorder) -> Prompt {
    let history = &turn.history;
    if turn.identity.is_persons() || turn.identity.kind == Kind::SubAgent {
        turn.files = files::before_step(history).await;
    }
    let prompt = history.prompt(None);
    turn.changes.extend(auto::fold_if_due(history, &prompt).await);
    let prompt = history.prompt(Some(prompt));
    news::retell(history, &prompt.standing);
    history.prompt(Some(prompt))
}

/// Another prompt, if the engine has refused the last one for its length or for a note. `overflow` is as
/// [`crate::wire::overflow`] gives it.
pub async fn after_refusal(turn: &mut TurnRecorder, overflow: Option<Option<usize>>) -> Option<Prompt> {
    match overflow {
        Some(limit) => auto::recover(&turn.history, &turn.prompt.as_ref()?.shown, limit).await.then_some(())?,
        // A strict template takes no user message, and so no note, straight after a tool result.
        None if turn.history.steady.ends_with_note_after_result() => {
            turn.earlier = previous::make_steady(&mut turn.history, &turn.identity.lineage, PrefixMode::Exact);
        }
        None => return None,
    }
    Some(turn.history.prompt(None))
}
