//! Keeps what the model has read in place of the client's small changes to it, and caps what is new.

use super::TurnRecorder;
use crate::conversation::{caps, previous};

pub async fn prefix(turn: &mut TurnRecorder) {
    turn.earlier = previous::make_steady(&mut turn.history, &turn.identity.lineage).await;
    let troubles = caps::apply(&turn.history, turn.earlier.as_deref()).await;
    turn.changes.extend(troubles);
}
