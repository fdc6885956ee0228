//! Ollama's own routes.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::digest::Digest;
use crate::engine::link::{EngineError, Link, fetch, if_shown, optional};
use crate::engine::models::ModelList;
use crate::wire::ChatRequest;

pub const HOW_TO_RAISE: &str = "To raise it, start Ollama with OLLAMA_CONTEXT_LENGTH=65536 or more, move the \
                                slider in its app, or give the model a `PARAMETER num_ctx`.";
/// An agent's tools and system prompt alone can take half of this.
pub const ENOUGH: usize = 32_768;

/// Models that have the same weights share a runner, which goes by the name of the first that was loaded.
pub struct Loaded(pub HashMap<String, Runner>);

#[derive(Deserialize, PartialEq)]
pub struct Runner {
    name: String,
    /// Older versions do not give it.
    pub context_length: Option<usize>,
    expires_at: Option<String>,
}

#[derive(Deserialize)]
pub struct Shown {
    #[serde(default)]
    pub capabilities: Vec<String>,
    /// Set for a model that Ollama only passes on to a service.
    pub remote_host: Option<String>,
}

/// Other servers copy its routes, but not the tags that all its models' names have.
pub async fn is_ollama(link: &Link, models: &ModelList) -> Result<bool, EngineError> {
    if !models.ids().all(|id| id.contains(':')) {
        return Ok(false);
    }
    let has_version = if_shown(link.ask::<Value>("/api/version").await)?.is_some_and(|it| it["version"].is_string());
    Ok(has_version && if_shown(Loaded::ask(link).await)?.is_some())
}

impl Loaded {
    /// Loads nothing, and prolongs nothing.
    pub async fn ask(link: &Link) -> Result<Self, EngineError> {
        #[derive(Deserialize)]
        struct List {
            models: Vec<Runner>,
        }

        let List { models } = link.ask("/api/ps").await?;
        Ok(Self(models.into_iter().map(|runner| (runner.name.clone(), runner)).collect()))
    }

    /// Loads a model, and gives its runner's name and context: one of that name, or else the only one that was used.
    pub async fn runner_of(link: &Link, model: &str) -> Result<Option<(String, Option<usize>)>, EngineError> {
        let before = Self::ask(link).await?.0;
        load(link, model).await?;
        let after = Self::ask(link).await?.0;
        let mut used = after.values().filter(|runner| before.get(&runner.name) != Some(runner));
        let only = used.next().filter(|_| used.next().is_none());
        Ok(after.get(model).or(only).map(|runner| (runner.name.clone(), runner.context_length)))
    }
}

pub async fn show(link: &Link, model: &str) -> Result<Shown, EngineError> {
    fetch(link.post("/api/show", json!({"model": model}).to_string().into())).await
}

/// As a chat request would load it, whatever context another client has given it. A loaded one keeps its cache.
pub async fn load(link: &Link, model: &str) -> Result<(), EngineError> {
    let body = json!({"model": model, "stream": false});
    fetch::<Value>(link.post("/api/generate", body.to_string().into())).await.map(drop)
}

/// Whether the whole request fits the context; `None` if Ollama will not render it. It drops the oldest messages
/// first, so it renders one that is put before them only if it drops nothing.
pub async fn fits(link: &Link, request: &ChatRequest) -> Result<Option<bool>, EngineError> {
    let marker = format!("Z{}", Digest::random().short());
    let history = request.history().iter().map(|message| String::from_utf8_lossy(request.bytes_of(message)).into());
    let more: Vec<_> = [json!({"role": "user", "content": marker}).to_string()].into_iter().chain(history).collect();
    // A version that does not know the first field answers instead.
    let fields = [("_debug_render_only", "true".into()), ("max_tokens", "1".into())];
    let body = request.rebuilt(request.head().len(), &more, &fields);
    let answer = match fetch::<Value>(link.post("/v1/chat/completions", body)).await {
        Err(error) if error.is_passing() => return Err(error),
        answer => optional(answer)?.unwrap_or_default(),
    };
    Ok(answer["_debug_info"]["rendered_template"].as_str().map(|prompt| prompt.contains(&marker)))
}
