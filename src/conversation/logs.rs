//! The logs of recent conversations, so that a request need not read its own from the store.

use std::collections::HashSet;
use std::num::NonZeroUsize;
use std::sync::Arc;

use lru::LruCache;
use parking_lot::Mutex;

use crate::store::Store;
use crate::tree::ConversationId;
use crate::view::Entry;

const LOGS: NonZeroUsize = NonZeroUsize::new(256).expect("not zero");

pub struct Logs {
    store: Arc<Store>,
    recent: Mutex<LruCache<ConversationId, Arc<Vec<Entry>>>>,
}

impl Logs {
    pub fn new(store: Arc<Store>) -> Self {
        Self { store, recent: Mutex::new(LruCache::new(LOGS)) }
    }

    /// One that cannot be read counts as empty: the request then goes as it came.
    pub fn of(&self, id: ConversationId) -> Arc<Vec<Entry>> {
        let log = self.recent.lock().try_get_or_insert(id, || self.store.log(id).map(Arc::new)).cloned();
        log.inspect_err(|error| tracing::warn!("cannot read the folds of {}: {error}", id.0.short()))
            .unwrap_or_default()
    }

    pub fn forget(&self, ids: &HashSet<ConversationId>) {
        let mut recent = self.recent.lock();
        ids.iter().for_each(|id| drop(recent.pop(id)));
    }
}
