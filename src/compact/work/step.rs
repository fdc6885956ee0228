//! Pairs each call with its result, and tells the person's messages from an agent's.

use serde_json::Value;

use super::call::Call;
use super::{Deed, text_call};
use crate::wire::{ChatRequest, Role, text_of, untrimmed_text};

/// A tool says within this many bytes that it has not done what it was asked.
const VERDICT: usize = 200;
const SUCCESSES: [&str; 8] = ["success", "applied", "updated", "edited", "created", "wrote", "saved", "done"];
const REFUSALS: [&str; 15] = [
    "was not",
    "not applied",
    "no change",
    "error",
    "fail",
    "not found",
    "no such file",
    "not exist",
    "could not",
    "cannot",
    "denied",
    "rejected",
    "n't want",
    "no replacement",
    "abort",
];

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
    /// With its position. `None` if it has none among these messages.
    pub result: Option<(usize, String)>,
    id: Value,
}

impl Work {
    /// Of the messages at these positions. They are parsed one at a time, as each then takes many times its bytes.
    pub fn of(request: &ChatRequest, places: impl Iterator<Item = usize>) -> Self {
        let (mut work, mut newest) = (Self::default(), 0);
        for at in places {
            let message = request.value_of(&request.history()[at]);
            match request.history()[at].role {
                Role::Assistant => {
                    newest = work.steps.len();
                    work.add_reply(request, at, &message);
                }
                Role::Tool => {
                    let mut open = work.steps[newest..].iter_mut().filter(|step| step.result.is_none());
                    let step =
                        open.find(|step| step.id == message["tool_call_id"] || message["tool_call_id"].is_null());
                    step.into_iter().for_each(|step| step.result = Some((at, untrimmed_text(&message).into())));
                }
                Role::User if is_result(request, at) => {
                    let text = text_of(&message);
                    work.prompts.extend(text_call::persons_words(&text).into_iter().map(|words| (at, words.into())));
                    // Where one result answers several calls, nothing says which part is whose.
                    let is_only = work.steps.len() == newest + 1;
                    for (index, step) in
                        work.steps[newest..].iter_mut().enumerate().filter(|(_, step)| step.at + 1 == at)
                    {
                        step.deeds.retain(|deed| is_only || !matches!(deed, Deed::Read { .. } | Deed::Search { .. }));
                        step.result = Some((at, if index == 0 { text.clone() } else { String::new() }));
                    }
                }
                Role::User => work.prompts.push((at, text_of(&message))),
                Role::System | Role::Other => {}
            }
        }
        work
    }

    fn add_reply(&mut self, request: &ChatRequest, at: usize, reply: &Value) {
        let (text, listed) = (text_of(reply), reply["tool_calls"].as_array().into_iter().flatten());
        let mut calls = Vec::from_iter(listed.map(|call| (call["id"].clone(), Call::of(&call["function"]))));
        if calls.is_empty() && at + 1 < request.history().len() && is_result(request, at + 1) {
            calls.extend(text_call::calls_in(&text).into_iter().map(|call| (Value::Null, call)));
        }
        let step = |(id, call)| Step { at, deeds: Deed::all_of(&call), call, result: None, id };
        self.steps.extend(calls.into_iter().map(step));
        self.remarks.push((at, text));
    }
}

/// Whether the message at this position is a tool's output, under whichever role.
pub fn is_result(request: &ChatRequest, at: usize) -> bool {
    let history = request.history();
    let reply = at.checked_sub(1).map(|before| &history[before]).filter(|before| before.role == Role::Assistant);
    match (history[at].role, reply) {
        (Role::User, Some(reply)) if !history[at].is_command && !reply.is_own_answer && !request.has_tools() => {
            text_call::answers(&request.text_of(reply), &request.text_of(&history[at]))
        }
        (role, _) => role == Role::Tool,
    }
}

impl Step {
    pub fn output(&self) -> &str {
        self.result.as_ref().map_or("", |(_, text)| text)
    }

    /// Whether its result is the text of files, which may speak of any error.
    pub fn shows_files(&self) -> bool {
        let is_run = self.deeds.iter().any(|deed| matches!(deed, Deed::Run(_)));
        let shows = |deed: &Deed| match deed {
            Deed::Read { .. } | Deed::Search { .. } => true,
            Deed::Run(_) => false,
            _ => !is_run,
        };
        self.deeds.iter().any(shows) && !self.is_refused()
    }

    /// Whether the tool says that it could not read or change the file.
    pub fn is_refused(&self) -> bool {
        let output = self.output();
        let lines = output[..output.floor_char_boundary(VERDICT)].lines().map(|line| line.trim_start_matches(' '));
        let said = lines.take_while(|line| !line.starts_with(|c: char| c.is_ascii_digit())).take(3);
        // A file's name may have any of these words, and so may its text.
        let words = said
            .flat_map(str::split_whitespace)
            .filter(|word| !word.trim_end_matches('.').contains(['/', '.']) || word.contains('>'));
        let said = Vec::from_iter(words).join(" ").to_lowercase();
        let is_change = self.deeds.iter().any(|deed| deed.changed_path().is_some());
        // An editor may go on to list the errors that a change has caused.
        let first = |words: &[&str]| words.iter().filter_map(|words| said.find(words)).min().unwrap_or(usize::MAX);
        (is_change || output.len() <= 2 * VERDICT) && first(&REFUSALS) < first(&SUCCESSES)
    }
}
