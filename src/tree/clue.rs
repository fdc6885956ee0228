//! Recognises a conversation by the replies that were written in it. Nothing else is evidence: many conversations open
//! alike, and a client may bring replies that no engine wrote.

use super::{ConversationId, NodeId, Path};
use crate::digest::Digest;
use crate::wire::{ChatRequest, Message, Role};

/// A reply lighter than this is a stock phrase, and adds no evidence however often it comes.
const STOCK: usize = 24;
/// The evidence needed to accept the same history under another head.
const UNDER_ANY_HEAD: usize = 40;
/// The evidence needed to accept the same replies among rewritten messages.
const ON_ANY_PATH: usize = 120;
/// How many replies in a row may add up to that.
const MOST_IN_A_RUN: usize = 32;
/// How many of a reply's clues, from the first, need its whole history and a head that is alike.
pub const BY_HISTORY: usize = 2;
/// Only the newest replies of a request are looked up.
const MOST_LOOKED_UP: usize = 1000;

/// A fact about a history, as a hash. How it is made is part of the stored format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Clue(pub Digest);

/// What a clue points to from now on; `None` withdraws it.
pub type Lesson = (Clue, Option<ConversationId>);

/// Where a reply was written.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Written {
    pub conversation: ConversationId,
    pub node: NodeId,
}

/// The conversation that a request continues.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sighting {
    pub conversation: ConversationId,
    /// The position of its newest known reply, and the node that this was given. `None` for a retry that has none.
    pub reply: Option<(usize, NodeId)>,
    /// No other conversation has come this way, under this head or one like it.
    pub is_sole: bool,
}

/// What is known of earlier turns.
pub trait Past {
    /// One for each conversation that has this clue, newest first.
    fn written(&mut self, clue: Clue) -> Vec<Written>;
    /// The conversation that has had the request with this clue.
    fn follow(&mut self, clue: Clue) -> Option<ConversationId>;
    /// Of conversations that are alike to the byte, takes one that has not gone on from there.
    fn claim(&mut self, twins: &[Written]) -> Option<Written>;
}

/// What a request's replies are told apart under.
#[derive(Clone, Copy)]
pub struct Setting {
    pub root: NodeId,
    pub head: Digest,
    /// Of the head without its volatile lines.
    pub outline: Digest,
}

/// The replies along a request's path, whose nodes must be those of its own text.
pub struct Trail<'a> {
    pub path: &'a Path,
    pub request: &'a ChatRequest,
    pub outline: Digest,
}

impl Setting {
    /// The clues of the reply at `node`, strictest first. `replies` are the meaning and the weight of that one and of
    /// those before it, newest first.
    fn clues(self, node: NodeId, replies: impl Iterator<Item = (Digest, usize)>) -> [Option<Clue>; 4] {
        let (mut run, mut evidence) = (self.root.0, 0);
        for (meaning, weight) in replies.take(MOST_IN_A_RUN) {
            (run, evidence) = (run.then(meaning), evidence + if weight < STOCK { 0 } else { weight });
            if evidence >= ON_ANY_PATH {
                break;
            }
        }
        let earned = |needed, digest| (evidence >= needed).then_some(Clue(digest));
        let [exact, alike] = self.node_clues(node).map(Some);
        [exact, alike, earned(UNDER_ANY_HEAD, node.0), earned(ON_ANY_PATH, run)]
    }

    fn node_clues(self, node: NodeId) -> [Clue; BY_HISTORY] {
        [Clue(node.0.then(self.head)), Clue(self.outline.then(node.0))]
    }

    /// All the clues by which a reply in this conversation will be known, strictest first. `earlier` are newest first.
    pub fn lessons(
        self,
        id: ConversationId,
        (node, reply): (NodeId, (Digest, usize)),
        earlier: impl Iterator<Item = (Digest, usize)>,
    ) -> Vec<Clue> {
        self.clues(node, [reply].into_iter().chain(earlier)).into_iter().chain([within(id, reply)]).flatten().collect()
    }
}

/// Once the conversation is known, a reply alone tells its branch.
fn within(id: ConversationId, (meaning, weight): (Digest, usize)) -> Option<Clue> {
    (weight >= STOCK).then(|| Clue(id.0.then(meaning)))
}

