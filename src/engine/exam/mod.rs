//! Examining an engine for `keepwarm doctor`: the report, and the experiment that needs only the chat route.

mod report;

use reqwest::header::HeaderMap;
use serde_json::{Value, json};

pub use self::report::{Exam, Verdict};
use super::link::{EngineError, Link, fetch};
use crate::config;
use crate::digest::Digest;
use crate::wire::Counts;

pub struct Examiner<'a> {
    pub name: &'a str,
    pub link: Link,
    pub settings: &'a config::Backend,
    /// `cache.disk`.
    pub disk: u64,
    /// Experiment even where that could displace a conversation or wake the engine.
    pub force: bool,
    /// Whether a running keepwarm has requests on the engine.
    pub is_busy: &'a (dyn Fn() -> bool + Sync),
}

impl Examiner<'_> {
    /// `model` is its entry in the list of models, and `context` what the server gives as its limit.
    pub fn begin(&self, engine: &str, model: &Value, context: Option<usize>) -> Exam {
        Exam {
            engine: Some(engine.into()),
            model: model["id"].as_str().map(Into::into),
            context: self.settings.context.map(usize::from).or(context),
            ..Exam::of(self.name)
        }
    }

    /// For a server whose cache cannot be looked into, and may have room for only one prompt.
    pub async fn try_unseen_cache(&self, model: &Value, exam: &mut Exam) -> Result<(), EngineError> {
        if !self.force {
            let why = "keepwarm cannot see what this server holds, so a test could displace it; --force tests anyway";
            exam.find("cache", Verdict::Untried, why);
            return Ok(());
        }
        match self.ask_twice(model, HeaderMap::new(), 1).await? {
            (Some(cached), total) => exam.find_reuse(cached, total, "prefix caching"),
            (None, _) => exam.find_no_report(),
        }
        Ok(())
    }

    /// The second answer's cached and prompt tokens. The prompt is new, and longer than a `block` of the cache
    /// and than any usual one.
    pub async fn ask_twice(
        &self,
        model: &Value,
        headers: HeaderMap,
        block: usize,
    ) -> Result<(Option<usize>, usize), EngineError> {
        // Each word has at least three tokens.
        let words = std::iter::repeat_with(|| Digest::random().short()).take(48.max(block / 3 + 1));
        let text = words.collect::<Vec<_>>().join(" ");
        let body = json!({"model": model["id"], "messages": [{"role": "user", "content": text}], "max_tokens": 1});
        let mut counts = Counts::default();
        for _ in 0..2 {
            let request = self.link.post("/v1/chat/completions", body.to_string().into());
            counts = Counts::default();
            counts.absorb(&fetch(request.headers(headers.clone())).await?);
        }
        Ok((counts.cached, counts.prompt.unwrap_or(0)))
    }
}

impl Exam {
    /// Reports on [`Examiner::ask_twice`]. `change` is what turns the server's cache on.
    pub(super) fn find_reuse(&mut self, cached: usize, total: usize, change: &str) {
        if cached > 0 {
            self.find("cache", Verdict::Works, format!("{cached} of {total} tokens of a repeated prompt were reused"));
        } else {
            self.find("cache", Verdict::Broken, "a repeated prompt was read again from its start");
            self.advise(change, "With no prefix cache, every turn reads the whole conversation.");
        }
    }

    pub(super) fn find_no_report(&mut self) {
        self.find("cache", Verdict::Untried, "the server does not say what it had cached");
    }

    /// Ends the report on a server that has no slots to save.
    pub(super) fn without_snapshots(mut self) -> Self {
        self.find("restores", Verdict::Off, "only llama.cpp has snapshots");
        if self.context.is_none() {
            self.advise(
                "`context` under [[backends]]",
                "The server does not give its context, which compaction needs.",
            );
        }
        self
    }
}
