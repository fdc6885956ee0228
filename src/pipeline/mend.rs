//! Sends a prompt again in a plainer form, if the engine has refused something in its history.

use super::TurnRecorder;
use super::send::{self, Sending};
use crate::conversation::mend::Mending;
use crate::engine::Unsent;

/// Gives the first refusal if nothing helps.
pub async fn if_refused(turn: &mut TurnRecorder, sent: Sending) -> Result<Sending, Unsent> {
    let Some(refusal) = sent.objection() else { return Ok(sent) };
    let mut mending = Mending::new(&turn.history, refusal);
    while let Some(prompt) = mending.attempt(&turn.history) {
        let again = send::upstream(turn, prompt).await?;
        let Some(refusal) = again.objection() else {
            mending.keep(&turn.history);
            return Ok(again);
        };
        mending.note_refusal(&turn.history, refusal);
    }
    Ok(sent)
}
