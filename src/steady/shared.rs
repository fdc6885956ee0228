//! Lets a new conversation start as the engine has read another, where the two differ only in a stamp or in the place of a
//! block. It gets no text that is not its own.

use std::collections::HashSet;
use std::sync::Arc;

use super::repeat::LARGE;
use super::rules::spelling::same_but_for_text;
use super::{Circumstances, Patterns, PreviousRequest, SteadyRequest, is_spelt_alike};
use crate::wire::{ChatRequest, Message, Role, json_array};

impl SteadyRequest {
    /// `None` if the two heads are the same to the byte, or if any line differs that the model is meant to read.
    pub fn under_head_of(kept: &ChatRequest, client: &Arc<ChatRequest>, patterns: &Patterns) -> Option<Self> {
        let (head, own) = (kept.system(), client.head());
        let says_the_same = |(one, other): (&Message, &Message)| {
            let texts = [kept.text_of(one), client.text_of(other)];
            let [a, b] = texts.each_ref().map(|text| patterns.lines(text).into_iter().map(|line| line.text));
            !one.has_media && !other.has_media && a.eq(b)
        };
        let is_candidate = patterns.hold.values && kept.tools() == client.tools() && head.len() == own.len();
        (is_candidate && !is_spelt_alike(head, own) && head.iter().zip(own).all(says_the_same)).then_some(())?;

        let history = client.history().iter().map(|message| client.bytes_of(message));
        let messages = json_array(head.iter().map(|message| kept.bytes_of(message)).chain(history));
        let request = Arc::new(ChatRequest::parse_like(client.with_fields(&[("messages", messages)]), client).ok()?);
        Some(Self { client: client.clone(), request, updates: Vec::new() })
    }

    /// With a large block of its newest prompt where `like` has had it. That serves a client which rewrites every reply,
    /// so that no request of its can be known for the next of a conversation.
    pub fn with_block_as_in(
        like: impl FnOnce() -> Option<Arc<Self>>,
        client: &Arc<ChatRequest>,
        patterns: &Patterns,
    ) -> Option<Self> {
        let (newest, earlier) = client.history().split_last()?;
        let has_past = earlier.iter().any(|message| message.role == Role::Assistant);
        let steady = (has_past && newest.role == Role::User && newest.weight >= LARGE).then(like)??;
        let circumstances = Circumstances { has_withdrawn: true, ..Circumstances::default() };
        let found = PreviousRequest { steady, reply: None }.steady(client.clone(), patterns, &circumstances);

        let (read, newest) = (&found.request, client.text_of(newest));
        let is_own = |(shown, sent): (&Message, &Message)| {
            let has_own_lines = || {
                let own = client.text_of(sent);
                let lines: HashSet<_> = own.lines().chain(newest.lines()).map(str::trim).chain([""]).collect();
                read.text_of(shown).lines().all(|line| lines.contains(line.trim()))
            };
            shown.spelling == sent.spelling
                || (same_but_for_text(&read.value_of(shown), &client.value_of(sent)) && has_own_lines())
        };
        let is_safe = found.updates.is_empty()
            && found.has_head_of(&Self::as_it_came(client.clone()))
            && read.history().iter().zip(client.history()).all(is_own);
        (is_safe && found.only_copy().is_some()).then_some(found)
    }
}
