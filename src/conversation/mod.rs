//! What can be done with conversations: compacting, commands, recall, file rewinds, warming, forgetting.
//!
//! A [`Tenant`] has one API key's conversations, and a [`History`] is one path through one of them. All the rest are
//! functions over these two.

mod account;
pub mod agent;
pub mod announce;
pub mod branch;
pub mod caps;
pub mod carry;
pub mod command;
pub mod compaction;
mod consult;
pub mod debt;
pub mod drawing;
mod error;
pub mod files;
pub mod forget;
pub mod gain;
mod goto;
mod history;
pub mod kept;
pub mod launches;
mod layers;
pub mod lineage;
mod logs;
pub mod memory;
pub mod mend;
pub mod miss;
pub mod news;
pub mod orders;
pub mod outline;
pub mod previous;
pub mod put_back;
pub mod recall;
mod running;
mod settings;
pub mod settle_later;
mod shown;
pub mod status;
mod walk;
pub mod warm;
mod why;

use std::sync::Arc;

pub use self::account::Account;
pub use self::error::{Error, FoldError};
use self::history::Actions;
pub use self::history::{History, Prompt};
use self::logs::Logs;
use self::memory::Memory;
use self::previous::PreviousRequests;
use self::running::Running;
use self::settings::{ModelSettings, Settings};
use crate::aside;
use crate::config::Config;
use crate::digest::Digest;
use crate::engine::{Call, Fleet};
use crate::store::{self, Replay, Store, StoreError};
use crate::telemetry::Metrics;
use crate::tree::ConversationId;
use crate::wire::{ChatRequest, Recents};

/// One account's conversations, and what is kept in memory about them. The engines and the metrics are shared.
pub struct Tenant {
    pub account: Account,
    pub settings: Settings,
    pub fleet: Arc<Fleet>,
    pub store: Arc<Store>,
    pub metrics: Arc<Metrics>,
    pub recents: Recents,
    pub memory: Arc<Memory>,
    pub previous: PreviousRequests,
    pub running: Running,
    pub files: files::Files,
    pub agents: agent::Agents,
    pub launches: launches::Launches,
    pub logs: Logs,
    /// Held by the one forgetting that may be under way.
    forgetting: tokio::sync::Mutex<()>,
}

impl Tenant {
    pub fn new(config: &Config, account: Account, fleet: Arc<Fleet>, store: Arc<Store>, metrics: Arc<Metrics>) -> Self {
        Self {
            settings: Settings::new(config),
            recents: Recents::default(),
            memory: Arc::default(),
            previous: PreviousRequests::new(config),
            running: Running::default(),
            files: files::Files::new(config, &account),
            agents: agent::Agents::new(config),
            launches: launches::Launches::new(config),
            logs: Logs::new(store.clone()),
            forgetting: tokio::sync::Mutex::default(),
            account,
            fleet,
            store,
            metrics,
        }
    }

    /// The request that leads to a node, or to a conversation's leaf.
    pub async fn replay(&self, id: String) -> Result<Replay, StoreError> {
        let replay = self.store.run(move |db| store::replay(db, store::resolve(db, &id)?)).await?;
        aside::go_if_large(replay.request.body().len(), 0).await;
        Ok(replay)
    }

    /// Hides the id of another key's conversation. The engines are shared, and so is what they say of their work.
    pub async fn hide_foreign(&self, conversation: &mut Option<Digest>) {
        let Some(id) = conversation.filter(|_| !self.account.is_alone()).map(ConversationId) else { return };
        if !self.previous.knows(id) && self.store.home(id).await.is_none() {
            *conversation = None;
        }
    }

    /// By the client's name for the model, and then the backend's.
    fn settings_for(&self, request: &ChatRequest, call: &Call) -> ModelSettings {
        self.settings.for_model(|| {
            let asked: Option<String> = request.get("model");
            asked.clone().into_iter().chain(self.fleet.first_for(call).map(|backend| backend.label(asked))).collect()
        })
    }
}
