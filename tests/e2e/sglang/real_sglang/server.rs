//! A real SGLang server.

use std::ops::{Deref, DerefMut};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::*;

pub const SCRIPT: Script = Script { name: "sglang", ready: "/ready", ends_on: Signal::KILL };

/// It answers to any model name.
pub struct Server(Scripted);

impl Server {
    /// With no `flags` it has a pool of 16,384 tokens and reports cached counts.
    pub async fn start(flags: &[&str]) -> Self {
        Self(Scripted::start(SCRIPT, flags).await)
    }

    /// Prompt tokens computed for the requests that have ended, whoever sent them.
    pub async fn computed(&self) -> usize {
        let prompts = self.metric("sglang:prompt_tokens_total", &[]).await;
        (prompts - self.metric("sglang:cached_tokens_total", &[]).await) as usize
    }

    /// A chat request's prompt.
    pub async fn tokens(&self, body: &Value) -> Vec<u64> {
        let body = with(body.clone(), "stream", false);
        serde_json::from_value(self.post("/v1/tokenize", &body).await.ok().json["tokens"].take()).unwrap()
    }

    /// Empties the cache, once the running requests have ended.
    pub async fn flush(&self) {
        self.post("/flush_cache?timeout=50", &json!({})).await.ok();
    }
}

impl Deref for Server {
    type Target = Scripted;

    fn deref(&self) -> &Scripted {
        &self.0
    }
}

impl DerefMut for Server {
    fn deref_mut(&mut self) -> &mut Scripted {
        &mut self.0
    }
}
