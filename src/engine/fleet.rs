//! All the backends: which one gets a request or a line to warm, and how long a request waits when none is up.

use std::cmp::Ordering;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use reqwest::Response;
use reqwest::header::HeaderMap;
use tokio_util::sync::CancellationToken;

use super::backend::Failure;
use super::ticket::listed;
use super::{Backend, Call, Ticket, Warmed, Work};
use crate::clock;
use crate::digest::Digest;
use crate::plan::RouteCost;
use crate::warm::{Cause, Line};
use crate::wire::{ChatRequest, Role};

const RETRY_PAUSE: Duration = Duration::from_millis(100);

pub struct Fleet {
    pub backends: Vec<Arc<Backend>>,
    pub wait: Duration,
}

/// A response whose headers have arrived.
pub struct Sent {
    pub response: Response,
    pub ticket: Ticket,
}

#[derive(Debug, thiserror::Error)]
pub enum Unsent {
    #[error("{0}")]
    Unavailable(String),
    #[error("backend {backend} {cause}")]
    Lost { backend: String, cause: String },
}

impl Fleet {
    /// Tries again, here or elsewhere, only while the request has never reached an engine.
    pub async fn send(&self, call: &Call) -> Result<Sent, Unsent> {
        let (mut first_failure, arrived) = (None, clock::now());
        loop {
            let mut faults = Vec::new();
            if self.backends.len() > 1 {
                self.look_for(call.work.model(), &call.headers).await;
            }
            for backend in self.ranked(call) {
                match backend.send(call).await {
                    Ok(sent) => return Ok(sent),
                    Err(Failure::NotStarted(error)) => faults.push(format!("backend {} {error}", backend.name)),
                    Err(Failure::Lost(error)) => {
                        return Err(Unsent::Lost { backend: backend.name.clone(), cause: error.to_string() });
                    }
                }
            }
            if first_failure.get_or_insert_with(Instant::now).elapsed() >= self.wait {
                return Err(Unsent::Unavailable(faults.join("; ")));
            }
            // Between tries it has no ticket, but it is still waiting.
            let _listed =
                self.first_for(call).and_then(|backend| listed(backend, call)).map(|entry| entry.since(arrived));
            tokio::time::sleep(RETRY_PAUSE).await;
        }
    }

    /// Sends the call to every backend that is up, once, and gives the responses in the backends' order.
    pub async fn ask_all(&self, call: &Call) -> Vec<Sent> {
        let up = self.backends.iter().filter(|backend| !backend.is_down());
        join_all(up.map(|backend| backend.send(call))).await.into_iter().flatten().collect()
    }

    /// Makes `next` the line of its conversation. With `has_lost`, the
    /// backend has turned out to hold less than was thought.
    pub fn follow_up(&self, backend: &Arc<Backend>, conversation: Digest, next: Option<Line>, has_lost: bool) {
        let now = clock::now();
        for other in self.backends.iter().filter(|other| !Arc::ptr_eq(other, backend)) {
            other.schedule.lock().remove(conversation);
        }
        let mut schedule = backend.schedule.lock();
        schedule.remove(conversation);
        if has_lost {
            schedule.alarm(None, now);
            schedule.hold_off(now);
        }
        next.into_iter().for_each(|line| schedule.put(line, Cause::Ahead, now));
        drop(schedule);
        backend.nudge();
    }

    /// Gives a line to the backend named, or else to all. Each warms it at once, if it has the model.
    pub fn adopt(&self, line: &Line, home: Option<&str>) {
        for backend in self.backends.iter().filter(|backend| home.is_none_or(|home| backend.name == home)) {
            backend.schedule.lock().put(line.afresh(), Cause::Loss, clock::now());
            backend.nudge();
        }
    }

    /// Warms a line and waits for that: a kept one on every backend that has its model, another on the best.
    pub async fn warm(&self, line: &Line, home: Option<String>, stop: &CancellationToken) -> Vec<Warmed> {
        self.look_for(line.request.get("model"), &HeaderMap::new()).await;
        let ranked = self.ranked(&Call::own(line.request.clone(), home));
        let chosen = ranked.into_iter().take(if line.is_kept { usize::MAX } else { 1 });
        join_all(chosen.map(|backend| backend.warm_now(line.afresh(), stop))).await
    }

