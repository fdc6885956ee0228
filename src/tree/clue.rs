//! Recognises a conversation by its replies. Opening messages prove nothing: many conversations start alike.

use super::{ConversationId, NodeId, Path};
use crate::digest::Digest;
use crate::wire::{ChatRequest, Message, Role};

/// A reply lighter than this is a stock phrase, and adds no evidence however often it comes.
const STOCK: usize = 24;
/// The evidence needed to accept the same history under another head.
const UNDER_ANY_HEAD: usize = 40;
/// The evidence needed to accept the same replies among rewritten messages.
const ON_ANY_PATH: usize = 120;

/// A fact about a history that points to one conversation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Clue(pub Digest);

/// What a clue points to from now on; `None` withdraws it.
pub type Lesson = (Clue, Option<ConversationId>);

/// The replies along a request's path.
pub struct Trail<'a> {
    path: &'a Path,
    /// Of the head without its volatile lines.
    outline: Digest,
    replies: Vec<Step>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sighting {
    pub conversation: ConversationId,
    /// The replies are known, but a message among them has changed.
    pub rewritten: bool,
    reply: usize,
}

#[derive(Clone, Copy)]
struct Step {
    node: NodeId,
    parent: NodeId,
    /// Of the replies up to here, and of nothing else.
    chain: Digest,
    evidence: usize,
}

impl<'a> Trail<'a> {
    pub fn new(path: &'a Path, request: &ChatRequest, outline: Digest) -> Self {
        let mut trail = Self { path, outline, replies: Vec::with_capacity(path.nodes.len() / 2) };
        let mut parent = path.root;
        for ((message, &node), link) in request.history().iter().zip(&path.nodes).zip(&path.links) {
            if message.role == Role::Assistant {
                trail.replies.push(trail.step(parent, node, link.replies, message));
            }
            parent = node;
        }
        trail
    }

    /// The conversation of the newest reply that is known. A request with no reply can only be a repeat of one that
    /// has not gone further yet: a retry or a regeneration.
    pub fn recognise(&self, mut look_up: impl FnMut(Clue) -> Option<ConversationId>) -> Option<Sighting> {
        if self.replies.is_empty() {
            let conversation = look_up(self.opening(self.path.tip()))?;
            return Some(Sighting { conversation, rewritten: false, reply: 0 });
        }
        self.replies.iter().enumerate().rev().find_map(|(reply, step)| {
            self.clues(*step)
                .find_map(|(clue, rewritten)| Some(Sighting { conversation: look_up(clue)?, rewritten, reply }))
        })
    }

    /// What the request itself teaches.
    pub fn lessons(&self, conversation: ConversationId, sighting: Option<Sighting>) -> Vec<Lesson> {
        let from = sighting.map_or(0, |sighting| sighting.reply);
        let clues = self.replies[from..].iter().flat_map(|step| self.clues(*step));
        let opening = match self.replies.first() {
            None => Some((self.opening(self.path.tip()), Some(conversation))),
            Some(first) => (from == 0).then(|| (self.opening(first.parent), None)),
        };
        clues.map(|(clue, _)| (clue, Some(conversation))).chain(opening).collect()
    }

    /// What the engine's reply to the request teaches.
    pub fn lessons_of(&self, reply: &Message, conversation: ConversationId) -> Vec<Lesson> {
        let chain = self.replies.last().map_or(self.path.root.0, |last| last.chain).then(reply.meaning);
        let step = self.step(self.path.tip(), self.path.tip().child(reply), chain, reply);
        self.clues(step).map(|(clue, _)| (clue, Some(conversation))).collect()
    }

    fn step(&self, parent: NodeId, node: NodeId, chain: Digest, reply: &Message) -> Step {
        let evidence = self.replies.last().map_or(0, |last| last.evidence);
        let weight = if reply.weight < STOCK { 0 } else { reply.weight };
        Step { node, parent, chain, evidence: evidence + weight }
    }

    /// Strictest first, each with whether it tolerates rewritten messages.
    fn clues(&self, step: Step) -> impl Iterator<Item = (Clue, bool)> {
        let clues = [
            (0, step.node.0.then(self.outline), false),
            (UNDER_ANY_HEAD, step.node.0, false),
            (ON_ANY_PATH, step.chain.then(self.path.root.0), true),
        ];
        let earned = clues.into_iter().filter(move |(needed, ..)| step.evidence >= *needed);
        earned.map(|(_, digest, rewritten)| (Clue(digest), rewritten))
    }

    fn opening(&self, node: NodeId) -> Clue {
        Clue(self.path.head.then(node.0))
    }
}
