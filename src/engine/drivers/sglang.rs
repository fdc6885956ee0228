//! SGLang's own routes, direct or through its gateway.

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Description;
use super::pooled::{Facts, Primer, Server, Tokens, tokens_at};
use crate::digest::Digest;
use crate::engine::link::{EngineError, Link, if_shown, optional, send};
use crate::wire::{ChatRequest, stand_in};

/// What turns on its cache, and its reports of that.
pub const FLAGS: [&str; 2] = ["without --disable-radix-cache", "--enable-cache-report"];

/// What it says of itself.
#[derive(Deserialize)]
pub struct Sglang {
    /// The real limit. `/v1/models` gives the model's, even when the pool is smaller.
    max_req_input_len: usize,
    max_total_num_tokens: usize,
    page_size: Option<usize>,
    enable_cache_report: Option<bool>,
    enable_session_radix_cache: Option<bool>,
    disable_radix_cache: Option<bool>,
    uses_mamba_radix_cache: Option<bool>,
    dp_size: Option<usize>,
    attn_dp_size: Option<usize>,
    served_model_name: Option<String>,
    random_seed: Option<Value>,
    /// How long each part of its start took.
    startup_time: Option<Value>,
    /// A gateway shows one of its workers' settings. It picks the worker itself, and refuses `max_tokens: 0`.
    #[serde(skip)]
    is_gateway: bool,
}

impl Sglang {
    /// `None` if it is another server.
    pub async fn ask(link: &Link) -> Result<Option<Self>, EngineError> {
        for (route, is_gateway) in [("/server_info", false), ("/get_server_info", true)] {
            if let Some(info) = if_shown(link.ask::<Self>(route).await)? {
                return Ok(Some(Self { is_gateway, ..info }));
            }
        }
        Ok(None)
    }
}

#[async_trait]
impl Server for Sglang {
    fn description(&self) -> Description {
        Description {
            name: "sglang",
            steers_cache: true,
            answers_while_busy: true,
            has_fixed_models: true,
            overstates_context: true,
            for_counts: "Start SGLang with --enable-cache-report.",
        }
    }

    fn facts(&self) -> Facts {
        let (is_on, size) = (|flag| flag == Some(true), |size: Option<usize>| size.unwrap_or(1).max(1));
        Facts {
            title: if self.is_gateway { "SGLang behind a gateway" } else { "SGLang" },
            model: self.served_model_name.clone(),
            context: self.max_req_input_len,
            pool: self.max_total_num_tokens,
            block: size(self.page_size),
            has_cache: !is_on(self.disable_radix_cache),
            reports_cache: is_on(self.enable_cache_report),
            ranks: if self.is_gateway { 1 } else { size(self.dp_size).saturating_mul(size(self.attn_dp_size)) },
            has_sessions: is_on(self.enable_session_radix_cache) && !self.is_gateway,
            is_hybrid: is_on(self.uses_mamba_radix_cache),
            keeps_states_at_ends: is_on(self.uses_mamba_radix_cache),
            // The state at a request's end would serve no other, nor even that one.
            primes_whole: !is_on(self.uses_mamba_radix_cache),
        }
    }

    async fn process(&self, link: &Link) -> Result<Option<Digest>, EngineError> {
        if self.is_gateway {
            return link.ask::<Value>("/v1/models").await.map(|_| None);
        }
        let loads = optional(link.ask::<Value>("/v1/loads").await)?.unwrap_or_default();
        if let Some(started) = loads.get("process_start_time").filter(|started| !started.is_null()) {
            return Ok(Some(Digest::of(started.to_string())));
        }
        // Older versions have no start time, and the oldest only a seed that is random unless the user has fixed it.
        let Self { random_seed, startup_time, .. } = Self::ask(link).await?.ok_or(EngineError::Garbled)?;
        Ok(Some(Digest::of(json!([random_seed, startup_time]).to_string())))
    }

    async fn again(&self, link: &Link) -> Result<Box<dyn Server>, EngineError> {
        Ok(Box::new(Self::ask(link).await?.ok_or(EngineError::Garbled)?))
    }

    async fn tokens(&self, link: &Link, request: &ChatRequest, more: &[String]) -> Tokens {
        if self.is_gateway {
            return Ok(None);
        }
        tokens_at(link, "/v1/tokenize", request.rebuilt(request.messages().len(), more, &[])).await
    }

    fn primer(&self, request: &ChatRequest, primer: Primer<'_>, session: Option<&str>) -> (&'static str, Vec<u8>) {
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
        ("/v1/chat/completions", body)
    }

    async fn close_session(&self, link: &Link, session: &str) -> Result<(), EngineError> {
        send(link.post("/close_session", json!({"session_id": session}).to_string().into())).await.map(drop)
    }
}
