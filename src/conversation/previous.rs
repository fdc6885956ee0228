//! The latest request on each branch of a conversation, which the next one is compared with.

use std::collections::{HashSet, VecDeque};
use std::num::NonZeroUsize;
use std::sync::Arc;

use lru::LruCache;
use parking_lot::Mutex;
use serde_json::Value;

use crate::config::{Config, PrefixMode};
use crate::conversation::History;
use crate::conversation::lineage::Lineage;
use crate::digest::Digest;
use crate::steady::{Patterns, PreviousRequest, Restless, SteadyRequest};
use crate::tree::{ConversationId, NodeId, Path};
use crate::wire::{ChatRequest, Message, Role};

const MOST_LINES: usize = 256;
const MOST_OF_ONE_CONVERSATION: usize = 8;
const MOST_BYTES: usize = 32 << 20;
const OUTLINES: NonZeroUsize = NonZeroUsize::new(64).expect("not zero");

pub struct PreviousRequests {
    pub(super) patterns: Patterns,
    /// Newest first.
    lines: Mutex<VecDeque<Line>>,
    /// By the meaning of the system messages.
    outlines: Mutex<LruCache<Digest, Digest>>,
}

/// A request, and its place in the tree.
#[derive(Clone)]
pub struct Line {
    pub conversation: ConversationId,
    pub previous: PreviousRequest,
    pub path: Arc<Path>,
    /// The replies that it got, or brought in place of the engine's.
    pub replies: Vec<NodeId>,
    pub restless: Arc<Restless>,
}

impl PreviousRequests {
    pub fn new(config: &Config) -> Self {
        Self {
            patterns: Patterns::new(&config.prefix),
            lines: Mutex::default(),
            outlines: Mutex::new(LruCache::new(OUTLINES)),
        }
    }

    /// Of a request's head without what is volatile in it.
    pub fn outline(&self, path: &Path, request: &ChatRequest) -> Digest {
        let known = self.outlines.lock().get(&path.system).copied();
        let outline = known.unwrap_or_else(|| self.patterns.outline(request));
        self.outlines.lock().put(path.system, outline);
        outline.then(request.tools())
    }

    /// Makes this the latest of its line, in place of any request that it carries on.
    fn remember(&self, new: Line) {
        let (mut lines, mut room, steady) = (self.lines.lock(), 1..MOST_OF_ONE_CONVERSATION, &new.previous.steady);
        let is_outdated = |Line { previous: PreviousRequest { steady: old, .. }, path, replies, .. }: &Line| {
            let has_gone_on = new.path.nodes.get(path.nodes.len() - 1) == path.nodes.last()
                && replies.iter().all(|reply| new.path.nodes.iter().rev().any(|node| node == reply));
            has_gone_on
                && (new.path.is_revised || steady.request.extends(&old.request) || steady.client.extends(&old.client))
        };
        lines.retain(|line| line.conversation != new.conversation || (!is_outdated(line) && room.next().is_some()));
        lines.push_front(new);
        let sizes = lines.iter().take(MOST_LINES).scan(0, |bytes, line| {
            let steady = &line.previous.steady;
            *bytes += steady.client.body().len() + if steady.is_as_it_came() { 0 } else { steady.request.body().len() };
            Some(*bytes)
        });
        let fitting = sizes.take_while(|bytes| *bytes <= MOST_BYTES).count();
        lines.truncate(fitting.max(1));
    }

    /// `first` is the first choice, and `replies` the nodes of all.
    pub fn answered(&self, steady: &Arc<SteadyRequest>, first: (&Value, &Message), replies: &[NodeId]) {
        let mut lines = self.lines.lock();
        if let Some(line) = lines.iter_mut().find(|line| Arc::ptr_eq(&line.previous.steady, steady)) {
            line.previous.reply = first.0["tool_calls"].get(0).map(|_| (Arc::new(first.0.clone()), first.1.clone()));
            line.replies.extend(replies);
        }
    }

