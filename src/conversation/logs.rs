//! The logs of recent conversations, so that a request need not read its own from the store.

use std::collections::HashSet;
use std::sync::Arc;

use lru::LruCache;
use parking_lot::Mutex;

use crate::store::{Store, Unsaved};
use crate::tree::ConversationId;
use crate::view::Entry;

const MOST_LOGS: usize = 256;

pub struct Logs {
    store: Arc<Store>,
    recent: Mutex<LruCache<ConversationId, Arc<Log>>>,
}

/// All who work on a conversation share one.
pub struct Log {
    entries: Mutex<Arc<Vec<Entry>>>,
    pub unsaved: Arc<Unsaved>,
}

impl Logs {
    pub fn new(store: Arc<Store>) -> Self {
        Self { store, recent: Mutex::new(LruCache::unbounded()) }
    }

    /// One that cannot be read counts as empty: the request then goes as it came.
    pub async fn of(&self, id: ConversationId) -> Arc<Log> {
        if let Some(log) = self.recent.lock().get(&id) {
            return log.clone();
        }
        match self.store.log(id).await {
            Ok(entries) => self.add(id, entries),
            Err(error) => {
                tracing::warn!("cannot read the folds of {}: {error}", id.0.short());
                Log::new(id, Vec::new())
            }
        }
    }

    /// Takes up a log with these entries, unless it is here already.
    pub fn add(&self, id: ConversationId, entries: Vec<Entry>) -> Arc<Log> {
        let mut recent = self.recent.lock();
        let log = recent.get_or_insert(id, || Log::new(id, entries)).clone();
        let is_idle = |log: &Arc<Log>| Arc::strong_count(log) == 1 && log.unsaved.is_empty();
        let oldest = recent.iter().rev().take(recent.len().saturating_sub(MOST_LOGS));
        let idle: Vec<_> = oldest.filter(|(_, log)| is_idle(log)).map(|(id, _)| *id).collect();
        idle.iter().for_each(|id| drop(recent.pop(id)));
        log
    }

    pub fn forget(&self, ids: &HashSet<ConversationId>) {
        let mut recent = self.recent.lock();
        ids.iter().for_each(|id| drop(recent.pop(id)));
    }
}

impl Log {
    fn new(id: ConversationId, entries: Vec<Entry>) -> Arc<Self> {
        Arc::new(Self { entries: Mutex::new(Arc::new(entries)), unsaved: Arc::new(Unsaved::new(id)) })
    }

    pub fn entries(&self) -> Arc<Vec<Entry>> {
        self.entries.lock().clone()
    }

    /// For entries that have been stored.
    pub fn extend(&self, entries: Vec<Entry>) {
        Arc::make_mut(&mut self.entries.lock()).extend(entries);
    }

    /// It counts at once, even on a full disk.
    pub fn keep(&self, entry: Entry) {
        self.unsaved.add(entry.clone());
        self.extend(vec![entry]);
    }
}
