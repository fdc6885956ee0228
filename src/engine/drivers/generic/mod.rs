//! Any OpenAI-compatible server. Requests go as they came, and only `warming.prompt` keeps anything warm.

mod exam;

use std::sync::Arc;

use async_trait::async_trait;
use tokio_util::sync::CancellationToken;

pub use self::exam::examine;
use super::ping::ping;
use super::{Common, Description, Driver};
use crate::engine::WarmResult;
use crate::engine::link::{EngineError, Link};
use crate::plan::WarmOutcome;
use crate::warm::Task;
use crate::wire::ChatRequest;

pub struct Generic {
    pub common: Arc<Common>,
}

#[async_trait]
impl Driver for Generic {
    fn description(&self) -> Description {
        Description {
            name: "generic",
            steers_cache: false,
            answers_while_busy: false,
            has_fixed_models: false,
            overstates_context: false,
        }
    }

    fn introduce(&self) {
        tracing::info!("backend {}: an OpenAI-compatible server, whose cache keepwarm cannot steer", self.common.name);
    }

    /// It is taken to hold all that it has lately answered.
    async fn would_read(&self, _: &Link, request: &ChatRequest) -> Option<usize> {
        Some(self.common.recent.lock().unread(request, usize::MAX))
    }

    async fn warm(
        self: Arc<Self>,
        link: &Link,
        task: &Task,
        question: Option<Vec<String>>,
        stop: &CancellationToken,
    ) -> Result<WarmResult, EngineError> {
        let result = WarmResult::of(if question.is_some() { WarmOutcome::Warm } else { WarmOutcome::Unfit });
        ping(&self.common, link, &task.line.request, question, result, stop).await
    }
}
