//! Which models a backend has.

use reqwest::header::HeaderMap;
use serde_json::Value;

use super::Backend;
use crate::engine::link::EngineError;
use crate::engine::models::ModelList;
use crate::telemetry;

impl Backend {
    pub fn models(&self) -> Vec<String> {
        self.common.models.lock().ids().map(Into::into).collect()
    }

    pub(super) fn has_models(&self) -> bool {
        self.common.models.lock().ids().next().is_some()
    }

    /// The id of the model that has this id or alias.
    pub fn model_named(&self, name: &str) -> Option<String> {
        self.common.models.lock().named(name)
    }

    pub(in crate::engine) fn lists_exactly(&self, name: &str) -> bool {
        self.common.models.lock().exactly_named(name).is_some()
    }

    /// The backend's own name for the model, which is safe in a metric's label.
    pub fn label(&self, asked: Option<String>) -> String {
        self.common.models.lock().label(asked)
    }

    /// Asks a backend that has not been met yet, unless it is known not to answer: that could take seconds. Failing
    /// that, it is taken to have the models that it had in an earlier run.
    pub(in crate::engine) async fn learn_models(&self, headers: &HeaderMap) {
        if self.fault().is_none_or(|fault| matches!(fault, EngineError::Loading | EngineError::Denied))
            && let Err(error) = self.driver(&self.link().on_behalf_of(headers)).await
            && error != EngineError::Denied
        {
            self.note_health(Err(error));
        }
        if !self.has_models() {
            let earlier = self.earlier_models.get_or_init(|| self.common.notes.get::<Vec<Value>>("models")).await;
            if self.detected().is_none() && !self.has_models() {
                *self.common.models.lock() = ModelList(earlier.concat());
            }
        }
    }

    pub(super) fn note_models(&self, models: ModelList) {
        let (new, old) = (models.names(), std::mem::replace(&mut *self.common.models.lock(), models));
        if new != old.names() {
            self.common.notes.put("models", new);
            // A hosted service may list hundreds.
            for model in self.models().iter().take(16) {
                telemetry::introduce(telemetry::Source { backend: &self.name, model });
            }
        }
    }
}
