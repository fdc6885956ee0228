//! An agent's own compaction: its request is answered from the cache, and what follows stays the same conversation.

mod convert;
mod link;

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Instant;

use axum::response::Response;
use lru::LruCache;
use parking_lot::Mutex;

use self::link::Graft;
use crate::agent::{SummaryRequest, Table};
use crate::config::{AgentCompaction, Config, PrefixMode};
use crate::conversation::{History, model_names};
use crate::digest::Digest;
use crate::engine::{Call, Work};
use crate::pipeline;
use crate::pipeline::answer;
use crate::pipeline::record::{Origin, TurnRecorder};
use crate::server::{App, Refusal};
use crate::wire::ChatRequest;

const ORDINARY: NonZeroUsize = NonZeroUsize::new(16_384).expect("not zero");
/// Each holds a history.
const GRAFTS: NonZeroUsize = NonZeroUsize::new(16).expect("not zero");

/// What is kept for the whole server.
pub struct Agents {
    table: Table,
    settings: AgentCompaction,

    /// When the second of a pair of requests last came.
    last_pair: Mutex<Option<Instant>>,
    /// Places in histories that are known to hold no summary, and those that are known to hold one.
    ordinary: Mutex<LruCache<Digest, ()>>,
    grafts: Mutex<LruCache<Digest, Arc<Graft>>>,
}

/// A client's request, with what its agent's compactions make of it.
pub struct Arrival {
    /// With the history that the agent has summarised put back.
    pub request: Arc<ChatRequest>,
    asked: Option<SummaryRequest>,
    /// The agent's newest compaction.
    graft: Option<Arc<Graft>>,
}

impl Agents {
    pub fn new(config: &Config) -> Self {
        Self {
            table: Table::new(&config.agent_compaction.patterns),
            settings: config.agent_compaction.clone(),

            last_pair: Mutex::default(),
            ordinary: Mutex::new(LruCache::new(ORDINARY)),
            grafts: Mutex::new(LruCache::new(GRAFTS)),
        }
    }

    /// Those that are still wanted are found in the store again.
    pub fn forget(&self) {
        self.grafts.lock().clear();
    }
}

impl Arrival {
    pub async fn of(app: &Arc<App>, request: Arc<ChatRequest>, call: &mut Call) -> Self {
        let asked = app.agents.table.recognise(&request);
        // A transcript may quote an earlier summary, but does not go on from it.
        let is_history = asked.as_ref().is_none_or(|asked| asked.transcript.is_none());
        let joined = if is_history { link::join(app, &request, call).await } else { None };
        let (request, graft) = joined.map_or((request, None), |(request, graft)| (request, Some(graft)));
        call.work = Work::Chat(request.clone());
        Self { request, asked, graft }
    }

    pub fn origin(&self) -> Option<Origin> {
        self.asked.as_ref().map(|_| Origin::Compaction)
    }

    pub async fn respond(self, app: &Arc<App>, call: Call, turn: TurnRecorder) -> Result<Response, Refusal> {
        if let Some(asked) = self.asked {
            return convert::respond(app, &asked, call, turn).await;
        }
        let Some(graft) = self.graft else { return pipeline::respond(app, call, turn).await };
        let history = History::new(app.clone(), turn.conversation, self.request, turn.path.clone(), call.clone());
        let response = pipeline::respond(app, call, turn).await?;
        Ok(match history.size_for_agent(&graft).await {
            Some(tokens) => answer::with_prompt_of_at_most(tokens, response),
            None => response,
        })
    }
}

impl History {
    /// With an exact prefix and no automatic compaction, a prompt is changed only on request.
    fn is_allowed(&self, setting: Option<bool>) -> bool {
        let mode = || self.app.previous.mode(|| model_names(&self.app, &self.request, &self.call));
        setting.unwrap_or_else(|| self.settings.is_auto() || mode() == PrefixMode::Steady)
    }
}
