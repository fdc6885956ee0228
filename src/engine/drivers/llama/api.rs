//! llama-server's own routes.

use bytes::Bytes;
use reqwest::header::CONNECTION;
use reqwest::{Method, RequestBuilder, StatusCode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::place::Place;
use super::swap::Running;
use crate::engine::activity::Stage;
use crate::engine::link::{EngineError, Link, QUICK, fetch, optional, send};
use crate::plan::{FILLER, Odds, Outcome, Prefill, Progress, Reading, SlotStatus, Token, Transfer};
use crate::wire::{Counts, EventReader};

/// Beyond any vocabulary.
const INVALID: Token = i32::MAX as Token;

#[derive(Clone)]
pub struct Api {
    pub link: Link,
    pub place: Place,
    /// Whether a sleeping engine may be woken, or a router may load the model if it does that on demand.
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
        if let Place::Swapped(name) = &self.place
            && !self.may_wake
            && Running::ask(&self.link).await?.get(name).is_none()
        {
            return Ok(None);
        }
        // A router answers once it has loaded the model, which may take minutes.
        let may_load = self.place != Place::Alone && self.may_wake;
        match fetch(if may_load { self.get("/props") } else { self.get("/props").timeout(QUICK) }).await {
            Err(EngineError::Status(StatusCode::BAD_REQUEST, _)) if self.place.routed().is_some() => Ok(None),
            props => props.map(Some),
        }
    }

    /// Its entry in the list of models. Does not wake a sleeping engine.
    pub async fn listing(&self) -> Result<Value, EngineError> {
        let list: Value = self.link.ask(&self.place.route("/v1/models")).await?;
        let mut models = list["data"].as_array().into_iter().flatten();
        Ok(models.find(|model| self.place.routed().is_none_or(|name| model["id"] == name)).cloned().unwrap_or_default())
    }

    /// The LoRA adapters that apply to a request that chooses none.
    pub async fn adapters(&self) -> Result<Value, EngineError> {
        let all = optional(fetch::<Vec<Value>>(self.get("/lora-adapters")).await)?.unwrap_or_default();
        Ok(all.iter().filter(|one| one["scale"] != 0.0).map(|one| json!([one["path"], one["scale"]])).collect())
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

    /// Older builds do not have this route.
    pub async fn input_tokens(&self, body: Vec<u8>) -> Result<usize, EngineError> {
        #[derive(Deserialize)]
        struct Counted {
            input_tokens: usize,
        }
        Ok(fetch::<Counted>(self.post("/v1/chat/completions/input_tokens", body)).await?.input_tokens)
    }

    pub async fn detokenize(&self, tokens: &[Token]) -> Result<String, EngineError> {
        #[derive(Deserialize)]
        struct Detokenized {
            content: String,
        }
        Ok(self.call::<Detokenized>("/detokenize", json!({"tokens": tokens})).await?.content)
    }

    /// As inference does it. The text that `opens` a prompt may be given a token before it.
    pub async fn tokenize(&self, text: &str, opens: bool) -> Result<Vec<Token>, EngineError> {
        #[derive(Deserialize)]
        struct Tokenized {
            tokens: Vec<Token>,
        }
        let body = json!({"content": text, "add_special": opens, "parse_special": true});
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

    /// Says whether the engine refused the tokens for the invalid one that is put after them.
    pub async fn offer(&self, slot: Option<usize>, tokens: &[Token]) -> Result<bool, EngineError> {
        self.is_refused(Prefill { slot, tokens: [tokens, &[INVALID]].concat(), ..Prefill::default() }).await
    }

    /// Says whether the engine refused a prompt that is longer than its `context`.
    pub async fn overfill(&self, context: usize) -> Result<bool, EngineError> {
        // No other prompt starts with this token, so nothing is loaded from the RAM cache for it.
        self.is_refused(Prefill { tokens: vec![FILLER.end + 1; context + 1], ..Prefill::default() }).await
    }

    async fn is_refused(&self, prefill: Prefill) -> Result<bool, EngineError> {
        match self.prefill(&Prefill { at_least: usize::MAX, ..prefill }, None, &CancellationToken::new(), 0).await {
            Err(EngineError::Status(status, _)) => Ok(status == StatusCode::BAD_REQUEST),
            outcome => outcome.map(|_| false),
        }
    }

    /// Streamed, because the engine then reports its cached count at once, and notices a hang-up after each batch.
    /// At `stop` it is broken off, unless no more than `grace` tokens are left to read. `as_text` stands for the tokens,
    /// and the read has failed if it turns out to have another length.
    pub async fn prefill(
        &self,
        prefill: &Prefill,
        as_text: Option<Value>,
        stop: &CancellationToken,
        grace: usize,
    ) -> Result<Outcome, EngineError> {
        let is_text = as_text.is_some();
        let body = json!({
            "prompt": as_text.unwrap_or_else(|| json!(prefill.tokens)),
            "model": self.place.routed(),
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
            "response_fields": ["id_slot", "timings", "stop", "tokens_evaluated"],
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
                let is_as_meant =
                    !is_text || seen.last.is_some_and(|last| last["tokens_evaluated"] == prefill.tokens.len());
                return Ok(if is_as_meant { Outcome::Read(reading) } else { Outcome::Failed });
            }
            let is_futile =
                |progress: Progress| progress.cached < prefill.at_least && progress.reached < prefill.tokens.len();
            if seen.progress.is_some_and(is_futile) {
                break;
            }
        }
        Ok(Outcome::Stopped(seen.progress))
    }

    pub async fn call<T: DeserializeOwned>(&self, route: &str, mut body: Value) -> Result<T, EngineError> {
        body["model"] = json!(self.place.routed());
        fetch(self.post(route, body.to_string().into())).await
    }

    /// A router finds the model of a POST in its body.
    fn post(&self, route: &str, body: Vec<u8>) -> RequestBuilder {
        self.sparing(self.link.post(&self.place.route(route), body))
    }

    fn get(&self, route: &str) -> RequestBuilder {
        let model = self.place.routed().map(|model| ("model", model));
        self.sparing(self.link.request(Method::GET, &self.place.route(route)).query(model.as_slice()))
    }

    /// `autoload=true` would override a router's `--no-models-autoload`, so that is never sent.
    fn sparing(&self, request: RequestBuilder) -> RequestBuilder {
        if self.place.routed().is_some() && !self.may_wake { request.query(&[("autoload", false)]) } else { request }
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
