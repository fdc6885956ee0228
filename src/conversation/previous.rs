//! The latest request on each line of a conversation, which the next one is compared with.

use std::collections::{HashSet, VecDeque};
use std::num::NonZeroUsize;
use std::sync::Arc;

use lru::LruCache;
use parking_lot::Mutex;
use serde_json::Value;

use crate::config::{Config, PrefixMode};
use crate::conversation::History;
use crate::digest::Digest;
use crate::steady::{Patterns, PreviousRequest, SteadyRequest};
use crate::tree::{ConversationId, Path};
use crate::view::carried;
use crate::wire::{ChatRequest, Message, Role};

const MOST_LINES: usize = 256;
const MOST_OF_ONE_CONVERSATION: usize = 4;
const MOST_BYTES: usize = 32 << 20;
const OUTLINES: NonZeroUsize = NonZeroUsize::new(64).expect("not zero");

pub struct PreviousRequests {
    patterns: Patterns,
    /// Newest first.
    lines: Mutex<VecDeque<Line>>,
    /// By the meaning of the system messages.
    outlines: Mutex<LruCache<Digest, Digest>>,
}

struct Line {
    conversation: ConversationId,
    previous: PreviousRequest,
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

    /// Makes `held` its line's latest, in place of any request that it carries on.
    pub fn remember(&self, conversation: ConversationId, steady: Arc<SteadyRequest>) {
        let mut lines = self.lines.lock();
        let mut room = 1..MOST_OF_ONE_CONVERSATION;
        let is_outdated =
            |old: &SteadyRequest| steady.request.extends(&old.request) || steady.client.extends(&old.client);
        lines.retain(|line| {
            line.conversation != conversation || (!is_outdated(&line.previous.steady) && room.next().is_some())
        });
        lines.push_front(Line { conversation, previous: PreviousRequest { steady, reply: None } });
        let sizes = lines.iter().take(MOST_LINES).scan(0, |bytes, line| {
            let steady = &line.previous.steady;
            *bytes += steady.client.body().len() + if steady.is_as_it_came() { 0 } else { steady.request.body().len() };
            Some(*bytes)
        });
        let fitting = sizes.take_while(|bytes| *bytes <= MOST_BYTES).count();
        lines.truncate(fitting.max(1));
    }

    pub fn answered(&self, steady: &Arc<SteadyRequest>, reply: &Value, read: &Message) {
        let mut lines = self.lines.lock();
        if let Some(line) = lines.iter_mut().find(|line| Arc::ptr_eq(&line.previous.steady, steady)) {
            line.previous.reply = reply["tool_calls"].get(0).map(|_| (Arc::new(reply.clone()), read.clone()));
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

    fn of(&self, conversation: ConversationId) -> Vec<PreviousRequest> {
        let lines = self.lines.lock();
        lines.iter().filter(|line| line.conversation == conversation).map(|line| line.previous.clone()).collect()
    }
}

/// Puts the request in its steady form, on which the conversation's next request will build. Gives the request that
/// this one builds on. A store that cannot be read only makes it go as it came.
pub fn make_steady(history: &mut History, mode: PrefixMode) -> Option<Arc<SteadyRequest>> {
    let folded: Vec<_> = history.standing().visible().into_iter().map(|fold| fold.range.clone()).collect();
    let (tenant, conversation, client) = (&history.tenant, history.conversation, &history.request);
    let mut candidates = Vec::new();
    // Only replies identify a conversation, so a request without one builds on nothing.
    if client.history().iter().any(|message| message.role == Role::Assistant) {
        candidates = tenant.previous.of(conversation);
        if candidates.is_empty() {
            let stored = tenant.store.last_steady(conversation).ok().flatten();
            candidates.extend(stored.map(|steady| PreviousRequest { steady: Arc::new(steady), reply: None }));
        }
    }
    let is_last_turn = |earlier: &PreviousRequest| {
        let added = client.messages().iter().skip(earlier.steady.client.messages().len());
        added.filter(|message| message.role == Role::Assistant).count() <= 1 && client.extends(&earlier.steady.client)
    };
    if let Some(at) = candidates.iter().position(is_last_turn) {
        candidates = vec![candidates.swap_remove(at)];
    }
    let has_choice = candidates.len() > 1;
    let outcomes = candidates.into_iter().map(|earlier| {
        let steady = match mode {
            PrefixMode::Steady => earlier.steady(client.clone(), &tenant.previous.patterns, &folded),
            PrefixMode::Exact => SteadyRequest::as_it_came(client.clone()),
        };
        (steady, earlier.steady)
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
    tenant.previous.remember(conversation, history.steady.clone());
    earlier
}

/// For a request that has the conversation's replies among rewritten messages: keeps its folds and pins.
pub async fn carry_over(history: &History) {
    if history.log().is_empty() {
        return;
    }
    history.tenant.running.make_way();
    let carry = async |history: History| {
        let old = history.tenant.replay(history.conversation.to_string()).await?.request;
        let (old, new) = ((&old, &*history.tenant.path_of(&old)), (&*history.request, &*history.path));
        history.commit(carried(&history.log(), old, new)).await
    };
    if let Err(error) = history.exclusively(carry).await {
        tracing::warn!("conversation {} has lost its folds: {error}", history.conversation.0.short());
    }
}
