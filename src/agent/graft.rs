//! Joins a history that an agent has compacted to the one that it replaced.
//!
//! ```text
//! old       opening  middle   tail
//! new       opening  summary  tail  more
//! grafted   opening  middle   tail  more
//! ```
//!
//! A fold over the middle then shows the summary again. All but the middle is the agent's own bytes, so a tail that
//! is placed wrongly can show only after an undo.

use std::ops::Range;

use bytes::Bytes;
use serde_json::json;

use crate::digest::Digest;
use crate::tree::{Clue, NodeId};
use crate::wire::{ChatRequest, Message, Role, json_array};

/// An agent keeps no more replies than this ahead of its summary.
const OPENING_REPLIES: usize = 8;
/// A line is known by this many bytes at its end, as an agent may put words before the summary.
const LINE_END: usize = 24;
const SHORTEST_LINE: usize = 8;
/// An agent's own words around a summary have fewer lines than this, on one side at least.
const LINES_AT_EACH_END: usize = 100;
const LOST_RESULT: &str = "The agent replaced this result by its summary before it was sent.";

/// Where two histories meet.
#[derive(Debug, PartialEq)]
pub struct Seam {
    /// What the summary stands for, in the old history.
    pub middle: Range<usize>,
    /// How many messages of the tail are in both.
    pub overlap: usize,
}

impl Seam {
    /// `at` is the message of `new` that holds the summary. `None` if one text cannot stand for what the agent has put
    /// in the middle's place, or if there is no middle.
    pub fn find(old: &[Message], new: &[Message], at: usize) -> Option<Self> {
        let start = old.iter().zip(&new[..at]).take_while(|(a, b)| a.meaning == b.meaning).count();
        let is_text = |message: &Message| message.role != Role::Tool && !message.has_media;
        let tail = &new[at + 1..];
        if !new[start..=at].iter().all(is_text) || tail.first().is_some_and(|next| next.role == Role::Tool) {
            return None;
        }
        let overlap = |from: usize| {
            // An agent may blank a result or move a reminder, but it leaves the replies alone.
            let is_alike = |(a, b): &(&Message, &Message)| {
                a.role == b.role && (a.role != Role::Assistant || a.meaning == b.meaning)
            };
            let run: Vec<_> = old[from..].iter().zip(tail).take_while(is_alike).collect();
            let is_anchored = from + run.len() == old.len() || run.iter().any(|(a, _)| a.role == Role::Assistant);
            run.iter().filter(|(a, b)| is_anchored && a.meaning == b.meaning).count()
        };
        let (overlap, end) = (start..=old.len()).map(|from| (overlap(from), from)).max()?;
        (end > start).then_some(Self { middle: start..end, overlap })
    }
}

/// The body of `new`, with the `middle` of `old` in place of the messages that stand for it, the last of which is `at`.
/// Its leading system messages are those of `head`.
pub fn grafted(
    head: &ChatRequest,
    (old, middle): (&ChatRequest, &Range<usize>),
    (new, at): (&ChatRequest, usize),
) -> Bytes {
    let own = |range: Range<usize>| new.history()[range].iter().map(|message| new.bytes_of(message));
    let restored = old.history()[middle.clone()].iter().map(|message| old.bytes_of(message));
    let open = old.open_calls(old.head().len() + middle.end).into_iter();
    let results: Vec<String> =
        open.map(|call| json!({"role": "tool", "tool_call_id": call, "content": LOST_RESULT}).to_string()).collect();
    let head = head.head().iter().map(|message| head.bytes_of(message));
    let before = head.chain(own(0..middle.start)).chain(restored).chain(results.iter().map(String::as_bytes));
    new.with_fields(&[("messages", json_array(before.chain(own(at + 1..new.history().len()))))])
}

/// Whether the end of the old head now stands among the messages before the summary, where Codex moves it. An undo
/// takes those away.
pub fn is_head_split(old: &ChatRequest, new: &ChatRequest, at: usize) -> bool {
    let text = |request: &ChatRequest, messages: &[Message]| {
        messages.iter().map(|message| request.text_of(message)).collect::<Vec<_>>().join("\n\n")
    };
    let whole = text(old, old.head());
    let moved = whole.strip_prefix(&text(new, new.head())).unwrap_or_default().trim();
    !moved.is_empty() && text(new, &new.history()[..at]).contains(moved)
}

/// The position of a few words that the agent has put in the model's mouth after the summary at `at`.
pub fn acknowledgement(old: &[Message], new: &[Message], at: usize) -> Option<usize> {
    const LONGEST: usize = 64;

    let next = new.get(at + 1).filter(|next| next.role == Role::Assistant && next.weight <= LONGEST)?;
    let is_followed = new.get(at + 2).is_some_and(|after| after.role != Role::Tool);
    (is_followed && !next.is_own_answer && old.iter().all(|known| known.meaning != next.meaning)).then_some(at + 1)
}

/// The positions at which a summary may stand.
pub fn candidates(history: &[Message]) -> impl Iterator<Item = usize> {
    let mut replies = 0;
    let opening = history.iter().enumerate().take_while(move |(_, message)| {
        replies += usize::from(message.role == Role::Assistant);
        replies <= OPENING_REPLIES
    });
    opening.filter(|(_, message)| message.role != Role::Tool && !message.is_command).map(|(at, _)| at)
}

/// A text that holds a summary shares some of these with it. They are part of the stored format.
pub fn clues_in(root: NodeId, text: &str) -> impl Iterator<Item = Clue> {
    let mut lines = text.lines().map(|line| line.trim().as_bytes()).filter(|line| line.len() >= SHORTEST_LINE);
    let first: Vec<_> = lines.by_ref().take(LINES_AT_EACH_END).collect();
    first.into_iter().chain(lines.rev().take(LINES_AT_EACH_END)).map(move |line| {
        Clue(Digest::of_parts([root.0.as_ref(), b"summary", &line[line.len().saturating_sub(LINE_END)..]]))
    })
}