impl Trail<'_> {
    /// The position of the newest reply.
    pub fn newest(&self) -> Option<usize> {
        self.replies().next()
    }

    /// The newest two replies, each with the clues that need its whole history. These settle the usual case.
    pub fn last_steps(&self) -> impl Iterator<Item = (usize, [Clue; BY_HISTORY])> {
        self.replies().take(2).map(|at| (at, self.setting().node_clues(self.path.nodes[at])))
    }

    /// By the newest reply that was written in one conversation alone. In doubt, none.
    pub fn recognise(&self, past: &mut impl Past) -> Option<Sighting> {
        let (replies, retried) = (self.replies().take(MOST_LOOKED_UP), past.follow(self.unanswered()));
        let Some((at, found, is_sole)) = replies.into_iter().find_map(|at| self.writer(at, retried, past)) else {
            let retry = retried.map(|conversation| Sighting { conversation, reply: None, is_sole: false });
            return retry.or_else(|| {
                let mut replies = self.replies();
                let conversation = past.follow(self.midway(replies.next()?)?)?;
                Some(Sighting {
                    conversation,
                    reply: replies.next().map(|at| (at, self.path.nodes[at])),
                    is_sole: false,
                })
            });
        };
        let later = self.replies().take(MOST_LOOKED_UP).take_while(|later| *later > at).find_map(|later| {
            Some((later, past.written(within(found.conversation, self.reply(later))?).first()?.node))
        });
        Some(Sighting { conversation: found.conversation, reply: later.or(Some((at, found.node))), is_sole })
    }

    fn writer(
        &self,
        at: usize,
        retried: Option<ConversationId>,
        past: &mut impl Past,
    ) -> Option<(usize, Written, bool)> {
        let clues = self.setting().clues(self.path.nodes[at], self.replies_to(at + 1));
        let found = clues.map(|clue| clue.map(|clue| past.written(clue)).unwrap_or_default());
        let strictest = found.iter().position(|writers| !writers.is_empty())?;
        match &found[strictest][..] {
            [only] => Some((at, *only, found[..BY_HISTORY].iter().all(|writers| writers.len() <= 1))),
            several => {
                let own = several.iter().copied().find(|one| Some(one.conversation) == retried);
                own.or_else(|| (strictest == 0).then(|| past.claim(several))?).map(|one| (at, one, false))
            }
        }
    }

    /// The clue of this very request, for as long as it has had no reply.
    pub fn unanswered(&self) -> Clue {
        Clue(Digest::of_parts([b"unanswered".as_slice(), self.path.head.as_ref(), self.path.tip().0.as_ref()]))
    }

    /// The clue that the first `count` messages were a conversation's first request.
    pub fn opening(&self, count: usize) -> Option<Clue> {
        let node = self.path.nodes.get(count.checked_sub(1)?)?;
        Some(Clue(Digest::of_parts([b"opening".as_slice(), self.outline.as_ref(), node.0.as_ref()])))
    }

    /// The same under this very head, for a first request that ends with a tool's result. That is no opening but work in
    /// progress, so a request that goes on from all of it is of the same session, whatever it has for the reply.
    pub fn midway(&self, count: usize) -> Option<Clue> {
        let last = count.checked_sub(1).filter(|last| self.request.history()[*last].role == Role::Tool)?;
        Some(Clue(Digest::of_parts([b"midway".as_slice(), self.path.head.as_ref(), self.path.nodes[last].0.as_ref()])))
    }

    /// The clues of a reply to the request. One that repeats an earlier reply weighs nothing: a model may have
    /// copied the example that every session of this client opens with.
    pub fn lessons_of(&self, reply: &Message, id: ConversationId) -> Vec<Clue> {
        let earlier = || self.replies_to(self.path.nodes.len());
        let weight = if earlier().any(|(meaning, _)| meaning == reply.meaning) { 0 } else { reply.weight };
        self.setting().lessons(id, (self.path.tip().child(reply), (reply.meaning, weight)), earlier())
    }

    /// The clues of a reply that the request has brought.
    pub fn lessons_at(&self, at: usize, id: ConversationId) -> Vec<Clue> {
        self.setting().lessons(id, (self.path.nodes[at], self.reply(at)), self.replies_to(at))
    }

    fn setting(&self) -> Setting {
        Setting { root: self.path.root, head: self.path.head, outline: self.outline }
    }

    /// Positions, newest first.
    fn replies(&self) -> impl Iterator<Item = usize> {
        let history = self.request.history();
        (0..history.len()).rev().filter(|at| history[*at].role == Role::Assistant)
    }

    fn replies_to(&self, end: usize) -> impl Iterator<Item = (Digest, usize)> {
        let replies = self.request.history()[..end].iter().rev().filter(|message| message.role == Role::Assistant);
        replies.map(|reply| (reply.meaning, reply.weight))
    }

    fn reply(&self, at: usize) -> (Digest, usize) {
        let reply = &self.request.history()[at];
        (reply.meaning, reply.weight)
    }
}
