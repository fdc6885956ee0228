//! What kind of server a backend is, which models it has, and whether it is up.

use reqwest::header::HeaderMap;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Backend;
use crate::config::Kind;
use crate::digest::Digest;
use crate::engine::Child;
use crate::engine::drivers::llama::Props;
use crate::engine::link::{EngineError, Link, optional};
use crate::telemetry;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Dialect {
    Llama,
    /// llama-server's router mode. A limit of 0 is none.
    Router {
        most_loaded: usize,
    },
    Sglang,
    Generic,
}

pub struct State {
    /// With the last key that worked, for work that no client is waiting on.
    link: Link,
    pub dialect: Option<Dialect>,
    /// As last seen. It is kept through an outage.
    answers_while_busy: bool,
    /// The entries of its `/v1/models`. They are kept through an outage, and through our own restart.
    models: Vec<Value>,
    health: Option<Result<(), EngineError>>,
}

#[derive(Serialize, Deserialize, utoipa::ToSchema)]
#[schema(as = BackendStatus)]
pub struct Status {
    pub name: String,
    pub kind: Option<String>,
    /// Why it is not up.
    pub fault: Option<String>,
    pub models: Vec<String>,
    /// The most tokens that a prompt may have.
    pub context: Option<usize>,
    pub requests: usize,
}

impl State {
    pub fn new(link: Link) -> Self {
        Self { link, dialect: None, answers_while_busy: false, models: Vec::new(), health: None }
    }
}

impl Backend {
    pub fn status(&self) -> Status {
        let dialect = self.state.lock().dialect;
        let kind = dialect.map(|dialect| match dialect {
            Dialect::Llama => "llama.cpp",
            Dialect::Router { .. } => "llama.cpp router",
            Dialect::Sglang => "sglang",
            Dialect::Generic => "generic",
        });
        let (fault, requests) = (self.fault().map(|fault| fault.to_string()), self.clients.lock().0);
        Status {
            name: self.name.clone(),
            kind: kind.map(Into::into),
            fault,
            models: self.models(),
            context: self.context(),
            requests,
        }
    }

    /// Whether anything that looks like an engine is there.
    pub async fn is_present(&self) -> bool {
        matches!(self.dialect(&self.link()).await, Ok(_) | Err(EngineError::Loading | EngineError::Denied))
    }

    pub fn models(&self) -> Vec<String> {
        self.state.lock().models.iter().filter_map(|model| Some(model["id"].as_str()?.into())).collect()
    }

    /// The id of the model that has this id or alias.
    pub fn model_named(&self, name: &str) -> Option<String> {
        let has_alias = |model: &Value| {
            model["aliases"].as_array().is_some_and(|aliases| aliases.iter().any(|alias| alias == name))
        };
        let state = self.state.lock();
        Some(state.models.iter().find(|model| model["id"] == name || has_alias(model))?["id"].as_str()?.into())
    }

    /// The limit that the engine really enforces, where that may be below what it lists.
    pub fn context(&self) -> Option<usize> {
        let dialect = self.state.lock().dialect;
        self.settings.context.map(usize::from).or_else(|| match dialect? {
            Dialect::Llama => {
                self.llamas().first().filter(|llama| llama.is_awake()).map(|llama| llama.profile().context)
            }
            Dialect::Sglang => self.sglang.context(),
            _ => None,
        })
    }

    /// As `/v1/models` gives it, under one of the names that servers use.
    pub(super) fn listed_context(&self, model: &str) -> Option<usize> {
        let state = self.state.lock();
        let listed = state.models.iter().find(|listed| listed["id"] == model)?;
        [&listed["max_model_len"], &listed["context_length"], &listed["meta"]["n_ctx"]]
            .into_iter()
            .find_map(Value::as_u64)
            .map(|tokens| tokens as usize)
    }

    pub fn fault(&self) -> Option<EngineError> {
        self.state.lock().health.clone()?.err()
    }

    /// An engine that has frozen is not merely slow until it has answered again.
    pub(super) fn in_light_of_fault(&self, error: EngineError) -> EngineError {
        match (error, self.fault()) {
            (EngineError::Slow, Some(frozen @ EngineError::Frozen(_))) => frozen,
            (error, _) => error,
        }
    }

