//! Sends a prompt to the engine that can answer it soonest.

use std::sync::Arc;

use super::{Answer, Body, TurnRecorder};
use crate::conversation::Prompt;
use crate::engine::{Call, Sent, Unsent, Work};
use crate::turn::Outcome;
use crate::view::View;
use crate::wire::mend::Remedy;
use crate::wire::{as_error, explanation};

pub enum Sending {
    Accepted(Box<Sent>),
    Refused(Answer),
}

impl Sending {
    /// The status and the words of a refusal that is not for the prompt's length.
    pub fn objection(&self) -> Option<(u16, String)> {
        let Self::Refused(refusal @ Answer { status, body: Body::Whole(body), .. }) = self else { return None };
        refusal.overflow().is_none().then(|| (status.as_u16(), explanation(&as_error(body)).into()))
    }
}

pub async fn upstream(turn: &mut TurnRecorder, prompt: Prompt) -> Result<Sending, Unsent> {
    let callable = turn.history.steady.callable().map(|fields| Arc::new(prompt.shown.sent_with(fields)));
    let call = Call { work: Work::Chat(callable.unwrap_or_else(|| prompt.shown.clone())), ..turn.history.call.clone() };
    let changes = View::changes(&turn.history.steady.request, &prompt.standing);
    turn.prompt = Some(prompt);
    let sent = turn.history.tenant.fleet.send(&call).await.inspect_err(|error| {
        turn.error = Some(error.to_string());
        turn.finish(if matches!(error, Unsent::Lost { .. }) { Outcome::Cut } else { Outcome::Unreachable });
    })?;
    if sent.response.status().is_success() {
        turn.error = None;
        turn.changes.extend(turn.history.steady.changes().into_iter().chain(changes));
        return Ok(Sending::Accepted(sent.into()));
    }
    let (refusal, mut ticket) = (Answer::refusal(sent.response).await, sent.ticket);
    turn.error = Some(refusal.complaint());
    let refusal = Sending::Refused(refusal);
    if refusal.objection().is_some_and(|(status, words)| Remedy::ALL.iter().any(|one| one.fits(status, &words))) {
        ticket.note_unread();
    }
    // The claim on the engine is given up now, or a summary would wait behind it.
    turn.refused_by(ticket);
    Ok(refusal)
}
