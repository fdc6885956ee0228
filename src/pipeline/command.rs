//! Answers a chat command in the model's place.

use serde_json::Value;

use super::TurnRecorder;
use crate::clock;
use crate::conversation::command;
use crate::wire::own_reply;

/// Gives the pages of the reply, if the request ends with a command. Only a person's own conversation takes any.
pub async fn obey(turn: &mut TurnRecorder) -> Option<Vec<Value>> {
    let history = &turn.history;
    let typed = command::at_end(history).await.filter(|_| turn.identity.is_persons())?;
    let (answer, tokens) = command::obey(history, typed).await;
    // It leaves the conversation at home on its backend.
    turn.home = history.backend().map(|backend| backend.name.clone());
    let model: String = history.request.get("model").unwrap_or_default();
    Some(own_reply(
        &model,
        (&answer, history.conversation.0.then(history.path.tip().0)),
        tokens,
        history.request.streams(),
        clock::now(),
    ))
}
