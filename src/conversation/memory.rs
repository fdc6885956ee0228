//! What is needed of recent conversations to place a request, without waiting for the store's writer.

use std::collections::HashSet;
use std::hash::Hash;
use std::num::NonZeroUsize;
use std::sync::Arc;

use lru::LruCache;
use parking_lot::Mutex;
use serde_json::Value;

use super::Tenant;
use crate::digest::Digest;
use crate::store::{Clues, MOST_WRITERS};
use crate::tree::{
    BY_HISTORY, Clue, ConversationId, Footprint, Kind, Lesson, NodeId, Past, Path, Sighting, Trail, Written,
};
use crate::wire::ChatRequest;

const CLUES: usize = 16_384;
const TURNS: usize = 4096;
const REPLIES: usize = 64;
const PATHS: usize = 64;

pub struct Memory {
    clues: Mutex<LruCache<Clue, Option<ConversationId>>>,
    /// Newest first, and whether the store is known to have no others.
    written: Mutex<LruCache<Clue, (Vec<Written>, bool)>>,
    /// Where each conversation waits for its next request; `None` while it has one.
    leaves: Mutex<LruCache<ConversationId, Option<NodeId>>>,
    /// By the node that a turn ended on; under `None`, the conversation's latest.
    footprints: Mutex<LruCache<(ConversationId, Option<NodeId>), Footprint>>,
    /// Each conversation's last long reply, and the node that it answered.
    replies: Mutex<LruCache<ConversationId, (NodeId, Arc<Value>)>>,
    /// The latest that starts with each node.
    paths: Mutex<LruCache<NodeId, Arc<Path>>>,
}

/// What the clues say of a request.
#[derive(Default)]
pub struct Findings {
    pub sighting: Option<Sighting>,
    /// The same request has come before, and got no reply.
    pub is_retry: bool,
    /// Its newest reply stands where another conversation's first request was answered.
    pub follows_opening: bool,
    /// It is a first request, with a message that was a tool call's argument.
    pub is_briefed: bool,
}

/// This memory over the store's.
struct Both<'a> {
    memory: &'a Memory,
    stored: Clues<'a>,
}

impl Default for Memory {
    fn default() -> Self {
        fn cache<K: Hash + Eq, V>(size: usize) -> Mutex<LruCache<K, V>> {
            Mutex::new(LruCache::sparse(NonZeroUsize::new(size).unwrap_or(NonZeroUsize::MIN)))
        }
        Self {
            clues: cache(CLUES),
            written: cache(CLUES),
            leaves: cache(TURNS),
            footprints: cache(TURNS),
            replies: cache(REPLIES),
            paths: cache(PATHS),
        }
    }
}

impl Memory {
    pub fn learn(&self, lessons: &[Lesson]) {
        let mut clues = self.clues.lock();
        lessons.iter().for_each(|(clue, conversation)| _ = clues.put(*clue, *conversation));
    }

    /// `clues` are those of one reply. `is_sole` says that no other conversation has come as far as its request.
    pub fn learn_reply(&self, clues: &[Clue], new: Written, is_sole: bool) {
        let mut written = self.written.lock();
        for (index, clue) in clues.iter().enumerate() {
            let (writers, is_all) = written.get_or_insert_mut(*clue, Default::default);
            writers.retain(|old| old.conversation != new.conversation);
            writers.insert(0, new);
            writers.truncate(MOST_WRITERS);
            *is_all = is_sole && index < BY_HISTORY;
        }
    }

    pub fn set_leaf(&self, conversation: ConversationId, leaf: Option<NodeId>) {
        self.leaves.lock().put(conversation, leaf);
    }

    /// The usual case, which needs no look-up. A client may have put a reply of its own in place of the engine's last.
    fn continued(&self, trail: &Trail<'_>) -> Option<Sighting> {
        let mut written = self.written.lock();
        let known = |(at, clues): (_, [Clue; BY_HISTORY])| {
            Some((at, clues.iter().find_map(|clue| written.get(clue).cloned())?))
        };
        let is_newest = |at| trail.newest() == Some(at);
        let (at, (writers, is_all)) = trail.last_steps().find_map(known)?;
        let [Written { conversation, node }] = writers[..] else { return None };
        drop(written);
        // The newest may be known by a looser clue, if the client has rewritten a message since the one before.
        let is_known = |clue: &Clue| self.written.lock().contains(clue);
        let is_plain = is_newest(at) || !trail.lessons_at(trail.newest()?, conversation).iter().any(is_known);
        (is_all && is_plain).then_some(Sighting { conversation, reply: Some((at, node)), is_sole: true })
    }

    pub fn forget(&self, ids: &HashSet<ConversationId>) {
        ids.iter().for_each(|id| _ = self.replies.lock().pop(id));
        self.clues.lock().iter_mut().for_each(|(_, id)| _ = id.take_if(|id| ids.contains(id)));
        self.written
            .lock()
            .iter_mut()
            .for_each(|(_, (writers, _))| writers.retain(|one| !ids.contains(&one.conversation)));
    }

