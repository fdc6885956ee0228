//! Tells a Chat reply again in another API's events, as it arrives.

use std::fmt::Write;

use serde_json::Value;

use super::steps::Steps;
use super::{Ending, Part, Step};
use crate::wire::{BEAT_ID, Reply, error_body};

/// Server-sent events that are ready to go.
#[derive(Default)]
pub struct Events {
    text: String,
    /// How many there have been.
    pub count: usize,
}

/// One API's way of telling a reply.
pub trait Teller {
    fn begin(&self, events: &mut Events);
    /// Shows that the reply is still coming.
    fn beat(&self, events: &mut Events);
    fn step(&self, events: &mut Events, position: usize, part: &Part, step: Step);
    /// Gives the reply as it is sent when not streamed.
    fn end(&self, events: &mut Events, parts: &[Part], ending: &Ending) -> Value;
    /// `body` is a Chat error.
    fn fail(&self, events: &mut Events, body: &Value);
}

pub struct Retelling<T> {
    teller: T,
    events: Events,
    steps: Steps,
    ending: Ending,
    reply: Reply,
    /// The whole reply, or the Chat error that ended it.
    pub outcome: Option<Result<Value, Value>>,
}

impl<T: Teller> Retelling<T> {
    /// `prefill` is the text of a reply that the request ends with.
    pub fn new(teller: T, prefill: String) -> Self {
        let ((mut events, ending, reply), steps) = (Default::default(), Steps::after(prefill));
        teller.begin(&mut events);
        Self { teller, events, steps, ending, reply, outcome: None }
    }

    /// Takes in a whole Chat response, or the data of one event.
    pub fn absorb(&mut self, data: &[u8]) {
        if self.outcome.is_some() {
            return;
        }
        self.reply.absorb(data);
        let page: Value = serde_json::from_slice(data).unwrap_or_default();
        if self.reply.error.is_some() {
            return self.fail(page);
        } else if self.reply.done {
            return self.close();
        }
        let (choice, ending) = (&page["choices"][0], &mut self.ending);
        if let Some(reason) = choice["finish_reason"].as_str() {
            ending.reason = reason.into();
            ending.sequence = choice["matched_stop"].as_str().or(choice["stop_reason"].as_str()).map(Into::into);
        }
        let usage = &page["usage"];
        let reasoning = [&usage["completion_tokens_details"]["reasoning_tokens"], &usage["reasoning_tokens"]];
        ending.reasoning_tokens = reasoning.into_iter().find_map(Value::as_u64).unwrap_or(ending.reasoning_tokens);
        self.steps.absorb(if choice["delta"].is_object() { &choice["delta"] } else { &choice["message"] });
        let before = self.events.count;
        let is_held = self.tell(false);
        if (is_held || page["id"] == BEAT_ID) && self.events.count == before {
            self.teller.beat(&mut self.events);
        }
    }

    /// The Chat reply has no more to come. Unless it is whole, that is a failure.
    pub fn close(&mut self) {
        if self.outcome.is_some() {
            return;
        } else if !self.reply.is_complete(1) || self.ending.reason == "abort" {
            return self.fail(error_body("server_error", "backend_failed", "the engine broke off its answer"));
        }
        self.tell(true);
        self.ending.counts = self.reply.counts;
        self.outcome = Some(Ok(self.teller.end(&mut self.events, &self.steps.parts, &self.ending)));
    }

    /// The events since the last call.
    pub fn take_events(&mut self) -> String {
        std::mem::take(&mut self.events.text)
    }

    /// The reply as a Chat message, once it is whole.
    pub fn message(&self) -> Option<Value> {
        self.outcome.as_ref()?.as_ref().ok()?;
        self.reply.messages().into_iter().next()
    }

    fn tell(&mut self, has_ended: bool) -> bool {
        self.steps.tell(has_ended.then_some(&self.ending), |position, part, step| {
            self.teller.step(&mut self.events, position, part, step)
        })
    }

    fn fail(&mut self, body: Value) {
        self.teller.fail(&mut self.events, &body);
        self.outcome = Some(Err(body));
    }
}

impl Events {
    /// Both APIs name an event in its data too.
    pub fn push(&mut self, name: &str, fields: Value) {
        let fields = if let Value::Object(fields) = fields { fields } else { Default::default() };
        let data: Value = [("type".to_owned(), name.into())].into_iter().chain(fields).collect();
        _ = write!(self.text, "event: {name}\ndata: {data}\n\n");
        self.count += 1;
    }
}
