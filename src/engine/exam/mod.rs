//! Examines an engine for `keepwarm doctor`: what it is, whether its cache works, and what to change.

mod report;

use std::sync::Arc;

use serde_json::{Value, json};

pub use self::report::{Exam, Verdict};
use super::drivers::llama::{self, Llama};
use super::drivers::sglang::ServerInfo;
use super::link::{EngineError, Link, fetch, optional};
use crate::config::{self, Kind};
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
    /// What a running keepwarm knows of the engine's models.
    pub llamas: Vec<Arc<Llama>>,
    /// Whether that keepwarm has requests on the engine.
    pub is_busy: &'a (dyn Fn() -> bool + Sync),
}

/// For an engine with no keepwarm in front of it.
pub async fn examine_alone(settings: &config::Backend, disk: u64, force: bool) -> anyhow::Result<Vec<Exam>> {
    let (name, link) = (settings.url.name(), Link::new(settings)?);
    Ok(Examiner { name, link, settings, disk, force, llamas: Vec::new(), is_busy: &|| false }.run().await)
}

impl Examiner<'_> {
    /// One report, or one for each model of a router.
    pub async fn run(&self) -> Vec<Exam> {
        self.by_kind().await.unwrap_or_else(|error| vec![Exam::of(self.name).failed(&error)])
    }

    async fn by_kind(&self) -> Result<Vec<Exam>, EngineError> {
        let list = optional(self.link.ask::<Value>("/v1/models").await)?.unwrap_or_default();
        let models = list["data"].as_array().map_or(&[][..], Vec::as_slice);
        let may_be = |kind: Kind| self.settings.kind.is_none_or(|configured| configured == kind);
        let props = match may_be(Kind::Llama) {
            true => optional(self.link.ask::<Value>("/props").await),
            false => Ok(None),
        };
        let is_llama = models.iter().any(|model| model["owned_by"] == "llamacpp");
        let props = if is_llama { props? } else { props.unwrap_or_default() }.unwrap_or_default();
        let is_router = props["role"] == "router";
        let mut exams = Vec::new();
        if is_router || props["total_slots"].is_u64() {
            for model in models {
                let (mut exam, routed) = (Exam::of(self.name), model["id"].as_str().filter(|_| is_router));
                exam.model = model["id"].as_str().map(Into::into);
                let ended = llama::examine(self, routed, model["meta"]["n_ctx_train"].as_u64(), &mut exam).await;
                exams.push(if let Err(error) = ended { exam.failed(&error) } else { exam });
            }
        } else if let Some(model) = models.first() {
            let info = if may_be(Kind::Sglang) { ServerInfo::ask(&self.link).await? } else { None };
            exams.push(self.by_chat(model, info).await?);
        }
        if exams.is_empty() { Err(EngineError::Down("what listens there lists no model".into())) } else { Ok(exams) }
    }

    /// SGLang, and servers of which only the chat route is known.
    async fn by_chat(&self, model: &Value, sglang: Option<ServerInfo>) -> Result<Exam, EngineError> {
        let mut exam = Exam::of(self.name);
        exam.engine = Some(if sglang.is_some() { "SGLang" } else { "an OpenAI-compatible server" }.into());
        exam.model = model["id"].as_str().map(Into::into);
        let listed = model["max_model_len"].as_u64().or(model["context_length"].as_u64()).map(|size| size as usize);
        let known = sglang.as_ref().map(|info| info.max_req_input_len).or(listed);
        exam.context = self.settings.context.map(usize::from).or(known);
        match &sglang {
            Some(info) if !info.enable_cache_report => {
                exam.find("cache", Verdict::Untried, "the server does not say what it had cached");
                exam.advise("--enable-cache-report", "Without it the hit rate is unknown, and misses go unexplained.");
            }
            None if !self.force => exam.find(
                "cache",
                Verdict::Untried,
                "keepwarm cannot see what this server holds, so a test could displace it; --force tests anyway",
            ),
            _ => match (self.ask_twice(&model["id"], sglang.as_ref()).await?, &sglang) {
                ((Some(cached @ 1..), total), _) => {
                    exam.find(
                        "cache",
                        Verdict::Works,
                        format!("{cached} of {total} tokens of a repeated prompt were reused"),
                    );
                }
                ((None, _), None) => exam.find("cache", Verdict::Untried, "the server does not say what it had cached"),
                _ => {
                    exam.find("cache", Verdict::Broken, "a repeated prompt was read again from its start");
                    let change = if sglang.is_some() { "without --disable-radix-cache" } else { "prefix caching" };
                    exam.advise(change, "With no prefix cache, every turn reads the whole conversation.");
                }
            },
        }
        exam.find("restores", Verdict::Off, "only llama.cpp has snapshots");
        if exam.context.is_none() {
            exam.advise(
                "`context` under [[backends]]",
                "The server does not give its context, which compaction needs.",
            );
        }
        Ok(exam)
    }

    /// The second answer's cached and prompt tokens. The prompt is new, and longer than a page of any usual cache.
    async fn ask_twice(
        &self,
        model: &Value,
        sglang: Option<&ServerInfo>,
    ) -> Result<(Option<usize>, usize), EngineError> {
        let text = std::iter::repeat_with(|| Digest::random().short()).take(48).collect::<Vec<_>>().join(" ");
        let body = json!({"model": model, "messages": [{"role": "user", "content": text}], "max_tokens": 1});
        let mut counts = Counts::default();
        for _ in 0..2 {
            let request = self.link.post("/v1/chat/completions", body.to_string().into());
            counts = Counts::default();
            counts.absorb(&fetch(request.headers(sglang.map(|info| info.headers(0)).unwrap_or_default())).await?);
        }
        Ok((counts.cached, counts.prompt.unwrap_or(0)))
    }
}
