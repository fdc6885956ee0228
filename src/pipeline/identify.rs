//! Finds the conversation and the branch that a request continues, or starts a new one.

use std::sync::Arc;

use serde_json::Value;

use crate::conversation::lineage::Lineage;
use crate::conversation::memory::Findings;
use crate::conversation::{History, Tenant, put_back};
use crate::digest::Digest;
use crate::engine::{Call, Work};
use crate::store;
use crate::tree::{Address, BY_HISTORY, Clue, ConversationId, Kind, Lesson, NodeId, Path, Sighting, Trail, Written};
use crate::wire::{ChatRequest, Message};

/// Who a request is from.
#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    Client,
    /// A client that says it is one.
    SubAgent,
    /// An agent's request for a summary.
    Compaction,
    Branch(Address),
    Import,
}

pub struct Identity {
    pub origin: Origin,
    pub kind: Kind,
    /// `None` for a new conversation.
    pub sighting: Option<Sighting>,
    pub lineage: Lineage,
    /// What has been put back into the request, in words.
    pub changes: Vec<String>,
    /// The path of the request's own text, and the outline of its head, from which its clues are made.
    own: (Arc<Path>, Digest),
    /// What the request has taught, which is not stored yet.
    lessons: Lessons,
}

#[derive(Default)]
pub struct Lessons {
    pub clues: Vec<Lesson>,
    pub written: Vec<(Clue, NodeId)>,
}

/// A request that `is_grafted` has had its history put back already.
pub async fn conversation(
    tenant: Arc<Tenant>,
    request: Arc<ChatRequest>,
    call: Call,
    origin: Origin,
    is_grafted: bool,
) -> (History, Identity) {
    let mut own = tenant.path_of(&request);
    let outline = tenant.previous.outline(&own, &request);
    let trail = Trail { path: &own, request: &request, outline };
    let (Findings { sighting, is_retry, follows_opening, is_briefed }, given) = match origin {
        Origin::Branch(from) => branch(&tenant, from, &trail).await,
        _ => (tenant.recognise(&request, &own, outline).await, own.clone()),
    };
    let conversation = sighting.map_or_else(|| ConversationId(Digest::random()), |sighting| sighting.conversation);
    let mut known = sighting.and_then(|sighting| sighting.reply);
    let (mut lineage, mut path) = match known {
        Some(reply) => Lineage::of(&tenant, conversation, (&request, &own), reply).await,
        None => (Lineage::default(), own.clone()),
    };
    if let Origin::Branch(_) = origin {
        (lineage.rewritten, path) = (None, given);
    }
    let (log, mut home) = match sighting {
        Some(_) => (tenant.logs.of(conversation).await, call.home.clone()),
        None => (tenant.logs.add(conversation, Vec::new()), None),
    };
    if home.is_none() && sighting.is_some() && tenant.fleet.backends.len() > 1 {
        home = tenant.store.home(conversation).await;
    }
    let call = Call { work: Work::Chat(request.clone()), home, conversation: Some(conversation.0), ..call };
    let mut history = History::new(tenant, (conversation, log), request, path, call);
    let mut changes = Vec::new();
    if matches!(origin, Origin::Client | Origin::SubAgent)
        && !is_grafted
        && let Some(whole) = Box::pin(put_back::missing(&history, &lineage)).await
    {
        known = known.map(|(_, node)| (whole.reply, node));
        (history, lineage, own, changes) = (whole.history, whole.lineage, whole.own, whole.changes);
    }

    let History { tenant, request, path, .. } = &history;
    let trail = Trail { path: &own, request, outline };
    // A reply that the client has brought is evidence only where it stands for one that the engine wrote.
    lineage.stand_in = trail.newest().filter(|at| match (origin, known) {
        (Origin::Import, _) => at + 1 == path.nodes.len(),
        (_, Some((known, _))) => known != *at && lineage.was_asked_at(*at),
        (_, None) => follows_opening,
    });
    let kind = match origin {
        Origin::SubAgent => Kind::SubAgent,
        Origin::Compaction => Kind::Compaction,
        Origin::Client => Kind::of(request, is_briefed),
        Origin::Branch(_) | Origin::Import => Kind::Chat,
    };
    let mut lessons =
        Lessons { clues: Vec::from_iter(is_retry.then(|| (trail.unanswered(), None))), ..Lessons::default() };
    // Only one session goes on from there.
    let midway = lineage.stand_in.filter(|_| follows_opening).and_then(|at| trail.midway(at));
    lessons.clues.extend(midway.map(|clue| (clue, None)));
    tenant.memory.learn(&lessons.clues);
    tenant.memory.set_leaf(conversation, None);
    if let Some(at) = lineage.stand_in {
        let mut clues = trail.lessons_at(at, conversation);
        clues.truncate(if known.is_some() || origin == Origin::Import { usize::MAX } else { BY_HISTORY });
        lessons.add_reply(tenant, clues, Written { conversation, node: path.nodes[at] }, sighting);
    }

    let identity = Identity { origin, kind, sighting, lineage, changes, own: (own, outline), lessons };
    (history, identity)
}

