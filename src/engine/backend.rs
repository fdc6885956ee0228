//! One backend: what kind of server it is, whether it is up, and sending it a request.

use std::sync::Arc;

use parking_lot::Mutex;
use reqwest::StatusCode;
use reqwest::header::CONNECTION;
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::{Notify, OnceCell};
use tokio_util::sync::CancellationToken;

use super::link::{EngineError, Link};
use super::llama::{Api, Llama, Props};
use super::{Call, Sent, Ticket, Work};
use crate::clock::{self, Seconds};
use crate::config::{self, Kind};
use crate::plan::{Ask, Ending, Goal, Limits, Prompt};
use crate::store::Notes;
use crate::telemetry;

const CHECK_EVERY: Seconds = 2.0;
/// A generic backend has no cache to look after, and may be somebody's metered service.
const CHECK_GENERIC_EVERY: Seconds = 30.0;

pub struct Backend {
    pub name: String,
    settings: config::Backend,
    limits: Limits,
    notes: Notes,
    /// Only guessed at, so it counts only once it lists a model.
    is_guess: bool,
    state: Mutex<State>,
    llama: OnceCell<Arc<Llama>>,
    nudged: Notify,
}

struct State {
    /// With the last key that worked, for work that no client is waiting on.
    link: Link,
    kind: Option<Kind>,
    models: Vec<String>,
    health: Option<Result<(), EngineError>>,
}

/// A request that could not be sent.
pub enum Failure {
    /// It is safe to try again.
    NotStarted(EngineError),
    Lost(EngineError),
}

impl Backend {
    pub fn new(
        name: String,
        settings: config::Backend,
        limits: Limits,
        notes: Notes,
        is_guess: bool,
    ) -> anyhow::Result<Self> {
        let state = Mutex::new(State { link: Link::new(&settings)?, kind: None, models: Vec::new(), health: None });
        Ok(Self { name, settings, limits, notes, is_guess, state, llama: OnceCell::new(), nudged: Notify::new() })
    }

    pub fn serves(&self, model: &str) -> bool {
        self.state.lock().models.iter().any(|known| known == model)
    }

    pub fn fault(&self) -> Option<EngineError> {
        self.state.lock().health.clone()?.err()
    }

    pub(super) fn nudge(&self) {
        self.nudged.notify_one();
    }

    pub(super) async fn send(self: &Arc<Self>, call: &Call) -> Result<Sent, Failure> {
        let link = self.state.lock().link.on_behalf_of(&call.headers);
        let mut ticket = match self.admit(&link, call).await {
            Err(error) if error.is_outage() => return Err(Failure::NotStarted(self.note_outage(error))),
            // Whatever else went wrong with our own work, the engine may still answer the request.
            admitted => admitted.unwrap_or_else(|_| self.ticket(call, None)),
        };
        let body = match &call.work {
            Work::Chat(request) => request.with_fields(ticket.controls()),
            Work::Inference(body) | Work::Question(body) => body.clone(),
        };
        let mut request = link.forward(call.method.clone(), &call.route, call.headers.clone()).body(body);
        // llama-server drops the connection after a stream without saying so, which would fail the next request.
        if ticket.errand.is_some() && !matches!(&call.work, Work::Chat(request) if !request.streams()) {
            request = request.header(CONNECTION, "close");
        }
        ticket.expect(Ending::Broken);
        let response = request.send().await.map_err(|error| match self.note_outage(error.into()) {
            error @ EngineError::Down(_) => Failure::NotStarted(error),
            error => Failure::Lost(error),
        })?;
        match response.status() {
            StatusCode::SERVICE_UNAVAILABLE if self.is_loading(&link).await => {
                return Err(Failure::NotStarted(self.note_outage(EngineError::Loading)));
            }
            status if status.is_server_error() => {}
            status if !status.is_success() => ticket.expect(Ending::Refused),
            _ if matches!(call.work, Work::Question(_)) => {}
            _ => self.state.lock().link = link,
        }
        Ok(Sent { response, ticket })
    }

