//! Puts back the messages that a client has slid off the start of its history, or moved on, so that it only grows.

use std::ops::Range;

use bytes::Bytes;

use super::rules::moved::{label, label_of_word};
use super::withdrawal::is_masked;
use super::wrapping::form;
use super::{Edits, Patterns};
use crate::tree::Fate;
use crate::wire::{ChatRequest, Message, Role, json_array};

/// In bytes. No client runs out of room with less, and to read it again costs little.
const LEAST_WINDOW: usize = 4096;
/// An aside travels among this many of the newest messages.
const DEEPEST: usize = 64;

/// A request with its earlier messages where the model has read them.
pub struct Whole {
    pub body: Bytes,
    /// The position of the reply that it goes on from.
    pub reply: usize,
    pub slid: usize,
    pub moved: usize,
}

/// A request, beside the one that led to its newest known reply.
pub struct Shortened<'a> {
    pub old: &'a ChatRequest,
    pub new: &'a ChatRequest,
    pub edits: &'a Edits,
    pub patterns: &'a Patterns,
}

impl Shortened<'_> {
    /// `None` if nothing has gone, or if anything has been edited, deleted or put in. An aside that the model has read
    /// stands for its new copy only if it `is_shown`.
    pub fn whole(&self, is_shown: impl Fn(usize) -> bool) -> Option<Whole> {
        let (Self { old, new, .. }, Edits { alignment, withdrawn, .. }) = (self, self.edits);
        let gone = Vec::from_iter((0..alignment.fates.len()).filter(|at| alignment.place(*at).is_none()));
        if gone.is_empty() || withdrawn.iter().any(|at| alignment.fates[*at] != Fate::Removed) {
            return None;
        }
        let asides = self.asides(&gone);
        let has_moved = |at: &usize| asides.iter().any(|(_, earlier)| earlier.contains(at));
        let mut added = alignment.added();
        let slid = Vec::from_iter(gone.iter().copied().filter(|at| !has_moved(at)));
        if let Some((first, last)) = slid.first().zip(slid.last()) {
            self.has_slid_off(*first..last + 1, &gone).then_some(())?;
        }
        added.iter().all(|at| asides.iter().any(|(aside, _)| aside == at)).then_some(())?;

        let is_read = |at: usize| {
            let last = asides.iter().find(|(aside, _)| *aside == at).and_then(|(_, earlier)| earlier.last());
            last.is_some_and(|last| old.history()[*last].meaning == new.history()[at].meaning && is_shown(*last))
        };
        added.retain(|at| !is_read(*at));
        let mut rest = Vec::from_iter((alignment.end..new.history().len()).filter(|at| !is_read(*at)));
        let last = new.history()[*rest.last()?].role;
        (last != Role::Assistant).then_some(())?;
        // The person has the last word, and nothing may come between a call and its results.
        let end = rest.len() - usize::from(last == Role::User);
        rest.splice(end..end, added);

        let own = |at: usize| new.bytes_of(&new.history()[at]);
        let earlier =
            (0..alignment.fates.len()).map(|at| alignment.place(at).map_or(old.bytes_of(&old.history()[at]), own));
        let head = new.head().iter().map(|message| new.bytes_of(message));
        let body = new.with_fields(&[("messages", json_array(head.chain(earlier).chain(rest.into_iter().map(own))))]);
        Some(Whole { body, reply: alignment.fates.len(), slid: slid.len(), moved: gone.len() - slid.len() })
    }

    /// Each of the new request's asides that stands for some that have `gone`, with the positions of those.
    fn asides(&self, gone: &[usize]) -> Vec<(usize, Vec<usize>)> {
        let (old, new) = (self.old.history(), self.new.history());
        let gone = gone.iter().filter(|at| self.patterns.hold.moved && is_aside(old, **at));
        let gone = Vec::from_iter(gone.map(|at| (*at, self.old.text_of(&old[*at]))));
        let newest = (new.len().saturating_sub(DEEPEST)..new.len()).filter(|at| !gone.is_empty() && is_aside(new, *at));
        let found = newest.map(|at| {
            let text = self.new.text_of(&new[at]);
            let is_kin = |(earlier, said): &&(usize, String)| {
                let is_system = new[at].role == Role::System;
                let has_label = || kind(said, is_system).is_some_and(|own| Some(own) == kind(&text, is_system));
                // People number their own prompts too.
                let is_remark =
                    is_system || [(old, *earlier), (new, at)].iter().all(|(all, at)| follows_result(all, *at));
                let has_form =
                    || is_remark && form(said) == form(&text) && said.lines().all(|line| self.patterns.may_vary(line));
                let is_alike = || (has_label() || has_form()) && !is_masked(said, &text);
                old[*earlier].role == new[at].role && (old[*earlier].meaning == new[at].meaning || is_alike())
            };
            (at, Vec::from_iter(gone.iter().filter(is_kin).map(|(earlier, _)| *earlier)))
        });
        found.filter(|(_, earlier)| !earlier.is_empty()).collect()
    }

    /// Whether these are the oldest exchanges of a history that is still long. The task may have stayed ahead of them.
    fn has_slid_off(&self, range: Range<usize>, gone: &[usize]) -> bool {
        let (history, is_reply) = (self.old.history(), |message: &Message| message.role == Role::Assistant);
        let is_oldest =
            !history[..range.start].iter().any(is_reply) && range.clone().all(|at| gone.binary_search(&at).is_ok());
        // After the task, a prompt that has gone was deleted.
        let is_own = |at: usize| range.start > 0 && history[at].role == Role::User && !is_aside(history, at);
        let has_exchange = range.len() > 1 && !range.clone().any(is_own) && history[range].iter().any(is_reply);
        let left: usize = self.new.history().iter().map(|message| self.new.bytes_of(message).len()).sum();
        self.patterns.hold.dropped && is_oldest && has_exchange && left >= LEAST_WINDOW
    }
}