    /// The request of another conversation that has most in common with this one.
    pub fn nearest(
        &self,
        conversation: ConversationId,
        request: &ChatRequest,
    ) -> Option<(ConversationId, Arc<SteadyRequest>)> {
        let lines = self.lines.lock();
        let others = lines.iter().filter(|line| line.conversation != conversation);
        let sizes = others.map(|line| (line.previous.steady.request.shared_text_size(request), line));
        // What every message starts with is no likeness.
        let (_, line) = sizes.filter(|(size, _)| *size > 200).max_by_key(|(size, _)| *size)?;
        Some((line.conversation, line.previous.steady.clone()))
    }

    pub fn knows(&self, conversation: ConversationId) -> bool {
        self.lines.lock().iter().any(|line| line.conversation == conversation)
    }

    pub fn forget(&self, ids: &HashSet<ConversationId>) {
        self.lines.lock().retain(|line| !ids.contains(&line.conversation));
    }

    /// The requests that led to this reply or have gone on from it, newest first.
    pub(super) fn through(&self, conversation: ConversationId, reply: NodeId) -> Vec<Line> {
        let has_it = |line: &Line| line.replies.iter().chain(line.path.nodes.iter().rev()).any(|node| *node == reply);
        self.lines.lock().iter().filter(|line| line.conversation == conversation && has_it(line)).cloned().collect()
    }
}

/// Puts the request in its steady form, on which the branch's next request will build. Gives the request that this one
/// builds on.
pub fn make_steady(history: &mut History, lineage: &Lineage, mode: PrefixMode) -> Option<Arc<SteadyRequest>> {
    let (tenant, client) = (&history.tenant, &history.request);
    // What has been edited under a fold is not passed over: a note may quote it.
    let kept = lineage.rewritten.as_ref().and_then(|rewritten| rewritten.first_edit()).unwrap_or(usize::MAX);
    let standing = history.standing();
    let folded: Vec<_> =
        standing.visible().into_iter().map(|fold| fold.range.start..fold.range.end.min(kept)).collect();

    let is_last_turn = |earlier: &&PreviousRequest| {
        let added = client.messages().iter().skip(earlier.steady.client.messages().len());
        added.filter(|message| message.role == Role::Assistant).count() <= 1 && client.extends(&earlier.steady.client)
    };
    let all = || lineage.lines.iter().map(|line| &line.previous);
    let candidates = all().find(is_last_turn).map_or_else(|| all().collect(), |last| vec![last]);
    let has_choice = candidates.len() > 1;
    let outcomes = candidates.into_iter().map(|earlier| {
        let steady = match mode {
            PrefixMode::Steady => earlier.steady(client.clone(), &tenant.previous.patterns, &folded),
            PrefixMode::Exact => SteadyRequest::as_it_came(client.clone()),
        };
        (steady, earlier.steady.clone())
    });
    let likeness = |(steady, earlier): &(SteadyRequest, Arc<SteadyRequest>)| {
        let pairs = earlier.client.history().iter().zip(client.history());
        has_choice.then(|| {
            (steady.request.shared_text_size(&earlier.request), pairs.filter(|(a, b)| a.meaning == b.meaning).count())
        })
    };
    // Of equals, the newest.
    let (steady, earlier) = outcomes.rev().max_by_key(likeness).unzip();
    history.steady = Arc::new(steady.unwrap_or_else(|| SteadyRequest::as_it_came(client.clone())));
    tenant.previous.remember(Line {
        conversation: history.conversation,
        previous: PreviousRequest { steady: history.steady.clone(), reply: None },
        path: history.path.clone(),
        replies: Vec::from_iter(lineage.stand_in.map(|at| history.path.nodes[at])),
        restless: lineage
            .rewritten
            .as_ref()
            .map(|rewritten| rewritten.edits.restless.clone().into())
            .unwrap_or_default(),
    });
    earlier
}
