//! llama-server's own routes.

use bytes::Bytes;
use reqwest::header::CONNECTION;
use reqwest::{Method, RequestBuilder, StatusCode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use crate::engine::activity::Stage;
use crate::engine::link::{EngineError, Link, QUICK, fetch, optional, send};
use crate::plan::{Odds, Outcome, Prefill, Progress, Reading, SlotStatus, Token, Transfer};
use crate::wire::{Counts, EventReader};

#[derive(Clone)]
pub struct Api {
    pub link: Link,
    /// The model's name in a router.
    pub routed: Option<String>,
    /// Whether a sleeping engine may be woken, or a router made to load the model.
    pub may_wake: bool,
}

#[derive(Clone, Deserialize)]
pub struct Props {
    pub total_slots: usize,
    pub default_generation_settings: Settings,
    #[serde(default)]
    pub model_alias: String,
    #[serde(default)]
    pub model_path: String,
    #[serde(default)]
    pub build_info: String,
    #[serde(default)]
    pub chat_template: String,
    /// Stands for an image in a rendered prompt. Recent builds draw it at random for each process.
    #[serde(default = "plain_marker")]
    pub media_marker: String,
    #[serde(default)]
    pub is_sleeping: bool,
}

#[derive(Clone, Deserialize)]
pub struct Settings {
    pub n_ctx: usize,
}

pub fn plain_marker() -> String {
    "<__media__>".into()
}

impl Api {
    /// Does not wake a sleeping engine. `None` if a router has not loaded the model.
    pub async fn props(&self) -> Result<Option<Props>, EngineError> {
        // A router answers once it has loaded the model, which may take minutes.
        let may_load = self.routed.is_some() && self.may_wake;
        match fetch(if may_load { self.get("/props") } else { self.get("/props").timeout(QUICK) }).await {
            Err(EngineError::Status(StatusCode::BAD_REQUEST, _)) if self.routed.is_some() && !may_load => Ok(None),
            props => props.map(Some),
        }
    }

    /// The model's sizes. Does not wake a sleeping engine.
    pub async fn model_facts(&self) -> Result<String, EngineError> {
        let list: Value = self.link.ask("/v1/models").await?;
        let mut models = list["data"].as_array().into_iter().flatten();
        let own =
            models.find(|model| self.routed.as_ref().is_none_or(|name| model["id"] == *name)).unwrap_or(&Value::Null);
        Ok(["n_vocab", "n_embd", "n_params", "size"].map(|name| own["meta"][name].to_string()).join(" "))
    }

    /// `None` if the engine was started with `--no-slots`.
    pub async fn slots(&self) -> Result<Option<Vec<SlotStatus>>, EngineError> {
        #[derive(Deserialize)]
        struct Slot {
            is_processing: bool,
            id_task: Option<i64>,
        }

        let status = |slot: Slot| SlotStatus { busy: slot.is_processing, task: slot.id_task.filter(|id| *id >= 0) };
        Ok(optional(fetch::<Vec<Slot>>(self.get("/slots")).await)?.map(|slots| slots.into_iter().map(status).collect()))
    }

    pub async fn apply_template(&self, body: Vec<u8>) -> Result<String, EngineError> {
        #[derive(Deserialize)]
        struct Rendered {
            prompt: String,
        }
        Ok(fetch::<Rendered>(self.post("/apply-template", body)).await?.prompt)
    }

    /// As inference does it, which is not this route's default.
    pub async fn tokenize(&self, text: &str) -> Result<Vec<Token>, EngineError> {
        #[derive(Deserialize)]
        struct Tokenized {
            tokens: Vec<Token>,
        }
        let body = json!({"content": text, "add_special": true, "parse_special": true});
        Ok(self.call::<Tokenized>("/tokenize", body).await?.tokens)
    }

    /// `action` is `save`, `restore` or `erase`.
    pub async fn slot_action(&self, slot: usize, action: &str, file: &str) -> Result<Transfer, EngineError> {
        self.link.reporter.enter(if action == "restore" { Stage::Restoring } else { Stage::Saving });
        let done: Value = self.call(&format!("/slots/{slot}?action={action}"), json!({"filename": file})).await?;
        let either = |one: &str, other: &str| done[one].as_u64().or(done[other].as_u64()).unwrap_or(0);
        Ok(Transfer {
            tokens: either("n_saved", "n_restored") as usize,
            bytes: either("n_written", "n_read"),
            seconds: done["timings"][format!("{action}_ms")].as_f64().unwrap_or(0.0) / 1000.0,
            modified: None,
        })
    }

    /// Streamed, because the engine then reports its cached count at once, and notices a hang-up after each batch.
    /// At `stop` it is broken off, unless no more than `grace` tokens are left to read.
    pub async fn prefill(
        &self,
        prefill: &Prefill,
        stop: &CancellationToken,
        grace: usize,
    ) -> Result<Outcome, EngineError> {
        let body = json!({
            "prompt": prefill.tokens,
            "model": self.routed,
            "id_slot": prefill.slot.map_or(-1, |slot| slot as i64),
            "cache_prompt": !prefill.afresh,
            "n_predict": prefill.generate,
            "n_probs": if prefill.wants_odds { Odds::ASKED } else { 0 },
            "temperature": 0,
            // The engine leaves a token that is only part of a character out of its answer, and its odds with it.
            // The odds are taken before the grammar applies.
            "grammar": if prefill.wants_odds { "root ::= [a-z]+" } else { "" },
            "stream": true,
            "return_progress": true,
            "response_fields": ["id_slot", "timings", "stop"],
        });
        // The engine drops the connection after a stream without saying so.
        let request = self.post("/completion", body.to_string().into()).header(CONNECTION, "close");
        let never = CancellationToken::new();
        let stop_at = |progress: Option<Progress>| {
            let left = progress.map_or(1, |progress| prefill.tokens.len().saturating_sub(progress.reached).max(1));
            if left <= grace { &never } else { stop }
        };
        let Some(response) = stop_at(None).run_until_cancelled(send(request)).await else {
            return Ok(Outcome::Stopped(None));
        };
        let (mut response, mut events, mut seen) = (response?, EventReader::default(), Seen::default());
        loop {
            let Some(chunk) = stop_at(seen.progress).run_until_cancelled(response.chunk()).await else { break };
            let chunk: Bytes = chunk?.ok_or(EngineError::Garbled)?;
            events.feed(&chunk, |data| seen.absorb(data));
            seen.progress.inspect(|progress| self.link.reporter.read(progress.reached, prefill.tokens.len()));
            if let Some(reading) = seen.reading(prefill.tokens.len()) {
                return Ok(Outcome::Read(reading));
            }
            let is_futile =
                |progress: Progress| progress.cached < prefill.at_least && progress.reached < prefill.tokens.len();
            if seen.progress.is_some_and(is_futile) {
                break;
            }
        }
        Ok(Outcome::Stopped(seen.progress))
    }

    async fn call<T: DeserializeOwned>(&self, route: &str, mut body: Value) -> Result<T, EngineError> {
        body["model"] = json!(self.routed);
        fetch(self.post(route, body.to_string().into())).await
    }

    /// A router finds the model of a POST in its body.
    fn post(&self, route: &str, body: Vec<u8>) -> RequestBuilder {
        self.link
            .post(route, body)
            .query(&self.routed.as_ref().map(|_| [("autoload", self.may_wake)]).as_slice().concat())
    }

    fn get(&self, route: &str) -> RequestBuilder {
        let request = self.link.request(Method::GET, route);
        match &self.routed {
            Some(model) => request.query(&[("model", model)]).query(&[("autoload", self.may_wake)]),
            None => request,
        }
    }
}

/// What a prefill's stream has said so far.
#[derive(Default)]
struct Seen {
    progress: Option<Progress>,
    odds: Odds,
    last: Option<Value>,
}

impl Seen {
    fn absorb(&mut self, data: &[u8]) {
        let event: Value = serde_json::from_slice(data).unwrap_or_default();
        self.progress = Progress::deserialize(&event["prompt_progress"]).ok().or(self.progress);
        if let Some(top) = event["completion_probabilities"][0]["top_logprobs"].as_array() {
            let pair = |entry: &Value| Some((entry["id"].as_u64()? as Token, entry["logprob"].as_f64()?));
            self.odds = Odds(top.iter().filter_map(pair).collect());
        }
        if event["stop"] == true {
            self.last = Some(event);
        }
    }

    fn reading(&self, total: usize) -> Option<Reading> {
        let (last, mut counts) = (self.last.as_ref()?, Counts::default());
        counts.absorb(last);
        let read = last["timings"]["prompt_n"].as_u64()? as usize;
        Some(Reading {
            slot: last["id_slot"].as_u64()? as usize,
            cached: counts.cached.unwrap_or(total.saturating_sub(read)),
            seconds: counts.reading_seconds.unwrap_or(0.0),
            odds: self.odds.clone(),
        })
    }
}
