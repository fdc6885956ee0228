//! The latest request on each branch of a conversation, which the next one is compared with.

use std::collections::{HashSet, VecDeque};
use std::num::NonZeroUsize;
use std::sync::Arc;

use lru::LruCache;
use parking_lot::Mutex;
use serde_json::Value;

use crate::config::{Config, PrefixMode};
use crate::conversation::lineage::Lineage;
use crate::conversation::{History, debt};
use crate::digest::Digest;
use crate::steady::{Churn, Circumstances, Patterns, PreviousRequest, Restless, SteadyRequest};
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
    pub churn: Arc<Churn>,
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
            let may_come_back_changed = first.1.has_reasoning || first.0["tool_calls"].get(0).is_some();
            line.previous.reply = may_come_back_changed.then(|| (Arc::new(first.0.clone()), first.1.clone()));
            line.replies.extend(replies);
        }
    }

    /// For a request that the engine reads in another form after all. False if a later one has taken its place.
    pub(super) fn revise(&self, old: &Arc<SteadyRequest>, new: &Arc<SteadyRequest>) -> bool {
        let mut lines = self.lines.lock();
        let line = lines.iter_mut().find(|line| Arc::ptr_eq(&line.previous.steady, old));
        line.map(|line| line.previous.steady = new.clone()).is_some()
    }

    /// The request of another conversation that has most in common with this one.
    fn nearest(&self, conversation: ConversationId, request: &ChatRequest) -> Option<Arc<SteadyRequest>> {
        let lines = self.lines.lock();
        let others = lines.iter().filter(|line| line.conversation != conversation).map(|line| &line.previous.steady);
        others.max_by_key(|steady| steady.request.shared_text_size(request)).cloned()
    }

    /// Those of other conversations as the engine got them, newest first.
    pub(super) fn others(&self, conversation: ConversationId) -> Vec<(ConversationId, Arc<ChatRequest>)> {
        let lines = self.lines.lock();
        let others = lines.iter().filter(|line| line.conversation != conversation);
        others.map(|line| (line.conversation, line.previous.steady.request.clone())).collect()
    }

    /// Newest first.
    pub(super) fn recent(&self, count: usize) -> Vec<(ConversationId, Arc<ChatRequest>)> {
        self.lines
            .lock()
            .iter()
            .take(count)
            .map(|line| (line.conversation, line.previous.steady.client.clone()))
            .collect()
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

/// A request's steady form, and what it has been made from.
pub(super) struct Choice {
    pub steady: Arc<SteadyRequest>,
    pub earlier: Option<Arc<SteadyRequest>>,
    churn: Arc<Churn>,
}

/// Puts the request in its steady form, on which the branch's next request will build. Gives the request that this one
/// builds on.
pub async fn make_steady(history: &mut History, lineage: &Lineage) -> Option<Arc<SteadyRequest>> {
    let Choice { steady, earlier, churn } = choose(history, lineage).await;
    history.steady = steady;
    let restless = lineage.rewritten.as_ref().map(|rewritten| rewritten.edits.restless.clone().into());
    history.tenant.previous.remember(Line {
        conversation: history.conversation,
        previous: PreviousRequest { steady: history.steady.clone(), reply: None },
        path: history.path.clone(),
        replies: Vec::from_iter(lineage.stand_in.map(|at| history.path.nodes[at])),
        restless: restless.unwrap_or_default(),
        churn,
    });
    debt::settle_at_fold(history);
    earlier
}

/// Builds on that request of the branch of which the most can stay.
pub(super) async fn choose(history: &History, lineage: &Lineage) -> Choice {
    let (patterns, client, rewritten) = (&history.tenant.previous.patterns, &history.request, &lineage.rewritten);
    // What has been edited under a fold is not passed over: a note may quote it.
    let kept = rewritten.as_ref().and_then(|rewritten| rewritten.first_edit()).unwrap_or(usize::MAX);
    let has_withdrawn = rewritten.as_ref().is_some_and(|rewritten| !rewritten.edits.withdrawn.is_empty());
    let standing = history.standing();
    let folded = &Vec::from_iter(standing.visible().into_iter().map(|fold| fold.range.start..fold.range.end.min(kept)));

    let is_last_turn = |line: &&Line| {
        let earlier = &line.previous.steady.client;
        let added = client.messages().iter().skip(earlier.messages().len());
        added.filter(|message| message.role == Role::Assistant).count() <= 1 && client.extends(earlier)
    };
    let candidates = lineage.lines.iter().find(is_last_turn).map_or(&lineage.lines[..], std::slice::from_ref);
    let has_other_tools = |line: &Line| line.previous.steady.request.tools() != client.tools();
    let parts_tools = history.is_steady() && candidates.iter().any(has_other_tools) && all_part_tools(history).await;
    let choices = candidates.iter().map(|line| {
        let earlier = debt::as_cached(&line.previous, &standing);
        let (steady, churn) = match history.settings.prefix_mode {
            PrefixMode::Steady => {
                let circumstances = Circumstances {
                    folded,
                    has_withdrawn,
                    parts_tools,
                    churn: line.churn.after(&earlier.steady, client, patterns),
                };
                (earlier.steady(client.clone(), patterns, &circumstances), circumstances.churn)
            }
            PrefixMode::Exact => (SteadyRequest::as_it_came(client.clone()), Arc::default()),
        };
        Choice { steady: Arc::new(steady), earlier: Some(earlier.steady), churn }
    });
    let likeness = |Choice { steady, earlier, .. }: &Choice| {
        let earlier = earlier.as_ref().filter(|_| candidates.len() > 1)?;
        let pairs = earlier.client.history().iter().zip(client.history());
        Some((steady.request.shared_text_size(&earlier.request), pairs.filter(|(a, b)| a.meaning == b.meaning).count()))
    };
    // Of equals, the newest.
    choices.rev().max_by_key(likeness).unwrap_or_else(|| {
        let nearest = || history.tenant.previous.nearest(history.conversation, client);
        let shared = || {
            history
                .tenant
                .under_kept_head(client)
                .or_else(|| SteadyRequest::with_block_as_in(nearest, client, patterns))
        };
        let shared = history.is_steady().then(shared).flatten();
        let steady = Arc::new(shared.unwrap_or_else(|| SteadyRequest::as_it_came(client.clone())));
        Choice { steady, earlier: None, churn: Arc::default() }
    })
}

/// Of every backend, as a request may have to go to any.
async fn all_part_tools(history: &History) -> bool {
    for backend in &history.tenant.fleet.backends {
        if !backend.habits(&history.call, &history.request).await.parts_tools {
            return false;
        }
    }
    true
}