    /// Watches the engine, and saves what is unsaved when it is quiet.
    pub async fn tend(self: Arc<Self>, stop: CancellationToken) {
        let mut next_check = 0.0;
        let work = async {
            while !stop.is_cancelled() {
                if clock::now() >= next_check {
                    stop.run_until_cancelled(self.check()).await;
                    let is_generic = self.state.lock().kind == Some(Kind::Generic);
                    next_check = clock::now() + if is_generic { CHECK_GENERIC_EVERY } else { CHECK_EVERY };
                }
                let next_keep = self.live_llama().and_then(|llama| llama.next_keep());
                if next_keep.is_some_and(|due| due <= clock::now()) {
                    self.keep(false).await;
                }
                let next_keep =
                    self.live_llama().and_then(|llama| llama.next_keep()).map(|due| due.max(clock::now() + 0.05));
                tokio::select! {
                    () = clock::sleep_until(Some(next_keep.map_or(next_check, |due| due.min(next_check)))) => {}
                    () = self.nudged.notified() => {}
                    () = stop.cancelled() => {}
                }
            }
        };
        let interrupt = async {
            stop.cancelled().await;
            self.llama.get().inspect(|llama| llama.interrupt());
        };
        tokio::join!(work, interrupt);
    }

    pub async fn keep(&self, closing: bool) {
        let Some(llama) = self.live_llama() else { return };
        let api = Api { link: self.state.lock().link.clone() };
        match llama.in_background(&api, Goal::Keep { closing }).await {
            Ok(done) => done
                .iter()
                .flat_map(|errand| &errand.job.notes)
                .for_each(|note| tracing::info!("backend {}: {note}", self.name)),
            Err(error) => self.note_health(Err(error)),
        }
    }

    /// Whether anything that looks like an engine is there.
    pub async fn is_present(&self) -> bool {
        let link = self.state.lock().link.clone();
        matches!(self.kind(&link).await, Ok(_) | Err(EngineError::Loading | EngineError::Denied))
    }

    async fn check(&self) {
        let link = self.state.lock().link.clone();
        let checked = async {
            match self.kind(&link).await? {
                Kind::Llama => self.llama().await.check(&Api { link: link.clone() }).await?,
                Kind::Generic => self.state.lock().models = list_models(&link).await?,
            }
            Ok(())
        };
        self.note_health(checked.await);
    }

    async fn admit(self: &Arc<Self>, link: &Link, call: &Call) -> Result<Ticket, EngineError> {
        let errand = match (self.kind(link).await?, ask(&call.work)) {
            (Kind::Llama, Some(ask)) => Some(self.llama().await.admit(Api { link: link.clone() }, ask).await?),
            _ => None,
        };
        Ok(self.ticket(call, errand))
    }

    fn ticket(self: &Arc<Self>, call: &Call, errand: Option<super::llama::Errand>) -> Ticket {
        let model = errand.as_ref().map(|errand| errand.llama.model()).unwrap_or_else(|| {
            // The name goes into metric labels, so it must be the backend's word and not the client's.
            match (&self.state.lock().models[..], call.work.model()) {
                (models, Some(asked)) if models.contains(&asked) => asked,
                ([only], _) => only.clone(),
                _ => "other".into(),
            }
        });
        Ticket { backend: self.clone(), model, errand }
    }

