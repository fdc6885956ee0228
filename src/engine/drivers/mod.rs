//! The one interface to engines. Each has a module here, and only `detect` names them.

mod claim;
mod common;
mod detect;
mod generic;
mod llama;
mod ollama;
mod ping;
mod pooled;
mod reasoning;
mod sglang;
mod vllm;

use std::sync::Arc;

use async_trait::async_trait;
use reqwest::Response;
use tokio_util::sync::CancellationToken;

pub use self::claim::{Claim, ClaimReport};
pub use self::common::Common;
pub use self::detect::{Child, Drivers, examine, examine_alone, forget_stored};
use super::activity::ActivityList;
use super::link::{EngineError, Link};
use super::{Cache, Call, WarmResult};
use crate::clock::Seconds;
use crate::digest::Digest;
use crate::plan::{Gone, Reach};
use crate::warm::{Line, Task};
use crate::wire::{ChatRequest, Habits};

/// Steers one engine's cache. It outlives outages, and so can tell whether the engine has restarted. The provided
/// methods suit an engine that cannot do the thing in question.
#[async_trait]
pub trait Driver: Send + Sync {
    fn description(&self) -> Description;

    /// Tells the log what has been detected, unless the driver does so once it knows more.
    fn introduce(&self) {}

    /// Checks that the engine is up, and whether it is still the same process.
    async fn check(&self, _link: &Link) -> Result<(), EngineError> {
        Ok(())
    }

    /// Prepares the engine for a call that takes a slot, if possible without pushing out the `kept` lines. With no
    /// claim, the call goes as it came. The future is dropped if the client hangs up.
    async fn admit(self: Arc<Self>, _link: &Link, _call: &Call, _kept: &[Line]) -> Admitted {
        Ok(None)
    }

    /// A call that takes no slot is about to go, and names this model.
    async fn before_question(&self, _link: &Link, _model: &str) -> Result<(), EngineError> {
        Ok(())
    }

    /// The engine has begun to answer a call that takes a slot.
    async fn accepted(&self, _link: &Link, _call: &Call) {}

    /// The response without what the server has added to its model's.
    fn tidy(&self, response: Response) -> Response {
        response
    }

    /// The request's tokens, with those of its images. Without `is_for_client`, somebody may only be looking.
    async fn count(&self, _link: &Link, _request: &ChatRequest, _is_for_client: bool) -> Option<usize> {
        None
    }

    /// What the template does under this request's options, if the engine will render.
    async fn habits(&self, _link: &Link, _request: &ChatRequest) -> Option<Habits> {
        None
    }

    /// How many of the request's tokens are not cached.
    async fn would_read(&self, link: &Link, request: &ChatRequest) -> Option<usize>;

    /// `question` is the messages that put `warming.prompt` after the task's line.
    async fn warm(
        self: Arc<Self>,
        link: &Link,
        task: &Task,
        question: Option<Vec<String>>,
        stop: &CancellationToken,
    ) -> Result<WarmResult, EngineError>;

    /// The line is no longer to be kept warm.
    async fn release(&self, _link: &Link, _line: &Line) {}

    /// The most tokens that the engine takes in a prompt for `model`, or with `None` for every model.
    fn context(&self, _model: Option<&str>) -> Option<usize> {
        None
    }

    /// Changes whenever the engine loses its whole cache.
    fn epoch(&self) -> Digest {
        Digest::default()
    }

    /// How much of the request is cached, for people to look at. It must not wake the engine.
    async fn reach(&self, _link: &Link, _request: &ChatRequest) -> Option<Reach> {
        None
    }

    /// The drivers of a router's models. The methods below are called on each of these too.
    fn per_model(&self) -> Vec<Arc<dyn Driver>> {
        Vec::new()
    }

    /// How many requests it serves at once, if that is fixed.
    fn slots(&self) -> Option<usize> {
        None
    }

    /// What it holds, for people to look at.
    fn cache(&self, _activities: &ActivityList) -> Option<Cache> {
        None
    }

    /// The backend has been out of service, so whatever answers next may be another process.
    fn lose_contact(&self) {}

    /// When [`Self::save`] will have something to do, if no client comes first.
    fn next_save(&self) -> Option<Seconds> {
        None
    }

    /// Writes to disk what is due, or with `closing` all that is worth it, and says whether there was anything.
    async fn save(
        self: Arc<Self>,
        _link: &Link,
        _closing: bool,
        _stop: &CancellationToken,
    ) -> Result<bool, EngineError> {
        Ok(false)
    }

    /// Removes what it has saved of these conversations. False if other work did not let it begin before `stop`.
    async fn forget(self: Arc<Self>, _link: &Link, _gone: &Gone, _stop: &CancellationToken) -> bool {
        true
    }

    /// Whether [`Self::forget`] had to leave something that can be removed now.
    fn can_finish_forgetting(&self) -> bool {
        false
    }

    async fn finish_forgetting(self: Arc<Self>, _link: &Link, _stop: &CancellationToken) {}
}

pub type Admitted = Result<Option<Box<dyn Claim>>, EngineError>;

/// What is true of every engine of one kind.
#[derive(Clone, Copy)]
pub struct Description {
    /// The `kind` in a backend's status.
    pub name: &'static str,
    /// If not, there is no cache to look after, and the server may be somebody's metered service.
    pub steers_cache: bool,
    /// It lists its models even while it computes, so silence means that it has frozen.
    pub answers_while_busy: bool,
    /// Its models change only when it restarts.
    pub has_fixed_models: bool,
    /// Its list of models may give a longer context than it takes.
    pub overstates_context: bool,
    /// What the user can do if it reports no cached tokens.
    pub for_counts: &'static str,
}

/// The driver, and those of its models.
pub fn with_models(driver: Arc<dyn Driver>) -> impl Iterator<Item = Arc<dyn Driver>> {
    let per_model = driver.per_model();
    std::iter::once(driver).chain(per_model)
}
