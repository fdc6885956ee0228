//! The steady prefix: what the model has read already stands in for a client's small changes to it. No I/O.

mod churn;
mod difference;
mod edits;
mod lists;
mod patterns;
mod repeat;
mod rules;
mod shared;
mod succession;
mod toolset;
mod topic;
mod update;
mod whole;
pub mod withdrawal;
mod wrapping;

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use serde_json::Value;

pub use self::churn::Churn;
pub use self::difference::Difference;
pub use self::edits::{Before, Edits, News, Restless};
pub use self::patterns::Patterns;
use self::repeat::LARGE;
use self::succession::Succession;
pub use self::update::Update;
pub use self::whole::{Shortened, Whole};
use crate::wire::{ChatRequest, Fields, Message, Role, json_array, tools};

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
    /// The engine's reply, if it has tool calls or reasoning, and its meaning.
    pub reply: Option<(Arc<Value>, Message)>,
}

/// What is known of a request's branch beyond the previous request.
#[derive(Default)]
pub struct Circumstances<'a> {
    /// The ranges of the history that the model does not see.
    pub folded: &'a [Range<usize>],
    /// The client has taken something back. What it has dropped may say the same, and it can no longer correct that.
    pub has_withdrawn: bool,
    pub churn: Arc<Churn>,
    /// The engine can show other tools than those that may be called.
    pub parts_tools: bool,
}

impl SteadyRequest {
    pub fn as_it_came(client: Arc<ChatRequest>) -> Self {
        Self { request: client.clone(), client, updates: Vec::new() }
    }

    pub fn is_as_it_came(&self) -> bool {
        Arc::ptr_eq(&self.client, &self.request) && self.updates.is_empty()
    }

    /// With the client's own text, for a prompt that must be read again anyway. A head that says the same stays, as the
    /// engine may still have it.
    pub fn settled(&self) -> Self {
        match self
            .updates
            .iter()
            .any(|update| update.tool().is_some() || (update.place.is_none() && update.is_of_text()))
        {
            true => Self::as_it_came(self.client.clone()),
            false => self.spliced(self.client.clone(), Vec::new(), Vec::new()),
        }
    }

    /// The fields that let the model call the client's tools, if those are not the ones that it is shown.
    pub fn callable(&self) -> Option<Fields> {
        self.updates.iter().any(|update| update.tool().is_some()).then(|| tools::apart(&self.request, &self.client))?
    }

    /// Where the model is to find a block that has been left off the newest prompt.
    pub fn only_copy(&self) -> Option<usize> {
        let pairs = self.client.history().iter().zip(self.request.history()).enumerate().rev();
        let mut prompts = pairs.filter(|(_, (sent, _))| sent.role == Role::User);
        prompts.next().filter(|(_, (sent, read))| sent.weight >= read.weight + LARGE)?;
        prompts.find(|(_, (sent, read))| read.weight >= sent.weight + LARGE).map(|(at, _)| at)
    }

    /// Whether it starts as `earlier` does.
    pub fn has_head_of(&self, earlier: &Self) -> bool {
        self.request.tools() == earlier.request.tools() && is_spelt_alike(self.request.head(), earlier.request.head())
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
    /// The client's next request, with as much of this one as may stay.
    pub fn steady(
        &self,
        client: Arc<ChatRequest>,
        patterns: &Patterns,
        circumstances: &Circumstances<'_>,
    ) -> SteadyRequest {
        Succession::new(self, &client, patterns, circumstances)
            .outcome()
            .unwrap_or_else(|| SteadyRequest::as_it_came(client.clone()))
    }
}

fn is_spelt_alike(one: &[Message], other: &[Message]) -> bool {
    one.iter().map(|message| message.spelling).eq(other.iter().map(|message| message.spelling))
}