    /// The footprint of the furthest turn along `path`; or, for a rewritten path, of the conversation's latest.
    pub fn earlier(&self, conversation: ConversationId, path: &Path, rewritten: bool) -> Option<Footprint> {
        let footprints = self.footprints.lock();
        let places = rewritten.then_some(None).into_iter().chain(path.nodes.iter().rev().copied().map(Some));
        places.into_iter().find_map(|node| footprints.peek(&(conversation, node)).copied())
    }

    /// With the position at which it should stand, if it answered a node of this path.
    pub fn last_reply(&self, conversation: ConversationId, path: &Path) -> Option<(usize, Arc<Value>)> {
        let (node, reply) = self.replies.lock().get(&conversation)?.clone();
        Some((path.nodes.iter().rposition(|own| *own == node)? + 1, reply))
    }

    /// The conversations whose last reply answered this node, with that reply.
    pub fn answers_to(&self, node: NodeId) -> Vec<(ConversationId, Arc<Value>)> {
        let replies = self.replies.lock();
        replies.iter().filter(|(_, (at, _))| *at == node).map(|(id, (_, reply))| (*id, reply.clone())).collect()
    }

    pub fn leave(&self, conversation: ConversationId, node: NodeId, footprint: Footprint, reply: Option<&Value>) {
        match reply {
            Some(reply) => _ = self.replies.lock().put(conversation, (node, Arc::new(reply.clone()))),
            None => _ = self.replies.lock().pop(&conversation),
        }
        let mut footprints = self.footprints.lock();
        footprints.put((conversation, Some(node)), footprint);
        footprints.put((conversation, None), footprint);
    }
}

impl Past for Both<'_> {
    fn written(&mut self, clue: Clue) -> Vec<Written> {
        let recent = self.memory.written.lock().get(&clue).map(|(writers, _)| writers.clone());
        let mut seen = HashSet::new();
        recent
            .into_iter()
            .flatten()
            .chain(self.stored.written(clue))
            .filter(|one| seen.insert(one.conversation))
            .collect()
    }

    fn follow(&mut self, clue: Clue) -> Option<ConversationId> {
        let remembered = self.memory.clues.lock().get(&clue).copied();
        remembered.unwrap_or_else(|| self.stored.follow(clue))
    }

    /// Which client gets which makes no difference, unless the person has given one of them an order.
    fn claim(&mut self, twins: &[Written]) -> Option<Written> {
        let leaf = |id| self.memory.leaves.lock().get(&id).copied();
        let is_waiting = |twin: &&Written| {
            leaf(twin.conversation).unwrap_or_else(|| self.stored.leaf(twin.conversation)) == Some(twin.node)
        };
        let waiting: Vec<_> = twins.iter().filter(is_waiting).collect();
        let is_doubtful = waiting.len() > 1 && waiting.iter().any(|twin| self.stored.has_orders(twin.conversation));
        let twin = **waiting.first().filter(|_| !is_doubtful)?;
        self.memory.set_leaf(twin.conversation, None);
        Some(twin)
    }
}

impl Tenant {
    /// By the request's own text.
    pub fn path_of(&self, request: &ChatRequest) -> Arc<Path> {
        let paths = &self.memory.paths;
        let path = Arc::new(Path::like(&self.account.name, request, |first| paths.lock().peek(&first).cloned()));
        paths.lock().put(path.nodes[0], path.clone());
        path
    }

    /// `path` is [`Self::path_of`] the request, and `outline` that of its head.
    pub async fn recognise(&self, request: &Arc<ChatRequest>, path: &Arc<Path>, outline: Digest) -> Findings {
        let trail = Trail { path, request, outline };
        if let Some(sighting) = self.memory.continued(&trail) {
            let is_retry = self.memory.clues.lock().peek(&trail.unanswered()).is_some_and(Option::is_some);
            return Findings { sighting: Some(sighting), is_retry, ..Findings::default() };
        }
        let (memory, request, path) = (self.memory.clone(), request.clone(), path.clone());
        let findings = self.store.with_clues(move |stored| {
            let (mut both, trail) =
                (Both { memory: &memory, stored }, Trail { path: &path, request: &request, outline });
            Findings {
                sighting: trail.recognise(&mut both),
                is_retry: both.follow(trail.unanswered()).is_some(),
                follows_opening: trail.newest().and_then(|at| both.follow(trail.opening(at)?)).is_some(),
                is_briefed: Kind::briefs_in(&path, &request).into_iter().any(|clue| both.follow(clue).is_some()),
            }
        });
        findings.await.unwrap_or_default()
    }

    /// The conversations that these clues point to, each once.
    pub(super) async fn follow(&self, clues: Vec<Clue>) -> Vec<ConversationId> {
        let memory = self.memory.clone();
        let found = self.store.with_clues(move |stored| {
            let (mut both, mut seen) = (Both { memory: &memory, stored }, HashSet::new());
            clues.into_iter().filter_map(|clue| both.follow(clue)).filter(|id| seen.insert(*id)).collect()
        });
        found.await.unwrap_or_default()
    }
}
