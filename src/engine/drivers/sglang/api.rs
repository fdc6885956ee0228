//! SGLang's own routes, direct or through its gateway.

use reqwest::header::{HeaderMap, HeaderName};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::digest::Digest;
use crate::engine::link::{EngineError, Link, fetch, if_shown, optional, send};
use crate::plan::{Token, shared};
use crate::wire::{ChatRequest, Counts, stand_in};

const RANK: HeaderName = HeaderName::from_static("x-data-parallel-rank");

#[derive(Clone, Debug, Default, Deserialize)]
pub struct ServerInfo {
    /// The real limit. `/v1/models` gives the model's, even when the pool is smaller.
    pub max_req_input_len: usize,
    pub max_total_num_tokens: usize,
    #[serde(default)]
    pub enable_cache_report: bool,
    #[serde(default)]
    pub enable_session_radix_cache: bool,
    #[serde(default)]
    pub dp_size: usize,
    #[serde(default)]
    pub served_model_name: Option<String>,
    #[serde(default)]
    random_seed: Value,
    /// A gateway shows one of its workers' settings. It picks the worker itself, and refuses `max_tokens: 0`.
    #[serde(skip)]
    pub is_gateway: bool,
}

/// What to read.
pub enum Primer<'a> {
    Exactly(&'a [Token]),
    /// The request's messages and these, for a server that cannot tokenize a chat.
    Followed(&'a [String]),
}

impl ServerInfo {
    /// `None` if it is not SGLang.
    pub async fn ask(link: &Link) -> Result<Option<Self>, EngineError> {
        for (route, is_gateway) in [("/server_info", false), ("/get_server_info", true)] {
            if let Some(info) = if_shown(link.ask::<Self>(route).await)? {
                return Ok(Some(Self { is_gateway, ..info }));
            }
        }
        Ok(None)
    }

    /// Names the server's process.
    pub async fn process(&self, link: &Link) -> Result<Digest, EngineError> {
        if self.is_gateway {
            return link.ask::<Value>("/v1/models").await.map(|_| Digest::of("gateway"));
        }
        let started =
            optional(link.ask::<Value>("/v1/loads").await)?.map(|mut loads| loads["process_start_time"].take());
        // Older versions have no start time. Their seed is random unless the user has fixed it.
        Ok(Digest::of(match started.filter(|started| !started.is_null()) {
            Some(started) => started.to_string(),
            None => Self::ask(link).await?.ok_or(EngineError::Garbled)?.random_seed.to_string(),
        }))
    }

    pub fn ranks(&self) -> usize {
        if self.is_gateway { 1 } else { self.dp_size.max(1) }
    }

    /// Each rank has its own cache. A conversation's first message stays the same in all its turns and branches.
    pub fn rank_of(&self, request: &ChatRequest) -> usize {
        let first = request.history()[0].meaning.0;
        // The header would overrule a client that has chosen for itself.
        let chosen = request.get("routed_dp_rank");
        chosen.unwrap_or(usize::from(u16::from_le_bytes([first[0], first[1]])) % self.ranks())
    }

    pub fn headers(&self, rank: usize) -> HeaderMap {
        (self.ranks() > 1).then(|| (RANK, rank.into())).into_iter().collect()
    }

    /// The tokens of the request's messages and `more`, up to any stand-in among those. `None` if the server cannot
    /// tell, or if there are images, for which tokens alone cannot stand.
    pub async fn tokenize(
        &self,
        link: &Link,
        request: &ChatRequest,
        more: &[String],
    ) -> Result<Option<Vec<Token>>, EngineError> {
        #[derive(Deserialize)]
        struct Tokenized {
            tokens: Vec<Token>,
        }

        if self.is_gateway || request.messages().iter().any(|message| message.has_media) {
            return Ok(None);
        }
        let ask = async |more: &[String]| {
            let body = request.rebuilt(request.messages().len(), more, &[]);
            Ok::<_, EngineError>(
                optional(fetch::<Tokenized>(link.post("/v1/tokenize", body)).await)?.map(|answer| answer.tokens),
            )
        };
        let Some(mut tokens) = ask(more).await? else { return Ok(None) };
        if !more.is_empty() {
            let other: Vec<_> = more.iter().map(|message| message.replace(stand_in::text(), "7")).collect();
            tokens.truncate(shared(&tokens, &ask(&other).await?.unwrap_or_default()));
        }
        Ok(Some(tokens))
    }

    /// Reads without generating. It goes by the chat route so that the request's salt and adapter apply.
    pub async fn prime(
        &self,
        link: &Link,
        request: &ChatRequest,
        primer: Primer<'_>,
        rank: usize,
        session: Option<&str>,
    ) -> Result<Counts, EngineError> {
        let mut fields = vec![("max_tokens", u8::from(self.is_gateway).to_string())];
        fields.extend(session.map(|session| ("session_id", json!(session).to_string())));
        // A gateway insists on a model, and a system prompt from a file names none.
        let model = self.served_model_name.as_ref().filter(|_| request.get::<String>("model").is_none());
        fields.extend(model.map(|model| ("model", json!(model).to_string())));
        let body = match primer {
            Primer::Exactly(tokens) => {
                fields.push(("input_ids", json!(tokens).to_string()));
                request.rebuilt(0, &[stand_in::user()], &fields)
            }
            Primer::Followed(more) => request.rebuilt(request.messages().len(), more, &fields),
        };
        let mut counts = Counts::default();
        counts.absorb(&fetch::<Value>(link.post("/v1/chat/completions", body).headers(self.headers(rank))).await?);
        counts.cached = counts.cached.or(self.enable_cache_report.then_some(0));
        Ok(counts)
    }
}

pub async fn close_session(link: &Link, session: &str) -> Result<(), EngineError> {
    send(link.post("/close_session", json!({"session_id": session}).to_string().into())).await.map(drop)
}
