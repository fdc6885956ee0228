//! One backend, of whatever kind, and sending it a request.

mod background;
mod context;
mod count;
mod exam;
mod forget;
mod hang_check;
mod health;
mod models;
mod other_form;
mod refusal;
mod survey;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use reqwest::{Response, StatusCode};
use tokio::sync::{Notify, OnceCell};
use tokio_util::sync::CancellationToken;

pub use self::background::Warmed;
use self::context::LearntContexts;
use self::health::State;
pub use self::survey::{Abilities, Status};
use super::activity::ActivityList;
use super::drivers::{Admitted, Common, Drivers};
use super::link::{EngineError, Link, carries_key};
use super::tokenizer::Tokenizer;
use super::{Call, Sent, Ticket, Work};
use crate::clock;
use crate::config::{self, Config};
use crate::digest::Digest;
use crate::plan::{Ending, Limits, RecentRequests};
use crate::store::Notes;
use crate::turn::Means;
use crate::warm::{Schedule, Timing};
use crate::wire::ChatRequest;

pub struct Backend {
    pub name: String,
    origin: Origin,
    common: Arc<Common>,
    drivers: Drivers,
    frozen_after: Duration,
    timeout: Option<Duration>,
    state: Mutex<State>,
    earlier_models: OnceCell<Vec<Vec<serde_json::Value>>>,
    tokenizer: Option<Arc<Tokenizer>>,
    pub(super) schedule: Mutex<Schedule>,
    /// How many clients' requests are waiting or running, and what stops background work when one arrives.
    clients: Mutex<(usize, CancellationToken)>,
    /// They are forgotten when the engine restarts, or has been out of service.
    learnt_contexts: Mutex<LearntContexts>,
    /// The log has said that the engine reports no cached count.
    has_asked_for_counts: AtomicBool,
    /// How many requests have come.
    arrivals: AtomicU64,
    /// Held for each piece of background work.
    background: tokio::sync::Mutex<()>,
    nudged: Notify,
    pub(super) activities: ActivityList,
}

