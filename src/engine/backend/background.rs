//! What is done for a backend while no client is waiting: checking on it, warming, and saving.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::Backend;
use crate::clock::{self, Seconds};
use crate::digest::Digest;
use crate::engine::link::EngineError;
use crate::engine::{Fleet, WarmResult};
use crate::plan::WarmOutcome;
use crate::store::Warming;
use crate::telemetry::{self, Source};
use crate::turn::Purpose;
use crate::warm::{Cause, Line, Task};

const CHECK_EVERY: Seconds = 2.0;
/// A backend whose cache cannot be steered may be somebody's metered service.
const CHECK_UNSTEERED_EVERY: Seconds = 30.0;
/// Keeps work that cannot finish from spinning.
const SHORTEST_NAP: Seconds = 0.02;

/// How warming one line on one backend went.
#[derive(Serialize, Deserialize, utoipa::ToSchema)]
pub struct Warmed {
    pub backend: String,
    pub outcome: String,
    pub tokens: usize,
    pub read: usize,
    pub restored: usize,
    pub seconds: Seconds,
}

impl Backend {
    pub async fn run_background(self: Arc<Self>, fleet: Arc<Fleet>, stop: CancellationToken) {
        // A save or a restore is not broken off at `stop`, so an engine that hangs in one would keep keepwarm running.
        let hung = async {
            stop.cancelled().await;
            _ = self.watching(std::future::pending::<()>()).await;
        };
        tokio::select! {
            () = self.work_until(&fleet, &stop) => {}
            () = hung => {}
        }
    }

    async fn work_until(self: &Arc<Self>, fleet: &Fleet, stop: &CancellationToken) {
        let (mut checked, mut epoch) = (0.0, self.epoch().unwrap_or_default());
        while !stop.is_cancelled() {
            let is_due = |moment: Option<Seconds>| moment.is_some_and(|moment| moment <= clock::now());
            // Also before each warming, whose tokens must be those of the model that is there now.
            if is_due(Some(checked + self.check_every())) || is_due(self.next_warming()) {
                stop.run_until_cancelled(self.check()).await;
                self.finish_forgetting(stop).await;
                checked = clock::now();
            }
            if self.epoch().is_some_and(|new| std::mem::replace(&mut epoch, new) != new) {
                self.recent().clear();
                self.learnt_contexts.lock().clear();
                self.schedule.lock().start_afresh(clock::now());
            }
            let task = is_due(self.next_warming()).then(|| self.schedule.lock().take(clock::now())).flatten();
            match task {
                Some(task) if fleet.is_for(self, &task.line.request).await => {
                    _ = self.warm(&self.unless_lost(task).await, stop).await
                }
                Some(task) => self.schedule.lock().finish(&task, WarmOutcome::Unfit, 0..0, clock::now()),
                None if is_due(self.next_save()) => self.save(false, stop).await,
                None => {
                    let next_check = checked + self.check_every();
                    let wake = [self.next_warming(), self.next_save()].into_iter().flatten().fold(next_check, f64::min);
                    tokio::select! {
                        () = clock::sleep_until(Some(wake)) => {}
                        () = self.nudged.notified() => {}
                        () = stop.cancelled() => {}
                    }
                    continue;
                }
            }
            clock::sleep_until(Some(clock::now() + SHORTEST_NAP)).await;
        }
    }

    fn check_every(&self) -> Seconds {
        // A learnt context is dropped at a restart, so that must not pass unseen between two checks.
        let is_watched = self.has_learnt_a_context() && self.common.settings.url.is_loopback();
        if self.has_models() && !self.may_steer_cache() && !is_watched { CHECK_UNSTEERED_EVERY } else { CHECK_EVERY }
    }

    /// Warms a line that somebody is waiting for, going on after each client that comes first.
    pub(in crate::engine) async fn warm_now(&self, line: Line, stop: &CancellationToken) -> Warmed {
        const PAUSE: Seconds = 0.25;

        let (id, alone) = (line.id, Task { line: line.clone(), spare: Vec::new(), cause: Cause::Asked });
        // Before any waiting, or the background would warm a newly kept line too, and this report would miss that.
        self.schedule.lock().put(line, Cause::Timer, clock::now());
        self.nudge();
        self.check().await;
        let mut whole = Warmed {
            backend: self.name.clone(),
            outcome: String::new(),
            tokens: 0,
            read: 0,
            restored: 0,
            seconds: 0.0,
        };
        loop {
            let task = self.schedule.lock().task(id, Cause::Asked);
            let (result, seconds) = self.warm(task.as_ref().unwrap_or(&alone), stop).await;
            (whole.tokens, whole.seconds) = (result.tokens, whole.seconds + seconds);
            (whole.read, whole.restored) = (whole.read + result.read, whole.restored + result.restored);
            if result.outcome != WarmOutcome::Interrupted || stop.is_cancelled() {
                let fault = result.failure.or_else(|| self.fault());
                whole.outcome = fault.map_or(result.outcome.name().into(), |fault| format!("the backend {fault}"));
                return whole;
            }
            clock::sleep_until(Some(clock::now() + PAUSE)).await;
        }
    }

