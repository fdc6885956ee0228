//! Lets a new session start with a head that is kept warm, if its own differs only in what says nothing, such as a stamp.

use std::sync::Arc;

use super::{Patterns, SteadyRequest, is_spelt_alike};
use crate::wire::{ChatRequest, Message, Role, json_array};

impl SteadyRequest {
    /// `None` if the two heads are the same to the byte, or if any line differs that the model is meant to read.
    pub fn under_head_of(kept: &ChatRequest, client: &Arc<ChatRequest>, patterns: &Patterns) -> Option<Self> {
        let length = kept.messages().iter().take_while(|message| message.role == Role::System).count();
        let (head, own) = (&kept.messages()[..length], client.head());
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
}