/// Whether a message stands beside the turns of the conversation: without it, no reply would lack its prompt.
fn is_aside(history: &[Message], at: usize) -> bool {
    let role = |at: Option<usize>| history.get(at?).map(|message| message.role);
    let is_beside_prompt =
        matches!(role(at.checked_sub(1)), Some(Role::User | Role::Tool)) || role(Some(at + 1)) == Some(Role::User);
    let message = &history[at];
    message.role == Role::System || (message.role == Role::User && is_beside_prompt && !message.is_command)
}

fn follows_result(history: &[Message], at: usize) -> bool {
    history[..at].last().is_some_and(|before| before.role == Role::Tool)
}

/// The label of a text that is set off as no person's own words, or of a system message's one value.
fn kind(text: &str, is_system: bool) -> Option<&str> {
    let line = text.lines().next()?;
    if line.starts_with(['<', '[']) { label(line) } else { label_of_word(text).filter(|_| is_system) }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::steady::Before;
    use crate::tree::Path;

    /// Each word is a message, whose first letter is its role unless it is a bracket. `a|` is the reply to `old`.
    fn whole(settings: &str, old: &str, new: &str, is_shown: bool) -> Option<String> {
        let request = |words: &str| {
            let role =
                |word: &str| ["assistant", "tool"].into_iter().find(|role| role[..1] == word[..1]).unwrap_or("user");
            let message = |word| json!({"role": role(word), "content": format!("{word}\n{}", "and more ".repeat(100))});
            ChatRequest::parse(json!({"messages": Vec::from_iter(words.split(' ').map(message))}).to_string()).unwrap()
        };
        let (end, patterns) =
            (new.split(' ').position(|word| word == "a|")?, &Patterns::new(&toml::from_str(settings).unwrap()));
        let (old, new) = (&request(old), &request(new));
        let path = Path::of("", old);
        let before = Before { request: old, root: path.root, nodes: &path.nodes, restless: &Default::default() };
        let edits = &Edits::between(&before, new, end, patterns);
        let whole = ChatRequest::parse(Shortened { old, new, edits, patterns }.whole(|_| is_shown)?.body).unwrap();
        let words = whole.history().iter().map(|message| whole.text_of(message).lines().next().unwrap().to_owned());
        Some(Vec::from_iter(words).join(" "))
    }

    #[track_caller]
    fn check(old: &str, new: &str, expected: Option<&str>) {
        assert_eq!(whole("", old, new, true).as_deref(), expected);
    }

    const CHAT: &str = "u1 a1 u2 a2 u3 a3 u4";

    #[test]
    fn the_oldest_exchanges_come_back() {
        check(CHAT, "u2 a2 u3 a3 u4 a| u5", Some("u1 a1 u2 a2 u3 a3 u4 a| u5"));
        check(CHAT, "a2 u3 a3 u4 a| u1", Some("u1 a1 u2 a2 u3 a3 u4 a| u1"));
        check("u1 a1 t1 a2 t2", "u1 a2 t2 a| t3", Some("u1 a1 t1 a2 t2 a| t3"));
        assert_eq!(whole("hold.dropped = false", CHAT, "u2 a2 u3 a3 u4 a| u5", true), None);
    }

    #[test]
    fn what_is_deleted_or_edited_stays_so() {
        check(CHAT, "u1 a1 u3 a3 u4 a| u5", None);
        check(CHAT, "a1 u2 a2 u3 a3 u4 a| u5", None);
        check(CHAT, "u1 u2 a2 u3 a3 u4 a| u5", None);
        check(CHAT, "u2 a2 uX a3 u4 a| u5", None);
        check(CHAT, "u2 a2 uN aN u3 a3 u4 a| u5", None);
        check(CHAT, "u4 a| u5", None);
        check(CHAT, "u1 a2 u3 a3 u4 a| u5", None);
        check(CHAT, "u1 a1 u3 a2 u2 a3 u4 a| u5", None);
    }

    #[test]
    fn an_aside_stays_where_it_was_and_comes_again_only_if_it_differs_or_is_folded() {
        let (old, new) = ("u1 [n:1] a1 u2 a2 u3", "u1 a1 u2 [n:1] a2 u3 a| u4");
        check(old, new, Some("u1 [n:1] a1 u2 a2 u3 a| u4"));
        check(old, &new.replace("n:1", "n:2"), Some("u1 [n:1] a1 u2 a2 u3 a| [n:2] u4"));
        assert_eq!(whole("", old, new, false).unwrap(), "u1 [n:1] a1 u2 a2 u3 a| [n:1] u4");
        check("u1 [n:1] a1 u2 [n:2]", "u1 a1 u2 a| u3 [n:1]", Some("u1 [n:1] a1 u2 [n:2] a| u3 [n:1]"));
        check("u1 a1 t1 [n:1]", "u1 a1 t1 a| t2 [n:1]", Some("u1 a1 t1 [n:1] a| t2"));
        check("u1 [n:1] a1 u2 a2 u3", "u2 [n:1] a2 u3 a| u4", Some("u1 [n:1] a1 u2 a2 u3 a| u4"));

        check("u1 a1 t1 left=9", "u1 a1 t1 a| t2 left=8", Some("u1 a1 t1 left=9 a| t2 left=8"));

        check("u1 a1 t1 pin=9", "u1 a1 t1 a| t2 pin=8", None);
        assert_eq!(whole("hold.moved = false", old, new, true), None);
        check(old, "u1 a1 u2 a2 u3 a| u4", None);
        check(old, &new.replace("n:1", "m:1"), None);
        check(old, &new.replace("n:1", "n:redacted"), None);
    }
}
