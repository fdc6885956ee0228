//! Pairs each call with its result, and tells the person's messages from an agent's.

use serde_json::Value;

use super::call::Call;
use super::output::Output;
use super::{Deed, results, text_call};
use crate::wire::{ChatRequest, Role, text_of, untrimmed_text};

#[derive(Default)]
pub struct Work {
    pub steps: Vec<Step>,
    /// By position: the person's messages, and what the model said beside its calls.
    pub prompts: Vec<(usize, String)>,
    pub remarks: Vec<(usize, String)>,
}

pub struct Step {
    /// The position of the reply that has the call.
    pub at: usize,
    pub call: Call,
    pub deeds: Vec<Deed>,
    /// `None` if it has none among these messages.
    pub output: Option<Output>,
    id: Value,
}

impl Work {
    /// Of the messages at these positions, each with whether its words count or only its calls. They are parsed one at a
    /// time, as each then takes many times its bytes.
    pub fn of(request: &ChatRequest, places: &[(usize, bool)]) -> Self {
        let (mut work, mut newest, is_result) = (Self::default(), 0, results(request));
        for &(at, has_words) in places {
            let message = request.value_of(&request.history()[at]);
            match request.history()[at].role {
                Role::Assistant => {
                    newest = work.steps.len();
                    work.add_calls(at, &message, is_result.get(at + 1) == Some(&true));
                    work.remarks.extend(has_words.then(|| (at, text_of(&message))));
                }
                _ if is_result[at] => work.add_result(newest, at, &message),
                Role::User => work.prompts.push((at, text_of(&message))),
                _ => {}
            }
        }
        work
    }

    fn add_calls(&mut self, at: usize, reply: &Value, is_answered: bool) {
        let listed = reply["tool_calls"].as_array().into_iter().flatten();
        let mut calls = Vec::from_iter(listed.map(|call| (call["id"].clone(), Call::of(&call["function"]))));
        if calls.is_empty() && is_answered {
            calls.extend(text_call::calls_in(&text_of(reply)).into_iter().map(|call| (Value::Null, call)));
        }
        let step = |(id, call)| Step { at, deeds: Deed::all_of(&call), call, output: None, id };
        self.steps.extend(calls.into_iter().map(step));
    }

    /// The steps from `newest` on are those of the last reply.
    fn add_result(&mut self, newest: usize, at: usize, message: &Value) {
        let (text, id) = (untrimmed_text(message), &message["tool_call_id"]);
        let mut open = Vec::from_iter(
            self.steps[newest..].iter_mut().filter(|step| step.output.is_none() && (id.is_null() || step.id == *id)),
        );
        open.truncate(if message["role"] == "user" { usize::MAX } else { 1 });
        // Where one result answers several calls, nothing says which part is whose.
        let is_shared = open.len() > 1;
        for (index, step) in open.into_iter().enumerate() {
            let shown = step.deeds.iter_mut().filter(|deed| is_shared && deed.only_looks());
            shown.for_each(|deed| *deed = Deed::Look);
            // A file or a program could claim to speak for the person.
            let words = step
                .deeds
                .is_empty()
                .then(|| text_call::persons_words(&text))
                .filter(|_| index == 0 && step.asks_person());
            self.prompts.extend(words.into_iter().flatten().map(|words| (at, words.into())));
            step.output = Some(Output::of(at, if index == 0 { &text } else { "" }));
        }
    }
}

impl Step {
    /// Whether its result is the text of files, which may speak of any error.
    pub fn shows_files(&self) -> bool {
        let is_run = self.deeds.iter().any(|deed| matches!(deed, Deed::Run(_)));
        let shows = |deed: &Deed| deed.only_looks() || (!is_run && deed.changed_path().is_some());
        self.deeds.iter().any(shows) && !self.is_refused()
    }

    /// Whether the tool says that it could not read or change the file.
    pub fn is_refused(&self) -> bool {
        let is_change = self.deeds.iter().any(|deed| deed.changed_path().is_some());
        self.output
            .as_ref()
            .is_some_and(|output| if is_change { output.refuses_change() } else { output.refuses_reading() })
    }

    /// Whether it hands the turn to the person, whose answer some agents give as its result.
    fn asks_person(&self) -> bool {
        let name = self.call.name.to_lowercase();
        ["ask", "question", "complet", "finish", "respon"]
            .iter()
            .any(|word| name.split('_').any(|part| part.starts_with(word)))
    }
}