    /// Found out again after every outage, as another server may have taken the port.
    async fn kind(&self, link: &Link) -> Result<Kind, EngineError> {
        if let Some(kind) = self.state.lock().kind {
            return Ok(kind);
        }
        let models = list_models(link).await?;
        let kind = match self.settings.kind {
            Some(kind) => kind,
            None => match link.ask::<Value>("/props").await {
                Ok(props) if Props::deserialize(&props).is_ok() => Kind::Llama,
                Err(error @ (EngineError::Denied | EngineError::Slow)) if self.is_guess || !models.is_empty() => {
                    return Err(error);
                }
                Err(error) if error.is_outage() => return Err(error),
                _ => Kind::Generic,
            },
        };
        if self.is_guess && models.is_empty() {
            return Err(EngineError::Down("what listens there is not an engine".into()));
        }
        let mut state = self.state.lock();
        if state.kind.replace(kind).is_none() && kind == Kind::Generic {
            tracing::info!(
                "backend {}: an OpenAI-compatible server; keepwarm records its turns but cannot steer its cache",
                self.name
            );
        }
        state.models = models;
        Ok(kind)
    }

    async fn llama(&self) -> &Arc<Llama> {
        self.llama.get_or_init(|| Llama::new(&self.name, &self.settings, self.limits, self.notes.clone())).await
    }

    fn live_llama(&self) -> Option<&Arc<Llama>> {
        let state = self.state.lock();
        self.llama.get().filter(|_| state.kind == Some(Kind::Llama) && !matches!(state.health, Some(Err(_))))
    }

    async fn is_loading(&self, link: &Link) -> bool {
        link.ask::<Value>("/v1/models").await.is_err_and(|error| error == EngineError::Loading)
    }

    fn note_outage(&self, error: EngineError) -> EngineError {
        self.llama.get().inspect(|llama| llama.note_failure(&error));
        self.note_health(Err(error.clone()));
        error
    }

    fn note_health(&self, health: Result<(), EngineError>) {
        let mut state = self.state.lock();
        let is_out = health.as_ref().is_err_and(EngineError::is_outage);
        // Another kind of server in the same place does not understand the last one's questions.
        if is_out || matches!(health, Err(EngineError::Status(..) | EngineError::Garbled)) {
            state.kind = None;
        }
        let before = state.health.replace(health.clone());
        match (&health, before) {
            (Err(error), Some(Err(old))) if std::mem::discriminant(error) == std::mem::discriminant(&old) => {}
            (Err(error), before) if !self.is_guess || before.is_some() => {
                tracing::warn!("backend {} {error}", self.name)
            }
            (Ok(()), Some(Err(_))) => tracing::info!("backend {} is up", self.name),
            _ => {}
        }
        telemetry::backend_up(&self.name, !is_out);
    }
}

/// Empty if the server has no such route.
async fn list_models(link: &Link) -> Result<Vec<String>, EngineError> {
    let list = match link.ask::<Value>("/v1/models").await {
        Err(EngineError::Status(..) | EngineError::Garbled) => Value::Null,
        list => list?,
    };
    Ok(list["data"].as_array().into_iter().flatten().filter_map(|model| Some(model["id"].as_str()?.into())).collect())
}

/// What the planner needs to know of work that takes a slot.
fn ask(work: &Work) -> Option<Ask> {
    #[derive(Default, Deserialize)]
    struct Passing {
        id_slot: Option<i64>,
        #[serde(alias = "n_cmpl")]
        n: Option<usize>,
    }

    let slot = |id: Option<i64>| usize::try_from(id?).ok();
    match work {
        Work::Question(_) => None,
        Work::Inference(body) => {
            let Passing { id_slot, n } = serde_json::from_slice(body).unwrap_or_default();
            Some(Ask {
                prompt: Prompt::unknown(),
                bytes: body.len(),
                width: n.unwrap_or(1).max(1),
                max_tokens: None,
                pin: slot(id_slot),
            })
        }
        Work::Chat(request) => {
            let pin = slot(request.get("id_slot"));
            // Such a request steers the cache itself, or fills it with a state that the base model must not get.
            let is_steered =
                pin.is_some() || request.get("cache_prompt") == Some(false) || request.raw("lora").is_some();
            let prompt = if is_steered { Prompt::unknown() } else { Prompt::of(request.clone()) };
            Some(Ask {
                prompt,
                bytes: request.body().len(),
                width: request.choices(),
                max_tokens: request.max_tokens(),
                pin,
            })
        }
    }
}
