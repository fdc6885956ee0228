//! Puts a question of keepwarm's own to the model, beside a conversation.

use std::sync::Arc;
use std::time::Instant;

use crate::clock;
use crate::compact::appended;
use crate::conversation::History;
use crate::engine::{Call, Sent, Work, whole};
use crate::plan::Ending;
use crate::tree::Kind;
use crate::turn::{Gain, Means, Outcome, Purpose, Turn};
use crate::wire::{ChatRequest, Fields, Habits, Reply, Role, complaint, overflow};

#[derive(Debug, thiserror::Error)]
pub enum Unanswered {
    #[error("the request was too long for the engine")]
    TooLong,
    #[error("{0}")]
    Other(String),
}

/// Appends `question` to `base`, which should be what the engine has cached.
pub async fn consult(
    history: &History,
    base: &ChatRequest,
    question: &str,
    tokens: usize,
    sampler: Fields,
) -> Result<Reply, Unanswered> {
    let is_loop_closed = history.backend().is_some_and(|backend| backend.has_read_ahead(history.conversation.0));
    let habits = match history.backend() {
        Some(backend) => backend.habits(&history.call, base).await,
        None => Habits::assumed(base),
    };
    let request = ChatRequest::parse(appended(base, question, tokens, habits, is_loop_closed));
    let request = Arc::new(request.map_err(|error| Unanswered::Other(error.to_string()))?.sent_with(sampler));
    let line = base.messages().iter().rposition(|message| message.role == Role::Assistant);
    let call = Call {
        work: Work::Chat(request),
        is_own: true,
        aside: line,
        conversation: Some(history.conversation.0),
        ..history.call.clone()
    };
    let timeout = history.settings.compaction.timeout().0;
    let late =
        || format!("the engine did not answer within {} (`compaction.timeout`)", humantime::format_duration(timeout));
    tokio::time::timeout(timeout, ask(history, &call)).await.map_err(|_| Unanswered::Other(late()))?
}

async fn ask(history: &History, call: &Call) -> Result<Reply, Unanswered> {
    let (started, since) = (clock::now(), Instant::now());
    let Sent { response, ticket } =
        history.tenant.fleet.send(call).await.map_err(|error| Unanswered::Other(error.to_string()))?;
    let status = response.status();
    let body = whole(response).await.map_err(|_| Unanswered::Other("the engine broke off its answer".into()))?;
    if overflow(status.as_u16(), &body).is_some() {
        return Err(Unanswered::TooLong);
    } else if !status.is_success() {
        return Err(Unanswered::Other(format!("the engine answered {status}: “{}”", complaint(&body))));
    }
    let mut reply = Reply::default();
    reply.absorb(&body);
    let mut counts = reply.counts;
    let with_tool_call = history.request.history().last().is_some_and(|last| last.role == Role::Tool);
    let receipt = ticket.close(Some(Ending::Answered { counts, with_tool_call }), counts);
    counts.cached = receipt.cached;
    let read = counts.prompt.zip(counts.cached).map(|(prompt, cached)| prompt - cached).filter(|read| *read > 0);
    let lost = |read: usize| Gain { tokens: -(read as isize), means: Means::Converted };
    let turn = Turn {
        conversation: history.conversation,
        tenant: history.tenant.account.name.clone(),
        kind: Kind::Chat,
        moves_leaf: false,
        steady: history.steady.clone(),
        path: history.path.clone(),
        replies: Vec::new(),
        lessons: Vec::new(),
        written: Vec::new(),
        backend: receipt.backend.name.clone(),
        model: receipt.model,
        purpose: Purpose::Compact,
        outcome: Outcome::Complete,
        started,
        first_token: None,
        duration: since.elapsed().as_secs_f64(),
        counts,
        miss: None,
        // Its client would not have waited for this without keepwarm.
        gain: read.filter(|_| history.tenant.running.has_request(history.conversation)).map(lost),
        pace: receipt.pace,
        queued: receipt.queued,
        error: None,
        changes: receipt.changes,
    };
    history.tenant.metrics.turn(&turn);
    history.tenant.store.record(turn, None);
    Ok(reply)
}
