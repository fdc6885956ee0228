//! Whether a backend is up, and which driver it has.

use std::sync::Arc;

use serde_json::Value;

use super::{Backend, Origin};
use crate::engine::drivers::{Description, Driver, with_models};
use crate::engine::link::{EngineError, Link};
use crate::engine::models::ModelList;
use crate::telemetry;

pub struct State {
    /// With the last key that worked, for work that no client is waiting on.
    link: Link,
    driver: Option<Arc<dyn Driver>>,
    /// As last seen. It is kept through an outage.
    answers_while_busy: bool,
    health: Option<Result<(), EngineError>>,
}

impl State {
    pub fn new(link: Link) -> Self {
        Self { link, driver: None, answers_while_busy: false, health: None }
    }
}

impl Backend {
    /// Whether anything that looks like an engine is there.
    pub async fn is_present(&self) -> bool {
        matches!(self.driver(&self.link()).await, Ok(_) | Err(EngineError::Loading | EngineError::Denied))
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
        self.state.lock().answers_while_busy || self.drivers.is_known_to_answer_while_busy()
    }

    pub fn is_untried(&self) -> bool {
        let state = self.state.lock();
        state.driver.is_none() && state.health.is_none()
    }

    pub fn is_down(&self) -> bool {
        self.fault().is_some_and(|fault| fault.is_outage())
    }

    pub(super) fn link(&self) -> Link {
        self.state.lock().link.clone()
    }

    pub(super) async fn check(&self) {
        let link = self.link();
        let checked = async {
            let driver = self.driver(&link).await?;
            let (epoch, had_models) = (driver.epoch(), self.has_models());
            driver.check(&link).await?;
            if epoch != driver.epoch() || !driver.description().has_fixed_models {
                self.note_models(ModelList::ask(&link).await?);
            }
            if self.drivers.is_worth_another_look(&driver, &link, !had_models && self.has_models()).await {
                self.state.lock().driver = None;
                self.driver(&link).await?;
            }
            Ok(())
        };
        self.note_health(checked.await);
    }

    /// Detected again after every outage, as another server may have taken the port.
    pub(super) async fn driver(&self, link: &Link) -> Result<Arc<dyn Driver>, EngineError> {
        if let Some(driver) = self.detected() {
            return Ok(driver);
        }
        let models = ModelList::ask(link).await?;
        if self.origin == Origin::Guessed && models.0.is_empty() {
            return Err(EngineError::Down("what listens there is not an engine".into()));
        }
        let driver = self.drivers.detect(link, &models).await?;
        self.note_models(models);
        self.state.lock().answers_while_busy = driver.description().answers_while_busy;
        if self.state.lock().driver.replace(driver.clone()).is_none() {
            driver.introduce();
        }
        Ok(driver)
    }

    pub(super) fn detected(&self) -> Option<Arc<dyn Driver>> {
        self.state.lock().driver.clone()
    }

    pub(super) fn description(&self) -> Option<Description> {
        self.state.lock().driver.as_ref().map(|driver| driver.description())
    }

    /// The detected driver, and those of its models.
    pub(super) fn drivers_in_use(&self) -> impl Iterator<Item = Arc<dyn Driver>> + use<> {
        self.detected().into_iter().flat_map(with_models)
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
            self.drivers.all().iter().for_each(|driver| driver.lose_contact());
            // It may come back with another context, or another tokenizer.
            self.learnt_contexts.lock().clear();
            self.recent().forget_counts();
        }
        let (is_guess, has_models) = (self.origin == Origin::Guessed, self.has_models());
        let is_starting = self.origin == Origin::Managed && !has_models;
        let mut state = self.state.lock();
        // Another kind of server in the same place does not understand the last one's questions.
        if is_out || matches!(health, Err(EngineError::Status(..) | EngineError::Garbled)) {
            state.driver = None;
        }
        match (&health, state.health.replace(health.clone())) {
            (Err(error), Some(Err(old))) if std::mem::discriminant(error) == std::mem::discriminant(&old) => {}
            (Err(EngineError::Down(_)), None) if is_starting => {
                tracing::info!("waiting for {} to load its model", self.name)
            }
            (Err(EngineError::Loading), _) if is_starting => {}
            (Err(error), before) if !is_guess || before.is_some() => {
                tracing::warn!("backend {} {error}", self.name)
            }
            (Ok(()), Some(Err(_))) => tracing::info!("backend {} is up", self.name),
            _ => {}
        }
        // A guessed port that never had an engine is no outage.
        if !is_guess || has_models {
            telemetry::backend_up(&self.name, !is_out);
        }
    }
}

pub async fn is_loading(link: &Link) -> bool {
    link.ask::<Value>("/v1/models").await.is_err_and(|error| error == EngineError::Loading)
}
