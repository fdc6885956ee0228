//! Finds out why a turn missed the cache.

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::Value;

use super::{History, Prompt};
use crate::engine::Receipt;
use crate::steady::{Difference, SteadyRequest};
use crate::tree::{ConversationId, Evidence, Footprint, MissReason, SLACK};
use crate::turn::{Miss, Quoted};
use crate::wire::{ChatRequest, Counts, Habits, REASONING, Role, searchable};

/// A new conversation's head is compared with this many others.
const MOST_HEADS: usize = 16;

/// A turn that an engine has answered.
pub struct Answered<'a> {
    pub history: &'a History,
    /// Its conversation has been seen before.
    pub is_known: bool,
    /// It has left its branch at an earlier message.
    pub is_edited: bool,
    /// The request that it builds on.
    pub earlier: Option<&'a SteadyRequest>,
    pub prompt: &'a Prompt,
    pub reply: Option<&'a Value>,
    pub counts: Counts,
    pub receipt: &'a Receipt,
}

/// `None` if it did not miss. What it left in the cache is noted for the next turn.
pub fn explain(turn: Answered<'_>) -> Option<Miss> {
    let Answered { history, is_known, is_edited, earlier: before, prompt, reply, counts, receipt } = turn;
    let ((prompt_tokens, cached), shown) = (counts.prompt.zip(counts.cached)?, &prompt.shown);
    let History { tenant, conversation, path, steady, .. } = history;
    let (fold, generated) = (prompt.standing.folds.last().map(|fold| fold.id), counts.generated.unwrap_or(0));
    let Receipt { epoch, work, held, .. } = *receipt;
    let now = Footprint { messages: shown.messages().len(), prompt_tokens, generated, epoch, work, fold };
    let opener = (!is_known).then(|| opener_of(history)).flatten();
    let source = opener.unwrap_or(*conversation);
    let (earlier, written) = (tenant.memory.earlier(source, path, is_edited), tenant.memory.last_reply(source, path));
    let has_reply = || steady.request.history().iter().any(|one| one.role == Role::Assistant && !one.is_own_answer);
    let is_from_before = is_known && tenant.memory.earlier(source, path, true).is_none() && has_reply();
    tenant.memory.leave(*conversation, path.tip(), now, reply.filter(|_| generated > SLACK));

    let habits = receipt.habits.unwrap_or_else(|| Habits::assumed(shown));
    let in_tokens = |bytes: usize| bytes * prompt_tokens / shown.size();
    let echo =
        earlier.filter(|earlier| earlier.fold == fold && cached + SLACK < earlier.prompt_tokens + earlier.generated);
    let echo = echo.and_then(|earlier| Some((earlier, echo_in(shown, earlier.messages, habits)?)));
    let near = (before.is_none() && !is_known).then(|| nearest_head(history)).flatten();
    let evidence = Evidence {
        now,
        earlier,
        is_known,
        is_from_before,
        is_engine_fresh: receipt.is_fresh,
        cached,
        held,
        echoed: echo.map_or(0, |(earlier, bytes)| earlier.generated.min(in_tokens(bytes))),
        near_head: near.as_ref().map_or(0, |_| in_tokens(shown.size() - shown.size_from(shown.head().len().max(1)))),
        was_rewritten: earlier.is_some_and(|earlier| {
            is_rewritten(shown, earlier.messages, habits, cached + SLACK >= earlier.prompt_tokens)
        }),
    };
    let tokens = evidence.loss()?;

    let (quoted, nearest) = near.unzip();
    let change = before.map(|old| (&old.request, Some(old))).or(nearest.as_ref().map(|old| (old, None))).and_then(
        |(read, old)| {
            // Where a change has been taken back, only its note is gone from the prompt.
            let with_notes = old.filter(|old| !old.updates.is_empty() && steady.is_as_it_came());
            Difference::between(read, &steady.request)
                .or_else(|| Difference::between(&with_notes?.client, &steady.request))
        },
    );
    let reason = evidence.reason(change.as_ref().map(|(reason, _)| *reason));
    let difference = match (reason, change) {
        (MissReason::TemplateRewrote, _) => Difference::dropped_reasoning(&steady.request),
        (MissReason::ReplyReread, _) => written.and_then(|(at, written)| {
            Difference::in_reply(at, &written, &steady.request.value_of(steady.request.history().get(at)?))
        }),
        (MissReason::FirstSight, Some((MissReason::HistoryEdited, _))) | (MissReason::Folded, _) => None,
        (_, change) => change.map(|(_, difference)| difference),
    };
    let quoted = opener.filter(|_| reason == MissReason::ReplyReread).map(Quoted::Conversation).or(quoted);
    Some(Miss { reason, tokens, quoted: quoted.filter(|_| difference.is_some()), difference })
}

