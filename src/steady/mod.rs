//! The steady prefix: what the model has read already stands in for a client's small changes to it. No I/O.

mod difference;
mod edits;
mod patterns;
mod rules;
mod succession;
mod topic;
mod update;
pub mod withdrawal;

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use serde_json::Value;

pub use self::difference::Difference;
pub use self::edits::{Before, Edits, News, Restless};
pub use self::patterns::Patterns;
use self::succession::Succession;
pub use self::update::Update;
use crate::wire::{ChatRequest, Message, Role, json_array};

/// A client's request, and the form in which it goes on to the view.
#[derive(Clone)]
pub struct SteadyRequest {
    pub client: Arc<ChatRequest>,
    /// Has a message for each of the client's history, in the same place, but perhaps in an earlier form.
    pub request: Arc<ChatRequest>,
    /// What the model is told of the differences, in the order of their places in the history.
    pub updates: Vec<Arc<Update>>,
}

/// A request that a later one may build on.
#[derive(Clone)]
pub struct PreviousRequest {
    pub steady: Arc<SteadyRequest>,
    /// The engine's reply, if it made tool calls, and its meaning.
    pub reply: Option<(Arc<Value>, Message)>,
}

impl SteadyRequest {
    pub fn as_it_came(client: Arc<ChatRequest>) -> Self {
        Self { request: client.clone(), client, updates: Vec::new() }
    }

    pub fn is_as_it_came(&self) -> bool {
        Arc::ptr_eq(&self.client, &self.request) && self.updates.is_empty()
    }

    pub fn ends_with_note_after_result(&self) -> bool {
        let history = self.client.history();
        self.updates.last().is_some_and(|last| last.at + 1 == history.len() && history[last.at].role == Role::Tool)
    }

    /// For the same history, cut short or carried further.
    pub fn along(&self, client: Arc<ChatRequest>) -> Self {
        if self.is_as_it_came() {
            return Self::as_it_came(client);
        }
        let length = client.history().len();
        let kept = self.request.history().iter().take(length).map(|message| self.request.bytes_of(message).into());
        let updates = self.updates.iter().filter(|update| update.at < length).cloned().collect();
        self.spliced(client, kept.collect(), updates)
    }

    /// How it differs from what the client sent, in words.
    pub fn changes(&self) -> Vec<String> {
        let (client, sent) = (&self.client, &self.request);
        let kept = client.history().iter().zip(sent.history()).filter(|(a, b)| a.spelling != b.spelling).count();
        let changes = [
            (client.tools() != sent.tools(), "tools kept as first read".into()),
            (!is_spelt_alike(client.head(), sent.head()), "system prompt kept as first read".into()),
            (kept > 0, format!("messages kept as first read: {kept}")),
            (!self.updates.is_empty(), format!("changes told in notes: {}", self.updates.len())),
        ];
        changes.into_iter().filter_map(|(applies, change)| applies.then_some(change)).collect()
    }

    /// The client's request with this one's tools and head, and with `kept` for the start of its history.
    fn spliced(&self, client: Arc<ChatRequest>, kept: Vec<Cow<'_, [u8]>>, updates: Vec<Arc<Update>>) -> Self {
        let own = &self.request;
        let is_same = own.tools() == client.tools()
            && is_spelt_alike(own.head(), client.head())
            && kept.iter().zip(client.history()).all(|(kept, message)| **kept == *client.bytes_of(message));
        if is_same {
            return Self { updates, ..Self::as_it_came(client) };
        }
        let head = own.head().iter().map(|message| Cow::from(own.bytes_of(message)));
        let rest = client.history()[kept.len()..].iter().map(|message| Cow::from(client.bytes_of(message)));
        let messages = json_array(head.chain(kept).chain(rest));
        let mut fields = vec![("messages", messages.as_slice())];
        fields.extend(own.raw("tools").map(|tools| ("tools", tools)));
        match ChatRequest::parse_like(client.with_fields(&fields), own) {
            Ok(request) if request.history().len() == client.history().len() => {
                Self { request: Arc::new(request), client, updates }
            }
            _ => Self::as_it_came(client),
        }
    }
}

impl PreviousRequest {
    /// The client's next request, with as much of this one as may stay. The model does not see the `folded` ranges.
    pub fn steady(&self, client: Arc<ChatRequest>, patterns: &Patterns, folded: &[Range<usize>]) -> SteadyRequest {
        Succession::new(self, &client, patterns, folded)
            .outcome()
            .unwrap_or_else(|| SteadyRequest::as_it_came(client.clone()))
    }

    /// Whether the client has only added messages, and none that could carry a reminder.
    fn is_merely_continued_by(&self, client: &ChatRequest) -> bool {
        let earlier = &self.steady.client;
        client.extends(earlier)
            && (self.steady.is_as_it_came()
                || client.messages()[earlier.messages().len()..].iter().all(|message| message.role != Role::User))
    }
}

fn is_spelt_alike(one: &[Message], other: &[Message]) -> bool {
    one.iter().map(|message| message.spelling).eq(other.iter().map(|message| message.spelling))
}
