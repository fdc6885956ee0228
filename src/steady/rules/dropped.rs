//! What a client has dropped only to save room: an old result or image, or a reply's reasoning.

use serde_json::Value;

use super::spelling::{bare, same_extras};
use super::{Change, Place, Verdict};
use crate::steady::withdrawal::is_blanked;
use crate::wire::{REASONING, Role};

pub fn judge(change: &Change<'_>) -> Option<Verdict> {
    let (Place::Message { at, old, new }, context) = (&change.place, change.context) else { return None };
    let is_dropped = || match new.message.role {
        Role::Assistant => {
            let unreasoned = bare(old.value.clone(), &REASONING);
            old.message.meaning == new.message.meaning
                && old.message.has_reasoning
                && same_extras(&unreasoned, &new.value)
        }
        _ => context.is_answered(*at) && is_blanked(&old.value, &new.value),
    };
    (context.keeps_dropped && old.message.role == new.message.role && !context.is_folded(*at) && is_dropped())
        .then_some(Verdict::Keep)
}

/// Gives the client's echo of a reply the reasoning that the engine wrote.
pub fn restore_reasoning(reply: &Value, echo: &mut Value) {
    let is_inline = echo["content"].as_str().is_some_and(|text| text.contains("</think>"));
    let Some(fields) = echo.as_object_mut().filter(|_| !is_inline) else { return };
    let written = REASONING.into_iter().filter(|name| reply[name].as_str().is_some_and(|text| !text.is_empty()));
    fields.extend(written.map(|name| (name.into(), reply[name].clone())));
}
