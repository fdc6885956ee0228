//! The way of a chat request, from its body to its record. Each stage is a file, and only this one calls them.

mod answer;
mod carry;
mod command;
mod fit;
mod identify;
mod mend;
mod parse;
mod record;
mod rejoin;
mod relay;
mod send;
mod steady;
mod summarise;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

pub use self::answer::{Answer, Body};
use self::command::Obeyed;
pub use self::identify::Origin;
use self::record::TurnRecorder;
use self::send::Sending;
use self::summarise::Summarised;
use crate::aside;
use crate::conversation::{Error, Tenant};
use crate::engine::{Call, Unsent, Work};
use crate::store::{self, StoreError};
use crate::tree::{ConversationId, NodeId};
use crate::turn::Outcome;
use crate::wire::{BadRequest, ChatRequest};

/// A request that has its place in a conversation, and has not been answered yet. Dropping `answer` hangs up.
pub struct Accepted<F> {
    pub conversation: ConversationId,
    pub node: NodeId,
    pub request: Arc<ChatRequest>,
    pub answer: F,
}

#[derive(Serialize, Deserialize, utoipa::ToSchema)]
pub struct Imported {
    pub conversation: ConversationId,
    pub node: NodeId,
    pub messages: usize,
}

/// `changes` are what has been done to the request on its way here, in words.
pub async fn serve(
    tenant: Arc<Tenant>,
    body: Bytes,
    call: Call,
    origin: Origin,
    changes: Vec<String>,
) -> Result<Accepted<impl Future<Output = Result<Answer, Unsent>> + Send + use<>>, BadRequest> {
    let request = parse::body(&tenant, body, origin)?;
    aside::go_if_large(request.body().len(), request.unseen()).await;
    let rejoined = rejoin::history(&tenant, request, &call, origin).await;
    aside::go_if_large(rejoined.request.body().len(), 0).await;
    let (sent, is_grafted) = (rejoined.request.clone(), rejoined.graft.is_some());
    let (history, identity) = identify::conversation(tenant, sent, call, rejoined.origin, is_grafted).await;
    let (conversation, node, request) = (history.conversation, history.path.tip(), history.request.clone());
    // From here on the turn is recorded, however it ends.
    let mut turn = TurnRecorder::begin(history, identity);
    turn.changes.extend(changes);

    turn.sent = rejoined.request.clone();

    let answer = async move {
        turn.history.learn_habits().await;
        carry::state(&mut turn, &rejoined).await;
        let summarised = match summarise::from_cache(&mut turn, rejoined.summary_request.as_ref()).await {
            Summarised::Done(pages) => return Ok(relay::own(&pages, turn)),
            Summarised::Left(branches) => branches,
        };
        steady::prefix(&mut turn).await;
        let (agents_tokens, mut own_tokens) = (rejoined.size_for_agent(&turn.history), None);

        let answer = match command::obey(&mut turn).await {
            Obeyed::Answered(pages) => relay::stored(&pages, turn).await,
            Obeyed::InPassing(answers) => {
                let prompt = fit::context(&mut turn).await;
                let sent = send::upstream(&mut turn, prompt).await?;
                let mut sent = Box::pin(mend::if_refused(&mut turn, sent)).await?;
                if let Sending::Refused(refusal) = &sent
                    && let Some(limit) = refusal.overflow()
                    && let Some(prompt) = fit::after_overflow(&mut turn, &rejoined.request, limit).await
                {
                    sent = send::upstream(&mut turn, prompt).await?;
                }
                own_tokens = fit::own_tokens(&mut turn, &rejoined.request).await;
                let preface = command::preface(&turn, answers);
                relay::reply(sent, turn).await?.with_preface(preface)
            }
        };
        Ok(summarise::remembering(answer, summarised).await.with_prompt_of_at_most(agents_tokens.await.or(own_tokens)))
    };
    Ok(Accepted { conversation, node, request, answer })
}

/// Takes in a request from a file as a turn that went to no engine.
pub async fn import(tenant: Arc<Tenant>, file: &[u8]) -> Result<Imported, Error> {
    let request = parse::file(&tenant, file)?;
    let (call, messages) = (Call::own(request.clone(), None), request.messages().len());
    let (history, identity) = identify::conversation(tenant.clone(), request, call, Origin::Import, false).await;
    let (conversation, node) = (history.conversation, history.path.tip());
    TurnRecorder::begin(history, identity).finish(Outcome::Imported);
    // Reading it back shows that it has been stored.
    let stored = tenant.store.run(move |db| store::place(db, conversation, node)).await?;
    stored.ok_or_else(|| StoreError::Unwritable("see keepwarm's log".into()))?;
    Ok(Imported { conversation, node, messages })
}

/// The tokens of a body as it came, by the engine that it would go to.
pub async fn count(tenant: &Tenant, body: Bytes, call: Call) -> Result<Result<usize, Unsent>, BadRequest> {
    let request = parse::body(tenant, body, Origin::Client)?;
    let call = Call { work: Work::Chat(request.clone()), ..call };
    Ok(match tenant.fleet.first_for(&call).or(tenant.fleet.backends.first()) {
        Some(backend) => Ok(backend.count(&call, &request).await),
        None => Err(Unsent::Unavailable("there is no backend".into())),
    })
}
