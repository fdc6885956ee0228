//! What is needed of recent conversations to place a request, without waiting for the store's writer.

use std::collections::HashSet;
use std::num::NonZeroUsize;
use std::sync::Arc;

use lru::LruCache;
use parking_lot::Mutex;

use crate::conversation::Tenant;
use crate::store::Store;
use crate::tree::{Clue, ConversationId, Footprint, Lesson, NodeId, Path};
use crate::wire::ChatRequest;

const CLUES: NonZeroUsize = NonZeroUsize::new(16_384).expect("not zero");
const FOOTPRINTS: NonZeroUsize = NonZeroUsize::new(4096).expect("not zero");
const PATHS: NonZeroUsize = NonZeroUsize::new(64).expect("not zero");

pub struct Memory {
    store: Arc<Store>,
    clues: Mutex<LruCache<Clue, Option<ConversationId>>>,
    /// By the node that a turn ended on; under `None`, the conversation's latest.
    footprints: Mutex<LruCache<(ConversationId, Option<NodeId>), Footprint>>,
    /// The latest that starts with each node.
    paths: Mutex<LruCache<NodeId, Arc<Path>>>,
}

impl Memory {
    pub fn new(store: Arc<Store>) -> Self {
        Self {
            store,
            clues: Mutex::new(LruCache::new(CLUES)),
            footprints: Mutex::new(LruCache::new(FOOTPRINTS)),
            paths: Mutex::new(LruCache::new(PATHS)),
        }
    }

    /// A store that cannot be read only makes the conversation look new.
    pub fn follow(&self, clue: Clue) -> Option<ConversationId> {
        let remembered = self.clues.lock().get(&clue).copied();
        remembered.unwrap_or_else(|| self.store.follow(clue).ok()?)
    }

    pub fn learn(&self, lessons: &[Lesson]) {
        let mut clues = self.clues.lock();
        lessons.iter().for_each(|(clue, conversation)| _ = clues.put(*clue, *conversation));
    }

    pub fn forget(&self, ids: &HashSet<ConversationId>) {
        self.clues.lock().iter_mut().for_each(|(_, id)| _ = id.take_if(|id| ids.contains(id)));
    }

    /// The footprint of the furthest turn along `path`; or, for a rewritten path, of the conversation's latest.
    pub fn earlier(&self, conversation: ConversationId, path: &Path, rewritten: bool) -> Option<Footprint> {
        let footprints = self.footprints.lock();
        let places = rewritten.then_some(None).into_iter().chain(path.nodes.iter().rev().copied().map(Some));
        places.into_iter().find_map(|node| footprints.peek(&(conversation, node)).copied())
    }

    pub fn leave(&self, conversation: ConversationId, node: NodeId, footprint: Footprint) {
        let mut footprints = self.footprints.lock();
        footprints.put((conversation, Some(node)), footprint);
        footprints.put((conversation, None), footprint);
    }
}

impl Tenant {
    pub fn path_of(&self, request: &ChatRequest) -> Arc<Path> {
        let paths = &self.memory.paths;
        let path = Arc::new(Path::like(&self.account.name, request, |first| paths.lock().peek(&first).cloned()));
        paths.lock().put(path.nodes[0], path.clone());
        path
    }
}
