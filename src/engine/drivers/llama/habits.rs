//! Learns the template's habits, once for each set of options.

use std::num::NonZeroUsize;

use super::Llama;
use super::api::Api;
use crate::engine::link::{EngineError, optional};
use crate::wire::{ChatRequest, Habits};

pub const REMEMBERED: NonZeroUsize = NonZeroUsize::MIN.saturating_add(63);

impl Llama {
    pub(super) async fn habits_for(&self, api: &Api, request: &ChatRequest) -> Result<Habits, EngineError> {
        if let Some(habits) = self.habits.lock().get(&request.options()) {
            return Ok(*habits);
        }
        let habits = Habits::learn(request, |body| async move { optional(api.apply_template(body).await) }).await?;
        tracing::info!("backend {}: the template's habits: {habits}", self.common.name);
        self.habits.lock().put(request.options(), habits);
        Ok(habits)
    }
}