    /// Of every key.
    pub fn kept(&self) -> Vec<Line> {
        self.backends.iter().flat_map(|backend| Vec::from_iter(backend.schedule.lock().kept().cloned())).collect()
    }

    pub async fn release(&self, id: Digest) {
        join_all(self.backends.iter().map(|backend| backend.release(id))).await;
    }

    /// The backend that the call would go to now.
    pub fn first_for(&self, call: &Call) -> Option<&Arc<Backend>> {
        self.ranked(call).into_iter().next()
    }

    pub(super) async fn is_for(&self, backend: &Arc<Backend>, request: &ChatRequest) -> bool {
        self.look_for(request.get("model"), &HeaderMap::new()).await;
        self.able(request.get("model")).iter().any(|able| Arc::ptr_eq(able, backend))
    }

    /// Those that can serve the call, soonest first, and those that are down last.
    fn ranked(&self, call: &Call) -> Vec<&Arc<Backend>> {
        if let [only] = &self.backends[..] {
            return vec![only];
        }
        let is_home = |backend: &Backend| call.home.as_ref() == Some(&backend.name);
        let route_cost = |backend: &&Arc<Backend>| {
            let load = backend.load();
            match &call.work {
                _ if call.is_own && is_home(backend) => RouteCost { queue: f64::NEG_INFINITY, ..RouteCost::default() },
                Work::Chat(request) => {
                    backend.recent().route_cost(request, is_home(backend).then(|| answered_size(request)), load)
                }
                _ => RouteCost { queue: load, ..RouteCost::default() },
            }
        };
        let (down, up): (Vec<_>, Vec<_>) =
            self.able(call.work.model()).into_iter().partition(|backend| backend.is_down());
        let mut scored: Vec<_> =
            RouteCost::scores(&up.iter().map(route_cost).collect::<Vec<_>>()).into_iter().zip(up).collect();
        scored.sort_by(|(a, _), (b, _)| a.partial_cmp(b).unwrap_or(Ordering::Equal));
        scored.into_iter().map(|(_, backend)| backend).chain(down).collect()
    }

    /// Finds out which models the backends have, as far as that could change where a request for `model` goes.
    async fn look_for(&self, model: Option<String>, headers: &HeaderMap) {
        let is_listed = |model: String| self.backends.iter().any(|backend| backend.model_named(&model).is_some());
        let is_unclear = !model.is_some_and(is_listed) || self.backends.iter().any(|backend| backend.is_untried());
        if self.backends.len() > 1 && is_unclear {
            join_all(self.backends.iter().map(|backend| backend.learn_models(headers))).await;
        }
    }

    /// Engines answer to any name, so a name that none lists means the first model listed: a conversation must never
    /// move to another model. A backend that has never been seen may have any model that no other has.
    fn able(&self, model: Option<String>) -> Vec<&Arc<Backend>> {
        let having = |model: &str| -> Vec<_> {
            let all = self.backends.iter().filter(|backend| backend.model_named(model).is_some());
            let (exactly, loosely): (Vec<_>, _) = all.partition(|backend| backend.lists_exactly(model));
            if exactly.is_empty() { loosely } else { exactly }
        };
        let named = model.map(|model| having(&model)).unwrap_or_default();
        if !named.is_empty() {
            return named;
        }
        let first = self.backends.iter().find_map(|backend| backend.models().into_iter().next());
        let unseen = self.backends.iter().filter(|backend| backend.models().is_empty());
        first.map(|first| having(&first)).unwrap_or_default().into_iter().chain(unseen).collect()
    }
}

/// The bytes up to the last reply, which the conversation's last backend has read.
fn answered_size(request: &ChatRequest) -> usize {
    let new = request.messages().iter().rev().take_while(|message| message.role != Role::Assistant);
    request.size() - new.map(|message| request.bytes_of(message).len()).sum::<usize>()
}
