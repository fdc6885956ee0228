//! One backend, of whatever kind, and sending it a request.

mod background;
mod count;
mod exam;
mod forecast;
mod forget;
mod hang_check;
mod health;
mod survey;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use reqwest::StatusCode;
use reqwest::header::CONNECTION;
use serde::Deserialize;
use tokio::sync::{Notify, OnceCell};
use tokio_util::sync::CancellationToken;

pub use self::background::Warmed;
pub use self::health::Status;
use self::health::{Dialect, State};
use super::activity::ActivityList;
use super::drivers::llama::Llama;
use super::drivers::sglang::Sglang;
use super::link::{EngineError, Link, carries_key};
use super::ticket::Hold;
use super::tokenizer::Tokenizer;
use super::{Call, Sent, Ticket, Work};
use crate::clock;
use crate::config::{self, Config};
use crate::digest::Digest;
use crate::plan::{Ask, Ending, Limits, Prompt, RecentRequests};
use crate::store::Notes;
use crate::warm::{Schedule, Timing};
use crate::wire::ChatRequest;

pub struct Backend {
    pub name: String,
    settings: config::Backend,
    warming: config::Warming,
    limits: Limits,
    frozen_after: Duration,
    timeout: Option<Duration>,
    notes: Notes,
    /// Only guessed at, so it counts only once it lists a model.
    is_guess: bool,
    state: Mutex<State>,
    earlier_models: OnceCell<Vec<Vec<serde_json::Value>>>,
    /// One for each model of a router, or one under the empty name.
    llamas: Mutex<HashMap<String, Arc<Llama>>>,
    sglang: Arc<Sglang>,
    tokenizer: Option<Arc<Tokenizer>>,
    pub(super) recent: Arc<Mutex<RecentRequests>>,
    pub(super) schedule: Mutex<Schedule>,
    /// How many clients' requests are waiting or running, and what stops background work when one arrives.
    clients: Mutex<(usize, CancellationToken)>,
    /// By model, from overflow errors. They are forgotten when the engine restarts.
    learnt_contexts: Mutex<HashMap<String, usize>>,
    /// Held for each piece of background work.
    background: tokio::sync::Mutex<()>,
    nudged: Notify,
    pub(super) activities: ActivityList,
}

/// A request that could not be sent.
pub enum Failure {
    /// It is safe to try again.
    NotStarted(EngineError),
    Lost(EngineError),
}

impl Backend {
    pub fn new(
        name: &str,
        settings: &config::Backend,
        config: &Config,
        notes: Notes,
        is_guess: bool,
    ) -> anyhow::Result<Arc<Self>> {
        let (cache, warming, recent) = (&config.cache, &config.warming, Arc::<Mutex<RecentRequests>>::default());
        let timing = Timing {
            enabled: warming.enabled,
            interval: warming.interval.as_seconds(),
            duration: warming.duration.as_seconds(),
        };
        Ok(Arc::new(Self {
            name: name.into(),
            settings: settings.clone(),
            warming: warming.clone(),
            limits: Limits {
                disk: cache.disk.0,
                daily_writes: cache.daily_writes.0,
                save_after: cache.save_after.as_seconds(),
            },
            frozen_after: config.server.frozen_after.0,
            timeout: config.server.engine_timeout.map(|limit| limit.0),
            notes,
            is_guess,
            state: Mutex::new(State::new(Link::new(settings)?)),
            earlier_models: OnceCell::new(),
            llamas: Mutex::default(),
            sglang: Arc::new(Sglang::new(name, settings, recent.clone())),
            tokenizer: settings.tokenizer.as_ref().map(|file| Tokenizer::load(&file.0)).transpose()?,
            recent,
            schedule: Mutex::new(Schedule::new(timing)),
            clients: Mutex::default(),
            learnt_contexts: Mutex::default(),
            background: tokio::sync::Mutex::default(),
            nudged: Notify::new(),
            activities: ActivityList::default(),
        }))
    }

    /// Requests in flight, for each one that the engine can serve at once.
    pub(super) fn load(&self) -> f64 {
        /// For an engine that batches without a fixed number of slots.
        const USUAL_WIDTH: usize = 8;

        let slots = self.llamas().iter().map(|llama| llama.profile().slots).max();
        self.clients.lock().0 as f64 / slots.unwrap_or(USUAL_WIDTH) as f64
    }

    /// How many of a request's cached tokens warming had put there.
    pub fn claim_warmed(&self, conversation: Digest, request: &ChatRequest, cached: usize) -> usize {
        self.schedule.lock().claim(conversation, request, cached)
    }

    pub(super) fn client_arrives(&self) {
        let mut clients = self.clients.lock();
        clients.0 += 1;
        clients.1.cancel();
    }

    pub(super) fn client_leaves(&self) {
        self.schedule.lock().hold_off(clock::now());
        self.clients.lock().0 -= 1;
        self.nudge();
    }

    pub(super) fn nudge(&self) {
        if self.has_background_work() {
            self.nudged.notify_one();
        }
    }