    pub(super) fn answers_while_busy(&self) -> bool {
        self.state.lock().answers_while_busy || self.settings.kind.is_some_and(|kind| kind != Kind::Generic)
    }

    pub fn is_untried(&self) -> bool {
        let state = self.state.lock();
        state.dialect.is_none() && state.health.is_none()
    }

    pub fn is_down(&self) -> bool {
        self.fault().is_some_and(|fault| fault.is_outage())
    }

    /// Asks a backend that has not been met yet, unless it is known not to answer: that could take seconds. Failing
    /// that, it is taken to have the models that it had in an earlier run.
    pub(in crate::engine) async fn learn_models(&self, headers: &HeaderMap) {
        if self.fault().is_none_or(|fault| matches!(fault, EngineError::Loading | EngineError::Denied))
            && let Err(error) = self.dialect(&self.link().on_behalf_of(headers)).await
            && error != EngineError::Denied
        {
            self.note_health(Err(error));
        }
        if self.models().is_empty() {
            let earlier = self.earlier_models.get_or_init(|| self.notes.get::<Vec<Value>>("models")).await;
            let mut state = self.state.lock();
            if state.dialect.is_none() && state.models.is_empty() {
                state.models = earlier.concat();
            }
        }
    }

    fn note_models(&self, models: Vec<Value>) {
        let names = |models: &[Value]| -> Vec<Value> {
            models.iter().map(|model| json!({"id": model["id"], "aliases": model["aliases"]})).collect()
        };
        let (new, old) = (names(&models), std::mem::replace(&mut self.state.lock().models, models));
        if new != names(&old) {
            self.notes.put("models", new);
            // A hosted service may list hundreds.
            for model in self.models().iter().take(16) {
                telemetry::introduce(telemetry::Source { backend: &self.name, model });
            }
        }
    }

    pub(super) fn link(&self) -> Link {
        self.state.lock().link.clone()
    }

    /// The name goes into metric labels, so it must be the backend's word and not the client's.
    pub fn label(&self, asked: Option<String>) -> String {
        asked.and_then(|asked| self.model_named(&asked)).unwrap_or_else(|| match &self.models()[..] {
            [only] => only.clone(),
            _ => "other".into(),
        })
    }

    /// Changes whenever an engine loses its whole cache.
    pub(super) fn epoch(&self) -> Digest {
        let mut epochs: Vec<_> = self.llamas().iter().map(|llama| llama.epoch()).chain([self.sglang.epoch()]).collect();
        epochs.sort();
        Digest::of_parts(epochs)
    }

    pub(super) async fn check(&self) {
        let link = self.link();
        let checked = async {
            let (dialect, epoch, models) = (self.dialect(&link).await?, self.epoch(), self.models());
            match dialect {
                Dialect::Llama => drop(self.llama_for(dialect, None).await),
                Dialect::Sglang => self.sglang.check(&link).await?,
                Dialect::Router { .. } | Dialect::Generic => {}
            }
            for llama in self.llamas() {
                let checked = llama.check(&link).await;
                // One of a router's models in trouble says nothing of the others.
                checked.or_else(|error| if dialect == Dialect::Llama { Err(error) } else { Ok(()) })?;
            }
            if epoch != self.epoch() || matches!(dialect, Dialect::Router { .. } | Dialect::Generic) {
                self.note_models(list_models(&link).await?);
            }
            // A gateway shows what it is only once it has a worker, and with that its first model.
            let has_first_model = models.is_empty() && !self.models().is_empty();
            if dialect == Dialect::Generic && (has_first_model || self.is_llama_after_all(&link).await) {
                self.state.lock().dialect = None;
                self.dialect(&link).await?;
            }
            Ok(())
        };
        self.note_health(checked.await);
    }

    /// One bad answer, such as a reverse proxy's error page, must not leave a llama-server unsteered for good.
    async fn is_llama_after_all(&self, link: &Link) -> bool {
        let says_so = self.state.lock().models.iter().any(|model| model["owned_by"] == "llamacpp");
        says_so
            && self.settings.kind.is_none_or(|kind| kind == Kind::Llama)
            && link.ask::<Props>("/props").await.is_ok()
    }