    /// For a line that other work may have displaced.
    pub fn warm_again(&self, id: Digest) {
        let mut schedule = self.schedule.lock();
        schedule.alarm(Some(id), clock::now());
        schedule.hold_off(clock::now());
        drop(schedule);
        self.nudge();
    }

    pub(in crate::engine) async fn release(&self, id: Digest) {
        let line = self.schedule.lock().remove(id);
        if let Some(line) = line {
            let link = self.link();
            for driver in self.drivers.all() {
                driver.release(&link, &line).await;
            }
        }
    }

    pub async fn save(&self, closing: bool, stop: &CancellationToken) {
        let _turn = self.background.lock().await;
        let is_due = |due: Option<Seconds>| closing || due.is_some_and(|due| due <= clock::now());
        for driver in self.drivers_in_use().filter(|driver| is_due(driver.next_save())) {
            let Some(stop) = self.until_a_client(stop) else { return };
            let entry = self.activities.enter(Purpose::Warm, None);
            match driver.save(&self.link().reporting_to(entry.reporter()), closing, &stop).await {
                // A save goes back to before the last reply, which is then read ahead again.
                Ok(true) => self.schedule.lock().alarm(None, clock::now()),
                Ok(false) => {}
                Err(error) => self.note_health(Err(error)),
            }
        }
    }

    pub fn has_background_work(&self) -> bool {
        self.may_steer_cache() || self.common.warming.prompt.is_some()
    }

    fn may_steer_cache(&self) -> bool {
        self.description().is_none_or(|engine| engine.steers_cache)
    }

    /// Changes whenever the engine loses its whole cache. `None` while it is out of service.
    fn epoch(&self) -> Option<Digest> {
        self.detected().filter(|_| self.fault().is_none()).map(|driver| driver.epoch())
    }

    pub(super) async fn warm(&self, task: &Task, stop: &CancellationToken) -> (WarmResult, Seconds) {
        let _turn = self.background.lock().await;
        let started = clock::now();
        let result = match self.until_a_client(stop) {
            Some(stop) => self.warm_by_driver(task, &stop).await,
            None => Ok(WarmResult::of(WarmOutcome::Interrupted)),
        };
        let result = result.unwrap_or_else(|error| {
            tracing::debug!("warming failed: backend {} {error}", self.name);
            _ = error.is_outage().then(|| self.note_outage(error.clone()));
            WarmResult { failure: Some(error), ..WarmResult::of(WarmOutcome::Failed) }
        });
        let (now, placed): (_, Range<usize>) = (clock::now(), result.placed.clone());
        let source = Source { backend: &self.name, model: &self.label(task.line.request.get("model")) };
        telemetry::warming(source, task.cause.name(), result.outcome.name(), placed.len(), now - started);
        if placed.len() >= 256 {
            let (id, seconds, WarmResult { read, restored, .. }) = (task.line.id.short(), now - started, &result);
            tracing::info!(
                "warmed {id} ({}): read {read} tokens and restored {restored} in {seconds:.2}s",
                task.cause.name()
            );
        }
        self.schedule.lock().finish(task, result.outcome, placed, now);
        if result.restored > result.read {
            self.schedule.lock().note_restored(task.line.id);
        }
        if result.read + result.restored > 0 {
            let (line, backend, model) = (task.line.id, self.name.clone(), source.model.into());
            self.common
                .notes
                .record(Warming { line, backend, model, started, duration: now - started, read: result.read })
                .await;
        }
        (result, now - started)
    }

    async fn warm_by_driver(&self, task: &Task, stop: &CancellationToken) -> Result<WarmResult, EngineError> {
        let about = (!task.line.is_kept).then_some((&task.line.request, task.line.id));
        let entry = self.activities.enter(Purpose::Warm, about).in_pieces(&task.line.prompt);
        let link = self.link().reporting_to(entry.reporter());
        let question =
            self.common.warming.prompt.as_ref().filter(|_| matches!(task.cause, Cause::Timer | Cause::Asked));
        let question = question.and_then(|question| task.line.asking(question));
        self.driver(&link).await?.warm(&link, task, question, stop).await
    }

    /// A token that the next client's arrival cancels; `None` if there is a client now.
    pub(super) fn until_a_client(&self, stop: &CancellationToken) -> Option<CancellationToken> {
        let mut clients = self.clients.lock();
        clients.1 = stop.child_token();
        (clients.0 == 0).then(|| clients.1.clone())
    }

    fn is_idle(&self) -> bool {
        self.clients.lock().0 == 0 && self.fault().is_none()
    }

    fn next_warming(&self) -> Option<Seconds> {
        (self.is_idle() && self.has_background_work()).then(|| self.schedule.lock().next_due()).flatten()
    }

    fn next_save(&self) -> Option<Seconds> {
        self.drivers_in_use().filter(|_| self.is_idle()).filter_map(|driver| driver.next_save()).reduce(f64::min)
    }
}