    pub(super) async fn send(self: &Arc<Self>, call: &Call) -> Result<Sent, Failure> {
        let mut ticket = Ticket::new(self.clone(), call);
        let link = self.link_for(call).reporting_to(ticket.reporter());
        match self.watching(self.admit(&link, call)).await.flatten().map_err(|error| self.in_light_of_fault(error)) {
            Ok(hold) => ticket.hold = hold,
            Err(error @ EngineError::TimedOut(_)) => return Err(Failure::Lost(error)),
            Err(error) if error.is_outage() => return Err(Failure::NotStarted(self.note_outage(error))),
            // Whatever else went wrong with our own work, the engine may still answer the request.
            Err(error) => tracing::debug!("backend {} {error}; the request goes as it came", self.name),
        }
        ticket.model = self.label(call.work.model());
        let body = match &call.work {
            Work::Chat(request) => request.with_fields(ticket.controls()),
            Work::Inference(body) | Work::Question(body) => body.clone(),
        };
        let mut request = link.forward(call.method.clone(), &call.route, call.headers.clone()).body(body);
        match &ticket.hold {
            // llama-server drops the connection after a stream without saying so, which would fail the next request.
            Hold::Llama(_) if !matches!(&call.work, Work::Chat(chat) if !chat.streams()) => {
                request = request.header(CONNECTION, "close")
            }
            Hold::Sglang(admission) => request = request.headers(admission.headers()),
            _ => {}
        }
        ticket.note_sending();
        ticket.expect(Ending::Broken);
        let response = self.watching(request.send()).await.map_err(Failure::Lost)?;
        let response = response.map_err(|error| match self.note_outage(error.into()) {
            error @ EngineError::Down(_) => Failure::NotStarted(error),
            error => Failure::Lost(error),
        })?;
        match response.status() {
            StatusCode::SERVICE_UNAVAILABLE if health::is_loading(&link).await => {
                return Err(Failure::NotStarted(self.note_outage(EngineError::Loading)));
            }
            status if status.is_server_error() => {}
            status if !status.is_success() => ticket.expect(Ending::Refused),
            _ if matches!(call.work, Work::Question(_)) => {}
            _ => self.note_success(link),
        }
        Ok(Sent { response: self.watched(response), ticket })
    }

    fn link_for(&self, call: &Call) -> Link {
        if call.is_own && !carries_key(&call.headers) { self.link() } else { self.link().on_behalf_of(&call.headers) }
    }

    async fn admit(&self, link: &Link, call: &Call) -> Result<Hold, EngineError> {
        Ok(match (self.dialect(link).await?, &call.work) {
            (_, Work::Question(_)) | (Dialect::Generic, _) | (Dialect::Sglang, Work::Inference(_)) => Hold::None,
            (Dialect::Sglang, Work::Chat(request)) => {
                let kept: Vec<_> = self.schedule.lock().kept().filter(|_| self.warming.enabled).cloned().collect();
                Hold::Sglang(self.sglang.admit(link, request, call.is_own, &kept).await?)
            }
            (dialect, work) => match self.llama_for(dialect, work.model()).await {
                Some(llama) => {
                    let at_risk = self.unloaded_by(dialect, &llama);
                    for other in &at_risk {
                        _ = other.save(link, true, &CancellationToken::new()).await;
                    }
                    let open = llama.admit(link, ask(call)).await?;
                    // The next request must know which has gone, or it would load that one with nothing saved.
                    for other in &at_risk {
                        _ = other.check(link).await;
                    }
                    Hold::Llama(open)
                }
                None => Hold::None,
            },
        })
    }

    /// A full router unloads one of these models to load `wanted`, and that model's cache goes with it.
    fn unloaded_by(&self, dialect: Dialect, wanted: &Llama) -> Vec<Arc<Llama>> {
        let Dialect::Router { most_loaded: most @ 1.. } = dialect else { return Vec::new() };
        let loaded: Vec<_> = self.llamas().into_iter().filter(|llama| llama.is_awake()).collect();
        if !wanted.is_awake() && loaded.len() >= most { loaded } else { Vec::new() }
    }

    /// `None` for a model that a router does not have.
    async fn llama_for(&self, dialect: Dialect, model: Option<String>) -> Option<Arc<Llama>> {
        let routed = if dialect == Dialect::Llama { None } else { Some(self.model_named(&model?)?) };
        let key = routed.clone().unwrap_or_default();
        if let Some(llama) = self.llamas.lock().get(&key) {
            return Some(llama.clone());
        }
        let llama = Llama::new(&self.name, routed, &self.settings, self.limits, self.notes.within(&key)).await;
        Some(self.llamas.lock().entry(key).or_insert(llama).clone())
    }

    fn llamas(&self) -> Vec<Arc<Llama>> {
        let is_router = match self.state.lock().dialect {
            Some(Dialect::Llama) => false,
            Some(Dialect::Router { .. }) => true,
            _ => return Vec::new(),
        };
        self.llamas
            .lock()
            .iter()
            .filter(|(model, _)| model.is_empty() != is_router)
            .map(|(_, llama)| llama.clone())
            .collect()
    }
}

/// What the planner needs to know of work that takes a slot.
fn ask(call: &Call) -> Ask {
    #[derive(Default, Deserialize)]
    struct Passing {
        id_slot: Option<i64>,
        #[serde(alias = "n_cmpl")]
        n: Option<usize>,
    }

    let slot = |id: Option<i64>| usize::try_from(id?).ok();
    match &call.work {
        Work::Inference(body) | Work::Question(body) => {
            let Passing { id_slot, n } = serde_json::from_slice(body).unwrap_or_default();
            Ask {
                prompt: Prompt::unknown(),
                bytes: body.len(),
                width: n.unwrap_or(1).max(1),
                max_tokens: None,
                pin: slot(id_slot),
            }
        }
        Work::Chat(request) => {
            let pin = slot(request.get("id_slot"));
            // Such a request steers the cache itself, or fills it with a state that the base model must not get.
            let is_steered =
                pin.is_some() || request.get("cache_prompt") == Some(false) || request.raw("lora").is_some();
            let prompt = if is_steered { Prompt::unknown() } else { Prompt::beside(request.clone(), call.aside) };
            call.conversation.inspect(|id| _ = prompt.owner.set(*id));
            Ask { prompt, bytes: request.body().len(), width: request.choices(), max_tokens: request.max_tokens(), pin }
        }
    }
}