/// A history whose only reply has been changed begins a new conversation. This is the one that wrote most of that reply.
fn opener_of(History { tenant, steady, path, .. }: &History) -> Option<ConversationId> {
    let at = steady.request.history().iter().position(|message| message.role == Role::Assistant)?;
    let answers = tenant.memory.answers_to(*path.nodes.get(at.checked_sub(1)?)?);
    let echo = searchable(&steady.request.value_of(&steady.request.history()[at]));
    answers
        .into_iter()
        .find(|(_, written)| 2 * at_both_ends(&searchable(written), &echo) > echo.len())
        .map(|(id, _)| id)
}

/// The bytes that two texts share at their start and at their end.
fn at_both_ends(one: &str, other: &str) -> usize {
    let start = one.bytes().zip(other.bytes()).take_while(|(a, b)| a == b).count();
    start + one.bytes().rev().zip(other.bytes().rev()).take_while(|(a, b)| a == b).count()
}

/// The bytes that the template writes of the reply that follows so many messages.
fn echo_in(shown: &ChatRequest, count: usize, habits: Habits) -> Option<usize> {
    let mut echo = shown.value_of(shown.messages().get(count).filter(|echo| echo.role == Role::Assistant)?);
    if habits.drops_reasoning && shown.messages()[count..].iter().any(|later| later.role == Role::User) {
        echo.as_object_mut()?.retain(|name, _| !REASONING.contains(&name.as_str()));
    }
    Some(searchable(&echo).len())
}

/// Whether a new user message has changed how the first `count` messages are written; or, if those `are_cached`, their
/// reply.
fn is_rewritten(shown: &ChatRequest, count: usize, habits: Habits, are_cached: bool) -> bool {
    habits.rewrites(shown, count + usize::from(are_cached))
}

/// Of the kept prefixes and the recent conversations, the first whose head has most of this one's lines and yet differs.
/// `None` if any has this very head.
fn nearest_head(History { tenant, conversation, steady, .. }: &History) -> Option<(Quoted, Arc<ChatRequest>)> {
    let (own, mut seen) = (&steady.request, HashSet::new());
    let kept =
        tenant.fleet.kept().into_iter().filter(|line| tenant.keeps(line)).map(|line| (Quoted::Kept, line.request));
    let recent = tenant.previous.others(*conversation).into_iter().map(|(id, read)| (Quoted::Conversation(id), read));
    let name = |request: &ChatRequest| {
        (request.tools(), Vec::from_iter(request.system().iter().map(|message| message.meaning)))
    };
    let others = Vec::from_iter(kept.chain(recent).filter(|(_, other)| seen.insert(name(other))).take(MOST_HEADS));
    let text = |request: &ChatRequest| {
        let tools = request.get::<Vec<Value>>("tools").unwrap_or_default().into_iter().map(|tool| tool.to_string());
        Vec::from_iter(tools.chain(request.system().iter().map(|message| request.text_of(message)))).join("\n")
    };
    let lines = (!others.is_empty() && !seen.contains(&name(own))).then(|| text(own))?;
    others.into_iter().find(|(_, other)| {
        let theirs = text(other);
        let known: HashSet<_> = theirs.lines().collect();
        let shared: usize = lines.lines().filter(|line| known.contains(line)).map(str::len).sum();
        2 * shared.max(at_both_ends(&lines, &theirs)) > lines.len()
    })
}