/// How keepwarm came by a backend.
#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    Configured,
    /// It counts only once it lists a model.
    Guessed,
    /// keepwarm has started it, so it is expected to be down at first.
    Managed,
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
        origin: Origin,
    ) -> anyhow::Result<Arc<Self>> {
        let (cache, warming) = (&config.cache, &config.warming);
        let timing = Timing {
            enabled: warming.enabled,
            interval: warming.interval.as_seconds(),
            duration: warming.duration.as_seconds(),
        };
        let common = Arc::new(Common {
            name: name.into(),
            settings: settings.clone(),
            warming: warming.clone(),
            limits: Limits {
                disk: cache.disk.0,
                daily_writes: cache.daily_writes.0,
                save_after: cache.save_after.as_seconds(),
            },
            notes,
            models: Mutex::default(),
            recent: Mutex::default(),
        });
        Ok(Arc::new(Self {
            name: name.into(),
            origin,
            drivers: Drivers::new(&common),
            common,
            frozen_after: config.server.frozen_after.0,
            timeout: config.server.engine_timeout.map(|limit| limit.0),
            state: Mutex::new(State::new(Link::new(settings)?)),
            earlier_models: OnceCell::new(),
            tokenizer: settings.tokenizer.as_ref().map(|file| Tokenizer::load(&file.0)).transpose()?,
            schedule: Mutex::new(Schedule::new(timing)),
            clients: Mutex::default(),
            arrivals: AtomicU64::new(0),
            learnt_contexts: Mutex::default(),
            has_asked_for_counts: AtomicBool::new(false),
            background: tokio::sync::Mutex::default(),
            nudged: Notify::new(),
            activities: ActivityList::default(),
        }))
    }

    pub(super) fn recent(&self) -> MutexGuard<'_, RecentRequests> {
        self.common.recent.lock()
    }

    /// Requests in flight, for each one that the engine can serve at once.
    pub(super) fn load(&self) -> f64 {
        /// For an engine that batches without a fixed number of slots.
        const USUAL_WIDTH: usize = 8;

        let slots = self.drivers_in_use().filter_map(|driver| driver.slots()).max();
        self.clients.lock().0 as f64 / slots.unwrap_or(USUAL_WIDTH) as f64
    }

    /// How many of a request's cached tokens warming had put there, and how.
    pub fn claim_warmed(&self, conversation: Digest, request: &ChatRequest, cached: usize) -> (usize, Means) {
        let mut schedule = self.schedule.lock();
        let means = if schedule.has_restored(conversation) { Means::Restored } else { Means::ReadAhead };
        (schedule.claim(conversation, request, cached), means)
    }

    /// Gives its number, and whether others are there.
    pub(super) fn client_arrives(&self) -> (u64, bool) {
        let mut clients = self.clients.lock();
        clients.0 += 1;
        clients.1.cancel();
        (self.arrivals.fetch_add(1, Ordering::Relaxed), clients.0 > 1)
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
            Ok(claim) => ticket.claim = claim,
            Err(EngineError::WouldCut(why)) => {
                ticket.model = self.label(call.work.model());
                return Ok(Sent { response: refusal::for_length(&why), ticket });
            }
            Err(error @ EngineError::TimedOut(_)) => return Err(Failure::Lost(error)),
            Err(error) if error.is_outage() => return Err(Failure::NotStarted(self.note_outage(error))),
            // Whatever else went wrong with our own work, the engine may still answer the request.
            Err(error) => tracing::debug!("backend {} {error}; the request goes as it came", self.name),
        }
        ticket.model = self.label(call.work.model());
        ticket.note_sending();
        ticket.expect(Ending::Broken);
        let mut response = self.deliver(&link, call, &ticket).await?;
        if let Work::Chat(request) = &call.work {
            (response, ticket.limits) = self.look_for_refusal(response, request, &ticket).await;
            if !ticket.limits.is_empty() {
                response = self.deliver(&link, call, &ticket).await?;
            }
        }
        match response.status() {
            StatusCode::SERVICE_UNAVAILABLE if health::is_loading(&link).await => {
                return Err(Failure::NotStarted(self.note_outage(EngineError::Loading)));
            }
            status if status.is_server_error() => {}
            status if !status.is_success() => ticket.expect(Ending::Refused),
            _ if matches!(call.work, Work::Question(_)) => {}
            _ => {
                if let Some(driver) = self.detected() {
                    driver.accepted(&link, call).await;
                }
                self.note_success(link);
            }
        }
        Ok(Sent { response, ticket })
    }

    async fn deliver(self: &Arc<Self>, link: &Link, call: &Call, ticket: &Ticket) -> Result<Response, Failure> {
        let body = call.work.body_with(&ticket.fields());
        let mut request = link.forward(call.method.clone(), &call.route, call.headers.clone()).body(body);
        if let Some(claim) = &ticket.claim {
            request = request.headers(claim.headers(&call.work));
        }
        let response = self.watching(request.send()).await.map_err(Failure::Lost)?;
        let response = self.watched(response.map_err(|error| match self.note_outage(error.into()) {
            error @ EngineError::Down(_) => Failure::NotStarted(error),
            error => Failure::Lost(error),
        })?);
        Ok(self.detected().into_iter().fold(response, |response, driver| driver.tidy(response)))
    }

    fn link_for(&self, call: &Call) -> Link {
        if call.is_own && !carries_key(&call.headers) { self.link() } else { self.link().on_behalf_of(&call.headers) }
    }

    async fn admit(&self, link: &Link, call: &Call) -> Admitted {
        let driver = self.driver(link).await?;
        if matches!(call.work, Work::Question(_)) {
            let Some(model) = call.model_in_query().or_else(|| call.work.model()) else { return Ok(None) };
            return driver.before_question(link, &model).await.map(|()| None);
        }
        let kept: Vec<_> = self.schedule.lock().kept().filter(|_| self.common.warming.enabled).cloned().collect();
        driver.admit(link, call, &kept).await
    }
}
