//! What may become of each thing that a client has changed. A kind of change is one file here, and its entry in `RULES`.

pub mod dropped;
mod folded;
pub mod moved;
mod opening;
pub mod spelling;
mod tools;

use std::ops::Range;

use serde_json::Value;

use self::moved::{Carriers, is_recent};
use super::patterns::{Line, Patterns};
use crate::wire::{ChatRequest, Message, Role};

/// The first answer wins, and none means [`Verdict::Break`].
const RULES: &[Rule] = &[tools::judge, dropped::judge, spelling::judge, moved::judge, opening::judge, folded::judge];

type Rule = fn(&Change<'_>) -> Option<Verdict>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    /// The old text stays, with nothing to tell.
    Keep,
    /// It stays, if a note can tell the model what has changed.
    KeepAndTell,
    /// The new one goes, at no certain cost to the cache.
    Replace,
    /// The new one goes, and the engine reads on from here.
    Break,
}

/// A part of the prompt whose bytes are not those that the model has read.
pub struct Change<'a> {
    pub place: Place<'a>,
    pub context: &'a Context<'a>,
}

pub enum Place<'a> {
    Tools,
    Head,
    Message { at: usize, old: Part<'a>, new: Part<'a> },
}

pub struct Part<'a> {
    pub message: &'a Message,
    pub value: Value,
}

/// The two requests, and what else a rule may go by.
pub struct Context<'a> {
    /// As the model has read it.
    pub old: &'a ChatRequest,
    /// The same as the client sent it.
    pub sent: &'a ChatRequest,
    pub new: &'a ChatRequest,
    pub patterns: &'a Patterns,
    /// The ranges of the history that the model does not see.
    pub folded: &'a [Range<usize>],
    pub newest: &'a Carriers<'a>,
    pub keeps_dropped: bool,
    pub parts_tools: bool,
}

impl<'a> Context<'a> {
    pub fn judge(&'a self, place: Place<'a>) -> Verdict {
        let change = Change { place, context: self };
        RULES.iter().find_map(|rule| rule(&change)).unwrap_or(Verdict::Break)
    }

    pub fn judge_message(&'a self, at: usize) -> Verdict {
        let (old, new) = (&self.old.history()[at], &self.new.history()[at]);
        if old.spelling == new.spelling {
            return Verdict::Keep;
        }
        let part = |request: &ChatRequest, message| Part { message, value: request.value_of(message) };
        self.judge(Place::Message { at, old: part(self.old, old), new: part(self.new, new) })
    }

    /// The number of messages before the first reply.
    pub fn opening(&self) -> usize {
        self.new.history().iter().take_while(|message| message.role != Role::Assistant).count()
    }

    /// The old lines of the message at this position, without the blocks that have moved on from it.
    pub fn without_moved<'b>(&self, at: usize, old: Vec<Line<'b>>, new: &[Line<'b>]) -> Vec<Line<'b>> {
        let was_held = self.sent.history()[at].spelling == self.new.history()[at].spelling;
        self.newest.without_moved(old, new, was_held || is_recent(self.sent, at))
    }

    fn is_answered(&self, at: usize) -> bool {
        self.new.history()[at..].iter().any(|message| message.role == Role::Assistant)
    }

    pub fn is_folded(&self, at: usize) -> bool {
        self.folded.iter().any(|range| range.contains(&at))
    }
}

impl Change<'_> {
    /// A prompt or a result in which the client has changed only the text. A person who edits one drops the replies to it.
    fn retexted(&self) -> Option<(usize, &Value, &Value)> {
        let Place::Message { at, old, new } = &self.place else { return None };
        let is_told = matches!(new.message.role, Role::User | Role::Tool) && old.message.role == new.message.role;
        (is_told && self.context.is_answered(*at) && spelling::same_but_for_text(&old.value, &new.value))
            .then_some((*at, &old.value, &new.value))
    }
}

/// The verdict on each message of two histories that alternate from a user's, of which the first `folded` are folded.
#[cfg(test)]
fn verdicts(old: &[&str], new: &[&str], folded: usize) -> Vec<Verdict> {
    let request = |texts: &[&str]| {
        let messages = texts.iter().zip(["user", "assistant"].iter().cycle());
        let messages = Vec::from_iter(messages.map(|(text, role)| serde_json::json!({"role": role, "content": text})));
        ChatRequest::parse(serde_json::json!({"messages": messages}).to_string()).unwrap()
    };
    let (patterns, folded) = (&Patterns::new(&Default::default()), 0..folded);
    let (sent, new, folded) = (&request(old), &request(new), std::slice::from_ref(&folded));
    let newest = moved::Newest::of(new);
    let context = Context {
        old: sent,
        sent,
        new,
        patterns,
        folded,
        newest: &newest.carriers(patterns),
        keeps_dropped: true,
        parts_tools: false,
    };
    (0..old.len()).map(|at| context.judge_message(at)).collect()
}
