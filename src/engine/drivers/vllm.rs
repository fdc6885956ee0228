//! vLLM's own routes.

use std::num::NonZeroUsize;

use async_trait::async_trait;
use lru::LruCache;
use reqwest::Method;
use serde_json::{Map, Value, json};
use tokio::sync::Mutex;

use super::pooled::{Facts, Primer, Server, Tokens, tokens_at};
use super::{Description, reasoning};
use crate::digest::Digest;
use crate::engine::link::{EngineError, Link, QUICK, fetch, if_shown, optional, send, whole};
use crate::engine::models::ModelList;
use crate::wire::{ChatRequest, json_object};

/// What turns on its cache, and its reports of that.
pub const FLAGS: [&str; 2] = ["--enable-prefix-caching", "--enable-prompt-tokens-details"];
const REMEMBERED: NonZeroUsize = NonZeroUsize::MIN.saturating_add(63);

pub struct Vllm {
    model: Option<String>,
    context: usize,
    /// The line of its metrics whose labels are the cache's settings. Empty if it shows none.
    settings: String,
    /// By a request's options: whether `/tokenize` renders as the chat route does.
    is_faithful: Mutex<LruCache<Digest, bool>>,
}

impl Vllm {
    /// `None` if the list gives no context, as vLLM's does.
    pub async fn ask(link: &Link, models: &ModelList) -> Result<Option<Self>, EngineError> {
        let Some((model, context)) = models.ids().find_map(|id| Some((id, models.context(id)?))) else {
            return Ok(None);
        };
        let page = match if_shown(send(link.request(Method::GET, "/metrics").timeout(QUICK)).await)? {
            Some(page) => whole(page).await?,
            None => Default::default(),
        };
        let page = String::from_utf8_lossy(&page);
        let settings = page.lines().find_map(|line| line.strip_prefix("vllm:cache_config_info{")).unwrap_or_default();
        let is_faithful = Mutex::new(LruCache::new(REMEMBERED));
        Ok(Some(Self { model: Some(model.into()), context, settings: settings.into(), is_faithful }))
    }

    fn setting(&self, name: &str) -> Option<&str> {
        let value = self.settings.split(',').find_map(|label| label.strip_prefix(name)?.strip_prefix("=\""))?;
        value.split('"').next()
    }

    /// Some models' chats are not rendered by their template. Reading other tokens ahead would only double the work.
    async fn is_faithful(&self, link: &Link, request: &ChatRequest) -> Result<bool, EngineError> {
        let mut all = self.is_faithful.lock().await;
        if let Some(known) = all.get(&request.options()) {
            return Ok(*known);
        }
        let messages = ["system", "user"].map(|role| json!({"role": role, "content": "Hello."}).to_string());
        let fields = ["tools", "tool_choice"].map(|name| (name, "null".into()));
        let short = ChatRequest::parse(request.rebuilt(0, &messages, &fields)).map_err(|_| EngineError::Garbled)?;
        let (route, body) = self.primer(&short, Primer::Followed(&[]), None);
        let Some(answer) = optional(fetch::<Value>(link.post(route, body)).await)? else { return Ok(false) };
        let tokens = tokenize(link, &short, &[]).await?;
        let is_faithful = tokens.is_some_and(|tokens| answer["usage"]["prompt_tokens"] == tokens.len());
        all.put(request.options(), is_faithful);
        Ok(is_faithful)
    }
}

/// This route leaves out two steps of the chat route's: it reads only `reasoning`, and tells the template of no effort.
async fn tokenize(link: &Link, request: &ChatRequest, more: &[String]) -> Tokens {
    let mut told: Map<String, Value> = request.get("chat_template_kwargs").unwrap_or_default();
    if let Some(effort) = request.get::<String>("reasoning_effort") {
        told.entry("enable_thinking").or_insert((effort != "none").into());
        told.insert("reasoning_effort".into(), effort.into());
    }
    let fields = [("chat_template_kwargs", Value::Object(told).to_string())];
    let chat = ChatRequest::parse(request.rebuilt(request.messages().len(), more, &fields));
    let chat = chat.map_err(|_| EngineError::Garbled)?;
    tokens_at(link, "/tokenize", chat.with_fields(reasoning::renamed(&chat).as_slice()).into()).await
}

#[async_trait]
impl Server for Vllm {
    fn description(&self) -> Description {
        Description {
            name: "vllm",
            steers_cache: true,
            answers_while_busy: true,
            // Adapters are listed as models, and can be loaded at any time.
            has_fixed_models: false,
            overstates_context: false,
            for_counts: "Start vLLM with --enable-prompt-tokens-details.",
        }
    }

    fn facts(&self) -> Facts {
        let number = |name| self.setting(name)?.parse::<usize>().ok();
        let block = number("block_size").unwrap_or(1).max(1);
        let pool = number("kv_cache_size_tokens").or(number("num_gpu_blocks").map(|count| count.saturating_mul(block)));
        Facts {
            title: "vLLM",
            model: self.model.clone(),
            context: self.context,
            pool: pool.unwrap_or(self.context),
            block,
            has_cache: self.setting("enable_prefix_caching") != Some("False"),
            reports_cache: false,
            ranks: 1,
            has_sessions: false,
            is_hybrid: self.setting("mamba_cache_mode").is_some_and(|mode| mode != "none"),
            keeps_states_at_ends: false,
            // With full attention, a request uses the blocks of one that is still being read.
            primes_whole: false,
        }
    }

    /// A start takes many times as long as the pause between two checks.
    async fn process(&self, _: &Link) -> Result<Option<Digest>, EngineError> {
        Ok(None)
    }

    async fn again(&self, link: &Link) -> Result<Box<dyn Server>, EngineError> {
        Ok(Box::new(Self::ask(link, &ModelList::ask(link).await?).await?.ok_or(EngineError::Garbled)?))
    }

    async fn tokens(&self, link: &Link, request: &ChatRequest, more: &[String]) -> Tokens {
        if self.is_faithful(link, request).await? { tokenize(link, request, more).await } else { Ok(None) }
    }

    /// It has to generate at least one token, and its chat route takes no tokens.
    fn primer(&self, request: &ChatRequest, primer: Primer<'_>, _: Option<&str>) -> (&'static str, Vec<u8>) {
        match primer {
            Primer::Exactly(tokens) => {
                let prompt = json!(tokens).to_string();
                let kept = request.fields().filter(|(name, _)| matches!(*name, "model" | "cache_salt"));
                ("/v1/completions", json_object(kept.chain([("prompt", prompt.as_bytes()), ("max_tokens", b"1")])))
            }
            Primer::Followed(more) => {
                ("/v1/chat/completions", request.rebuilt(request.messages().len(), more, &[("max_tokens", "1".into())]))
            }
        }
    }
}
