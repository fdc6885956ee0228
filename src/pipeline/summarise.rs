//! Answers an agent's own request for a summary from the cached conversation, where that is cheaper.

use serde_json::Value;

use super::{Answer, TurnRecorder};
use crate::agent::SummaryRequest;
use crate::clock;
use crate::conversation::History;
use crate::conversation::agent::{self, Converted};
use crate::turn::{Gain, Means};
use crate::wire::written_reply;

pub enum Summarised {
    /// The pages of the reply.
    Done(Vec<Value>),
    /// The request goes on. If it is for a summary, that will be of one of these branches.
    Left(Vec<History>),
}

pub async fn from_cache(turn: &mut TurnRecorder, asked: Option<&SummaryRequest>) -> Summarised {
    let Some(asked) = asked else { return Summarised::Left(Vec::new()) };
    let ((branches, converted), name) = (agent::convert(&turn.history, asked).await, &asked.pattern.name.0);
    match converted {
        Ok(Converted { summary, is_cut, spared, pace, change }) => {
            (turn.gain, turn.pace) = (Some(Gain { tokens: spared as isize, means: Means::Converted }), pace);
            tracing::info!("{name}'s compaction: {change}");
            turn.changes.push(format!("{name}'s compaction: {change}"));
            agent::remember(&branches, &summary).await;
            let request = &turn.history.request;
            // What the agent sent, since it takes a large count for a reason to compact.
            let tokens = asked.transcript.as_ref().map_or(1, |_| request.size() / 4);
            let model: String = request.get("model").unwrap_or_default();
            Summarised::Done(written_reply(&model, (&summary, is_cut), tokens, request.streams(), clock::now()))
        }
        Err(reason) => {
            tracing::info!("{name}'s compaction is not converted: {reason}");
            Summarised::Left(branches)
        }
    }
}

/// Notes what the engine writes as a summary of these branches, so that it is known when the agent goes on from it.
pub async fn remembering(answer: Answer, branches: Vec<History>) -> Answer {
    if branches.is_empty() {
        return answer;
    }
    answer.on_complete(async move |summary| agent::remember(&branches, &summary).await).await
}
