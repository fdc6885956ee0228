//! Puts back the history that an agent has replaced by its own summary, so that it stays one conversation.

use std::sync::Arc;

use super::Origin;
use crate::agent::SummaryRequest;
use crate::conversation::agent::{self, Graft};
use crate::conversation::{History, Tenant};
use crate::engine::Call;
use crate::wire::ChatRequest;

pub struct Rejoined {
    pub request: Arc<ChatRequest>,
    pub origin: Origin,
    /// If the agent is asking for a summary now.
    pub summary_request: Option<SummaryRequest>,
    /// The agent's newest compaction.
    pub graft: Option<Arc<Graft>>,
}

pub async fn history(tenant: &Arc<Tenant>, request: Arc<ChatRequest>, call: &Call, origin: Origin) -> Rejoined {
    if let Origin::Branch(_) = origin {
        return Rejoined { request, origin, summary_request: None, graft: None };
    }
    let summary_request = agent::recognise(tenant, &request, call).await;
    // A transcript may quote an earlier summary, but does not go on from it.
    let is_history = summary_request.as_ref().is_none_or(|asked| asked.transcript.is_none());
    let (joined, graft) = if is_history { agent::join(tenant, &request, call).await.unzip() } else { (None, None) };
    let origin = if summary_request.is_some() { Origin::Compaction } else { origin };
    Rejoined { request: joined.unwrap_or(request), origin, summary_request, graft }
}

impl Rejoined {
    /// The most prompt tokens that the agent may be told of. Await it after the turn, which may undo its compaction.
    pub fn size_for_agent(&self, history: &History) -> impl Future<Output = Option<usize>> + use<> {
        let graft = self.graft.clone().filter(|_| self.summary_request.is_none());
        let compacted = graft.map(|graft| (history.clone(), graft));
        async move {
            let (history, graft) = compacted?;
            agent::size_for_agent(&history, &graft).await
        }
    }
}
