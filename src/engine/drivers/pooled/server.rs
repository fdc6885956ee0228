//! What differs between the engines that have a pool, and the calls that are built on that.

use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use lru::LruCache;
use parking_lot::Mutex;
use reqwest::header::{HeaderMap, HeaderName};

use crate::digest::Digest;
use crate::engine::drivers::Description;
use crate::engine::link::{EngineError, Link, fetch, optional};
use crate::plan::{Token, shared};
use crate::wire::{ChatRequest, Counts, stand_in};

const RANK: HeaderName = HeaderName::from_static("x-data-parallel-rank");
const MOST_STATES: NonZeroUsize = NonZeroUsize::MIN.saturating_add(255);

#[async_trait]
pub trait Server: Send + Sync {
    fn description(&self) -> Description;

    fn facts(&self) -> Facts;

    /// Names the server's process. `None` if only an outage shows a restart.
    async fn process(&self, link: &Link) -> Result<Option<Digest>, EngineError>;

    /// What is now at its address, after a restart.
    async fn again(&self, link: &Link) -> Result<Box<dyn Server>, EngineError>;

    /// The tokens of the request's messages and `more`, as the chat route would have them, if the server can tell.
    async fn tokens(&self, link: &Link, request: &ChatRequest, more: &[String]) -> Tokens;

    /// The route and the body of a request that only reads, under this one's salt and adapter.
    fn primer(&self, request: &ChatRequest, primer: Primer<'_>, session: Option<&str>) -> (&'static str, Vec<u8>);

    async fn close_session(&self, _link: &Link, _session: &str) -> Result<(), EngineError> {
        Ok(())
    }
}

pub type Tokens = Result<Option<Vec<Token>>, EngineError>;

pub struct Facts {
    /// What people call it.
    pub title: &'static str,
    pub model: Option<String>,
    /// The most tokens in a prompt.
    pub context: usize,
    /// The tokens that its cache holds.
    pub pool: usize,
    /// The cache is used by whole blocks of this many tokens.
    pub block: usize,
    /// It keeps prefixes for later requests.
    pub has_cache: bool,
    /// It is known to report cached tokens.
    pub reports_cache: bool,
    /// Each has its own pool.
    pub ranks: usize,
    /// A session pins what it has read.
    pub has_sessions: bool,
    /// The model goes on only from a state.
    pub is_hybrid: bool,
    /// One is kept just where a request ends, and not before its last block.
    pub keeps_states_at_ends: bool,
    /// Reading a whole request first helps those that share a part of it, and costs that one nothing.
    pub primes_whole: bool,
}

/// What to read.
pub enum Primer<'a> {
    Exactly(&'a [Token]),
    /// The request's messages and these, for a server that cannot tokenize a chat.
    Followed(&'a [String]),
}

/// One process of a server.
pub struct Known {
    pub server: Box<dyn Server>,
    pub facts: Facts,
    /// Random, unless the server names its process.
    pub epoch: Digest,
    pub names_its_process: bool,
    has_reported: AtomicBool,
    /// Of a hybrid model: the prefixes at whose end a primer has left a state.
    pub states: Mutex<LruCache<Digest, ()>>,
}

impl Facts {
    /// Each rank has its own cache. A conversation's first message stays the same in all its turns and branches.
    pub fn rank_of(&self, request: &ChatRequest) -> usize {
        let first = request.history()[0].meaning.0;
        // The header would overrule a client that has chosen for itself.
        let chosen = request.get("routed_dp_rank");
        chosen.unwrap_or(usize::from(u16::from_le_bytes([first[0], first[1]])) % self.ranks)
    }

    pub fn headers(&self, rank: usize) -> HeaderMap {
        (self.ranks > 1).then(|| (RANK, rank.into())).into_iter().collect()
    }
}

impl Known {
    /// `context` is the one in the settings.
    pub async fn of(server: Box<dyn Server>, link: &Link, context: Option<usize>) -> Result<Self, EngineError> {
        let (mut facts, process) = (server.facts(), server.process(link).await?);
        facts.context = context.unwrap_or(facts.context);
        Ok(Self {
            has_reported: facts.reports_cache.into(),
            states: Mutex::new(LruCache::new(MOST_STATES)),
            server,
            facts,
            epoch: process.unwrap_or_else(Digest::random),
            names_its_process: process.is_some(),
        })
    }

    /// Older versions give no count for a miss.
    pub fn cached(&self, counts: Counts) -> Option<usize> {
        let reports = self.has_reported.fetch_or(counts.cached.is_some(), Ordering::Relaxed);
        counts.cached.or(counts.prompt.filter(|_| reports).map(|_| 0))
    }

    /// The tokens of the request's messages and `more`, up to any stand-in among those. `None` if the server cannot
    /// tell, or if there are images, for which tokens alone cannot stand.
    pub async fn tokenize(&self, link: &Link, request: &ChatRequest, more: &[String]) -> Tokens {
        if request.messages().iter().any(|message| message.has_media) {
            return Ok(None);
        }
        let Some(mut tokens) = self.server.tokens(link, request, more).await? else { return Ok(None) };
        if !more.is_empty() {
            let other: Vec<_> = more.iter().map(|message| message.replace(stand_in::text(), "7")).collect();
            tokens.truncate(shared(&tokens, &self.server.tokens(link, request, &other).await?.unwrap_or_default()));
        }
        Ok(Some(tokens))
    }
}

/// Posts a chat to a route that answers with its `tokens`.
pub async fn tokens_at(link: &Link, route: &str, body: Vec<u8>) -> Tokens {
    #[derive(serde::Deserialize)]
    struct Tokenized {
        tokens: Vec<Token>,
    }

    Ok(optional(fetch::<Tokenized>(link.post(route, body)).await)?.map(|answer| answer.tokens))
}