/// A branch on request has its place already. Gives its path too.
async fn branch(tenant: &Tenant, from: Address, trail: &Trail<'_>) -> (Findings, Arc<Path>) {
    let nodes = tenant.store.read(move |db| store::nodes_to(db, from.node)).await.unwrap_or_default();
    let given = tenant.path_of(trail.request).keeping(&nodes);
    let reply = trail.newest().map(|at| (at, given.nodes[at]));
    let sighting = Some(Sighting { conversation: from.conversation, reply, is_sole: false });
    (Findings { sighting, ..Findings::default() }, given)
}

impl Lessons {
    fn add_reply(&mut self, tenant: &Tenant, clues: Vec<Clue>, written: Written, sighting: Option<Sighting>) {
        tenant.memory.learn_reply(&clues, written, sighting.is_some_and(|sighting| sighting.is_sole));
        self.written.extend(clues.into_iter().map(|clue| (clue, written.node)));
    }
}

impl Identity {
    /// A person's own conversation, and no side request or branch.
    pub fn is_persons(&self) -> bool {
        self.origin == Origin::Client && self.kind == Kind::Chat
    }

    /// Remembers how the turn has ended, by which the next request will be known. Gives what is to be stored of that.
    pub fn learn(&mut self, history: &History, replies: &[(&Value, &Message)]) -> Lessons {
        let (History { tenant, conversation, request, steady, path, .. }, (own, outline)) = (history, &self.own);
        let (trail, mut lessons) = (Trail { path: own, request, outline: *outline }, std::mem::take(&mut self.lessons));
        let nodes: Vec<_> = replies.iter().map(|(_, reply)| path.tip().child(reply)).collect();
        let mut clues = Vec::new();
        match replies.first() {
            None => clues.push(trail.unanswered()),
            // A summary comes back in the agent's next history, which does not continue the request for it.
            Some(_) if self.kind == Kind::Compaction => {}
            Some(first) => {
                for ((value, reply), node) in replies.iter().zip(&nodes) {
                    let written = Written { conversation: *conversation, node: *node };
                    lessons.add_reply(tenant, trail.lessons_of(reply, *conversation), written, self.sighting);
                    clues.extend(Kind::briefs(path, value));
                }
                let is_opening = self.sighting.is_none_or(|sighting| sighting.reply.is_none());
                let opening = [trail.opening(path.nodes.len()), trail.midway(path.nodes.len())];
                clues.extend(opening.into_iter().flatten().filter(|_| is_opening));
                tenant.previous.answered(steady, *first, &nodes);
            }
        }
        let clues: Vec<_> = clues.into_iter().map(|clue| (clue, Some(*conversation))).collect();
        tenant.memory.learn(&clues);
        tenant.memory.set_leaf(*conversation, Some(nodes.first().copied().unwrap_or(path.tip())));
        lessons.clues.extend(clues);
        lessons
    }
}
