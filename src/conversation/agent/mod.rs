//! An agent's own compaction: its request is answered from the cache, and what follows stays the same conversation.

mod convert;
mod link;
mod recognise;

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Instant;

use lru::LruCache;
use parking_lot::Mutex;

pub use self::convert::{Converted, convert};
pub use self::link::{Graft, join, lay, remember, size_for_agent};
pub use self::recognise::recognise;
use super::settings::ModelSettings;
use crate::agent::Table;
use crate::config::{AgentCompaction, Config, PrefixMode};
use crate::digest::Digest;

const ORDINARY: NonZeroUsize = NonZeroUsize::new(16_384).expect("not zero");
/// Each holds a history.
const GRAFTS: NonZeroUsize = NonZeroUsize::new(16).expect("not zero");

/// What one tenant keeps in memory for that.
pub struct Agents {
    table: Table,
    settings: AgentCompaction,
    /// When the second of a pair of requests last came.
    last_pair: Mutex<Option<Instant>>,
    /// Places in histories that are known to hold no summary, and those that are known to hold one.
    ordinary: Mutex<LruCache<Digest, ()>>,
    grafts: Mutex<LruCache<Digest, Arc<Graft>>>,
    /// Those whose clues have been stored.
    taught: Mutex<LruCache<Digest, ()>>,
}

impl Agents {
    pub fn new(config: &Config) -> Self {
        Self {
            table: Table::new(&config.agent_compaction.patterns),
            settings: config.agent_compaction.clone(),
            last_pair: Mutex::default(),
            ordinary: Mutex::new(LruCache::new(ORDINARY)),
            grafts: Mutex::new(LruCache::new(GRAFTS)),
            taught: Mutex::new(LruCache::new(GRAFTS)),
        }
    }

    /// Those that are still wanted are found in the store again.
    pub fn forget(&self) {
        self.grafts.lock().clear();
    }
}

/// With an exact prefix and no automatic compaction, a prompt is changed only on request.
fn is_allowed(settings: &ModelSettings, setting: Option<bool>) -> bool {
    setting.unwrap_or(settings.compaction.is_auto() || settings.prefix_mode == PrefixMode::Steady)
}
