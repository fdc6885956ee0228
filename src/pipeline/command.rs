//! Answers a chat command in the model's place; or, if the agent is at work, before the model goes on.

use serde_json::Value;

use super::TurnRecorder;
use crate::clock;
use crate::conversation::{announce, command};
use crate::wire::{own_reply, preface};

pub enum Obeyed {
    /// The pages of the reply.
    Answered(Vec<Value>),
    /// The request goes on, with these answers for its reply.
    InPassing(Vec<String>),
}

/// Only a person's own conversation takes any.
pub async fn obey(turn: &mut TurnRecorder) -> Obeyed {
    let (history, mut answers) = (&turn.history, Vec::new());
    if !turn.identity.is_persons() {
        return Obeyed::InPassing(answers);
    }
    let mut pending = command::pending(history, turn.earlier.as_deref()).await;
    let last = pending.pop_if(|last| last.ends_the_turn);
    for typed in pending {
        answers.push(command::obey_in_passing(history, typed).await);
    }
    let Some(last) = last else { return Obeyed::InPassing(answers) };
    let (answer, tokens) = command::obey(history, last.command).await;
    answers.push(answer);
    // It leaves the conversation at home on its backend.
    turn.home = history.backend().map(|backend| backend.name.clone());
    let model: String = history.request.get("model").unwrap_or_default();
    let mark = history.conversation.0.then(history.path.tip().0);
    Obeyed::Answered(own_reply(&model, (&answers.join("\n\n"), mark), tokens, history.request.streams(), clock::now()))
}

/// What goes before the model's reply. Call once the folds are settled.
pub fn preface(turn: &TurnRecorder, mut answers: Vec<String>) -> Option<String> {
    answers.extend(turn.identity.is_persons().then(|| announce::new_fold(&turn.history)).flatten());
    (!answers.is_empty() && preface::has_room(&turn.history.request)).then(|| preface::written(&answers.join("\n\n")))
}
