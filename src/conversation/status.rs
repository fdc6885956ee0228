//! Where a conversation stands, for `::status` and the admin API.

use std::fmt;
use std::sync::Arc;

use serde::Serialize;

use crate::conversation::History;
use crate::conversation::orders::sizes;
use crate::tree::{ConversationId, NodeId};
use crate::view::{Fold, Standing};

#[derive(Serialize, utoipa::ToSchema)]
#[schema(as = ConversationStatus)]
pub struct Status {
    conversation: ConversationId,
    node: NodeId,
    /// Of the prompt that the model sees.
    tokens: usize,
    context: Option<usize>,
    /// `None` if compaction will not fire by itself.
    compacts_at: Option<usize>,
    /// In force, oldest first.
    folds: Vec<Arc<Fold>>,
    undone: Vec<Arc<Fold>>,
    pins: Vec<String>,
    open_tangents: usize,
    last_failure: Option<String>,
}

pub async fn status(history: &History, standing: &Standing) -> Status {
    let tokens = history.count(standing).await;
    let will_fire = history.settings.compaction.is_auto()
        && (history.context().is_some() || history.settings.compaction.at.is_some());
    Status {
        conversation: history.conversation,
        node: history.path.tip(),
        tokens,
        context: history.context(),
        compacts_at: will_fire.then(|| history.budget().trigger(standing)),
        folds: standing.folds.clone(),
        undone: standing.undone.clone(),
        pins: standing.pins.iter().map(|(_, pin)| pin.clone()).collect(),
        open_tangents: standing.open_tangents().len(),
        last_failure: standing.failure.clone().map(|(reason, _)| reason),
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Conversation {}: {} tokens", self.conversation.0.short(), self.tokens)?;
        self.context.map_or(Ok(()), |context| write!(f, " of {context}"))?;
        match self.compacts_at {
            Some(tokens) => write!(f, ", compacted at {tokens}.")?,
            None => write!(f, ", with no automatic compaction due.")?,
        }
        self.folds.iter().try_for_each(|fold| write!(f, "\nFolded: {} of {}", fold.kind.name(), sizes(fold)))?;
        self.undone.iter().try_for_each(|fold| write!(f, "\nUndone: {} of {}", fold.kind.name(), sizes(fold)))?;
        self.pins.iter().zip(1..).try_for_each(|(pin, number)| write!(f, "\nPin {number}: {pin}"))?;
        if self.open_tangents > 0 {
            write!(f, "\nOpen tangents: {}", self.open_tangents)?;
        }
        self.last_failure.iter().try_for_each(|reason| write!(f, "\nThe last automatic compaction failed: {reason}."))
    }
}
