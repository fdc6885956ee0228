//! Finds the conversation that a request continues, or starts one.

use std::sync::Arc;

use crate::conversation::{History, Tenant};
use crate::digest::Digest;
use crate::engine::{Call, Work};
use crate::tree::{ConversationId, Kind, Lesson, Sighting, Trail};
use crate::wire::ChatRequest;

/// Who a request is from.
#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    Client,
    /// A client that says it is one.
    SubAgent,
    /// An agent's request for a summary.
    Compaction,
    Branch(ConversationId),
    Import,
}

pub struct Identity {
    pub origin: Origin,
    pub kind: Kind,
    /// `None` for a new conversation.
    pub sighting: Option<Sighting>,
    /// Of its head without the volatile lines.
    pub outline: Digest,
    /// What the request has taught, which is not stored yet.
    pub lessons: Vec<Lesson>,
}

pub fn conversation(tenant: Arc<Tenant>, request: Arc<ChatRequest>, call: Call, origin: Origin) -> (History, Identity) {
    let path = tenant.path_of(&request);
    let outline = tenant.previous.outline(&path, &request);
    let trail = Trail::new(&path, &request, outline);
    let sighting = trail.recognise(|clue| tenant.memory.follow(clue));
    let conversation = match (origin, sighting) {
        (Origin::Branch(conversation), _) | (_, Some(Sighting { conversation, .. })) => conversation,
        (_, None) => ConversationId(Digest::random()),
    };
    let lessons = trail.lessons(conversation, sighting);
    tenant.memory.learn(&lessons);
    let kind = match origin {
        Origin::SubAgent => Kind::SubAgent,
        Origin::Compaction => Kind::Compaction,
        Origin::Client => Kind::of(&path, &request, |clue| tenant.memory.follow(clue).is_some()),
        Origin::Branch(_) | Origin::Import => Kind::Chat,
    };
    let home =
        call.home.clone().or_else(|| (tenant.fleet.backends.len() > 1).then(|| tenant.store.home(conversation))?);
    let call = Call { work: Work::Chat(request.clone()), home, conversation: Some(conversation.0), ..call };
    (History::new(tenant, conversation, request, path, call), Identity { origin, kind, sighting, outline, lessons })
}

impl Identity {
    /// Its replies are known, but a message among them has changed.
    pub fn is_rewritten(&self) -> bool {
        self.sighting.is_some_and(|sighting| sighting.rewritten)
    }

    /// A person's own conversation, and no side request or branch.
    pub fn is_persons(&self) -> bool {
        self.origin == Origin::Client && self.kind == Kind::Chat
    }
}
