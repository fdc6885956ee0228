//! Brings the branch's folds and pins over to the request's path, and folds what the agent has compacted itself.

use super::TurnRecorder;
use super::rejoin::Rejoined;
use crate::conversation::{agent, carry};

pub async fn state(turn: &mut TurnRecorder, rejoined: &Rejoined) {
    let changes = carry::over(&turn.history, &turn.identity.lineage).await;
    turn.changes.extend(changes);
    if let Some(graft) = rejoined.graft.clone() {
        agent::lay(&turn.history, graft).await;
    }
}
