//! What may become of each thing that a client has changed. A kind of change is one file here, and its entry in `RULES`.

mod folded;
mod opening;
pub mod reminder;
pub mod spelling;
mod tool_order;

use std::ops::Range;

use serde_json::Value;

use super::patterns::{Line, Patterns};
use crate::wire::{ChatRequest, Message, Role};

/// The first answer wins, and none means [`Verdict::Break`].
const RULES: &[Rule] = &[tool_order::judge, spelling::judge, reminder::judge, opening::judge, folded::judge];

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
    pub new: &'a ChatRequest,
    pub patterns: &'a Patterns,
    /// The ranges of the history that the model does not see.
    pub folded: &'a [Range<usize>],
    /// Of the newest user message.
    pub newest: &'a [Line<'a>],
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

    pub fn is_folded(&self, at: usize) -> bool {
        self.folded.iter().any(|range| range.contains(&at))
    }
}

impl Change<'_> {
    /// A user message in which the client has changed only the text. A person who edits one drops the replies to it.
    fn retexted(&self) -> Option<(usize, &Value, &Value)> {
        let Place::Message { at, old, new } = &self.place else { return None };
        let is_answered = self.context.new.history()[*at..].iter().any(|message| message.role == Role::Assistant);
        (new.message.role == Role::User && is_answered && spelling::same_but_for_text(&old.value, &new.value))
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
    let (newest, folded) = (&patterns.lines(new[new.len() - 1]), std::slice::from_ref(&folded));
    let context = Context { old: &request(old), new: &request(new), patterns, folded, newest };
    (0..old.len()).map(|at| context.judge_message(at)).collect()
}