    /// Found out again after every outage, as another server may have taken the port.
    pub(super) async fn dialect(&self, link: &Link) -> Result<Dialect, EngineError> {
        if let Some(dialect) = self.state.lock().dialect {
            return Ok(dialect);
        }
        let models = list_models(link).await?;
        if self.is_guess && models.is_empty() {
            return Err(EngineError::Down("what listens there is not an engine".into()));
        }
        let may_be = |kind: Kind| self.settings.kind.is_none_or(|configured| configured == kind);
        let props = if may_be(Kind::Llama) { optional(link.ask::<Value>("/props").await) } else { Ok(None) };
        // llama-server lists its models to anyone, but shows its properties only with its key.
        let is_llama = self.settings.kind.is_some() || models.iter().any(|model| model["owned_by"] == "llamacpp");
        let props =
            props.or_else(|error| if error == EngineError::Denied && !is_llama { Ok(None) } else { Err(error) })?;
        let dialect = match props {
            Some(props) if props["role"] == "router" => {
                Dialect::Router { most_loaded: props["max_instances"].as_u64().unwrap_or(0) as usize }
            }
            Some(props) if Props::deserialize(&props).is_ok() => Dialect::Llama,
            _ if may_be(Kind::Sglang) && self.sglang.meet(link).await? => Dialect::Sglang,
            _ => Dialect::Generic,
        };
        let count = models.len();
        self.note_models(models);
        self.state.lock().answers_while_busy = dialect != Dialect::Generic;
        if self.state.lock().dialect.replace(dialect).is_none() {
            match dialect {
                Dialect::Generic => tracing::info!(
                    "backend {}: an OpenAI-compatible server, whose cache keepwarm cannot steer",
                    self.name
                ),
                Dialect::Router { .. } => {
                    tracing::info!("backend {}: a llama.cpp router with {count} models", self.name)
                }
                _ => {}
            }
        }
        Ok(dialect)
    }

    pub(super) fn note_success(&self, link: Link) {
        let mut state = self.state.lock();
        state.link = link.reporting_to(Default::default());
        let was_well = state.health == Some(Ok(()));
        drop(state);
        if !was_well {
            self.note_health(Ok(()));
        }
    }

    pub(super) fn note_outage(&self, error: EngineError) -> EngineError {
        self.note_health(Err(error.clone()));
        error
    }

    pub(super) fn note_health(&self, health: Result<(), EngineError>) {
        let health = health.map_err(|error| self.in_light_of_fault(error));
        let is_out = health.as_ref().is_err_and(EngineError::is_outage);
        if is_out {
            self.llamas.lock().values().for_each(|llama| llama.lose_contact());
        }
        let mut state = self.state.lock();
        // Another kind of server in the same place does not understand the last one's questions.
        if is_out || matches!(health, Err(EngineError::Status(..) | EngineError::Garbled)) {
            state.dialect = None;
        }
        let is_starting = self.name == Child::NAME && state.models.is_empty();
        match (&health, state.health.replace(health.clone())) {
            (Err(error), Some(Err(old))) if std::mem::discriminant(error) == std::mem::discriminant(&old) => {}
            (Err(EngineError::Down(_)), None) if is_starting => {
                tracing::info!("waiting for {} to load its model", self.name)
            }
            (Err(EngineError::Loading), _) if is_starting => {}
            (Err(error), before) if !self.is_guess || before.is_some() => {
                tracing::warn!("backend {} {error}", self.name)
            }
            (Ok(()), Some(Err(_))) => tracing::info!("backend {} is up", self.name),
            _ => {}
        }
        // A guessed port that never had an engine is no outage.
        if !self.is_guess || !state.models.is_empty() {
            telemetry::backend_up(&self.name, !is_out);
        }
    }
}

pub async fn is_loading(link: &Link) -> bool {
    link.ask::<Value>("/v1/models").await.is_err_and(|error| error == EngineError::Loading)
}

async fn list_models(link: &Link) -> Result<Vec<Value>, EngineError> {
    let list = optional(link.ask::<Value>("/v1/models").await)?;
    Ok(list.and_then(|list| list["data"].as_array().cloned()).unwrap_or_default())
}
