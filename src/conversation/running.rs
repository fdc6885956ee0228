//! Keeps conversations from changing while they are being forgotten.

use std::collections::HashSet;
use std::time::Duration;

use tokio::sync::OwnedMutexGuard;

use crate::conversation::Folding;
use crate::tree::ConversationId;

/// For a summary that has been called off to end.
const PATIENCE: Duration = Duration::from_secs(2);

impl Folding {
    /// Those on which a request is running.
    pub fn busy(&self) -> HashSet<ConversationId> {
        self.running.lock().iter().filter(|(_, requests)| requests.strong_count() > 0).map(|(id, _)| *id).collect()
    }

    /// Fails with one that is in use.
    pub async fn pause(&self, ids: &HashSet<ConversationId>) -> Result<Vec<OwnedMutexGuard<()>>, ConversationId> {
        if let Some(busy) = self.busy().intersection(ids).next() {
            return Err(*busy);
        }
        self.preparing.lock().take_if(|(id, _)| ids.contains(id)).inspect(|(_, stop)| stop.cancel());
        let (turns, mut held) = (self.turns.lock().clone(), Vec::new());
        for (id, turn) in turns.into_iter().filter(|(id, _)| ids.contains(id)) {
            let Some(turn) = turn.upgrade() else { continue };
            held.push(tokio::time::timeout(PATIENCE, turn.lock_owned()).await.or(Err(id))?);
        }
        Ok(held)
    }

    pub fn forget(&self, ids: &HashSet<ConversationId>) {
        let mut logs = self.logs.lock();
        ids.iter().for_each(|id| drop(logs.pop(id)));
    }
}
