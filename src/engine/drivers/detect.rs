//! Finds out which engine a server is. This is the only place that knows them all.

use std::sync::Arc;

use tokio::sync::OnceCell;

use super::generic::{self, Generic, LmStudio};
use super::llama::{self, Llama, Mode, Router, Swap};
pub use super::llama::{Child, forget_stored};
use super::ollama::{self, Ollama};
use super::pooled::{self, Pooled, Server};
use super::sglang::{self, Sglang};
use super::vllm::{self, Vllm};
use super::{Common, Driver, with_models};
use crate::config::{self, Kind};
use crate::engine::exam::{Exam, Examiner};
use crate::engine::link::{EngineError, Link};
use crate::engine::models::ModelList;

/// One backend's drivers. Any of these engines may turn up at its address, and may come back after an outage.
pub struct Drivers {
    common: Arc<Common>,
    llama: OnceCell<Arc<Llama>>,
    router: Arc<Router>,
    swap: Arc<Swap>,
    pooled: OnceCell<Arc<Pooled>>,
    ollama: Arc<Ollama>,
    generic: Arc<Generic>,
}

enum Engine {
    Llama(Mode),
    /// With the flags that turn on its cache, and its reports of that.
    Pooled(Box<dyn Server>, [&'static str; 2]),
    Ollama,
    Generic(Option<LmStudio>),
}

/// Only the `configured` kind is tried, if there is one.
async fn identify(link: &Link, configured: Option<Kind>, models: &ModelList) -> Result<Engine, EngineError> {
    if configured == Some(Kind::LlamaSwap) {
        return Ok(Engine::Llama(Mode::Swap));
    }
    if (configured == Some(Kind::Vllm) || (configured.is_none() && models.is_owned_by("vllm")))
        && let Some(server) = Vllm::ask(link, models).await?
    {
        return Ok(Engine::Pooled(Box::new(server), vllm::FLAGS));
    }
    if may_be(configured, Kind::Llama)
        && let Some(mode) = Mode::ask(link, models, configured.is_some()).await?
    {
        return Ok(Engine::Llama(mode));
    }
    if may_be(configured, Kind::Sglang)
        && let Some(server) = Sglang::ask(link).await?
    {
        return Ok(Engine::Pooled(Box::new(server), sglang::FLAGS));
    }
    if configured == Some(Kind::Ollama) || (configured.is_none() && ollama::is_ollama(link, models).await?) {
        return Ok(Engine::Ollama);
    }
    Ok(Engine::Generic(if configured.is_none() { LmStudio::ask(link).await? } else { None }))
}

fn may_be(configured: Option<Kind>, kind: Kind) -> bool {
    configured.is_none_or(|configured| configured == kind)
}

impl Drivers {
    pub fn new(common: &Arc<Common>) -> Self {
        Self {
            common: common.clone(),
            llama: OnceCell::new(),
            router: Arc::new(Router::new(common.clone())),
            swap: Arc::new(Swap::new(common.clone())),
            pooled: OnceCell::new(),
            ollama: Arc::new(Ollama::new(common.clone())),
            generic: Arc::new(Generic::new(common.clone())),
        }
    }

    /// The driver for the server that has listed these models.
    pub async fn detect(&self, link: &Link, models: &ModelList) -> Result<Arc<dyn Driver>, EngineError> {
        Ok(match identify(link, self.common.settings.kind, models).await? {
            Engine::Llama(Mode::Single) => self.llama.get_or_init(|| Llama::alone(self.common.clone())).await.clone(),
            Engine::Llama(Mode::Router { most_loaded }) => {
                self.router.set_most_loaded(most_loaded);
                self.router.clone()
            }
            Engine::Llama(Mode::Swap) => self.swap.clone(),
            Engine::Pooled(server, _) => match self.pooled.get() {
                Some(pooled) => pooled.meet(link, server).await.map(|()| pooled.clone())?,
                None => {
                    let new = async || Pooled::new(self.common.clone(), link, server).await.map(Arc::new);
                    self.pooled.get_or_try_init(new).await?.clone()
                }
            },
            Engine::Ollama => self.ollama.clone(),
            Engine::Generic(lm_studio) => {
                self.generic.meet(lm_studio);
                self.generic.clone()
            }
        })
    }

    /// In use or not, and with those of their models.
    pub fn all(&self) -> Vec<Arc<dyn Driver>> {
        let llama = self.llama.get().map(|llama| llama.clone() as Arc<dyn Driver>);
        let pooled = self.pooled.get().map(|pooled| pooled.clone() as Arc<dyn Driver>);
        let others: [Arc<dyn Driver>; _] =
            [self.router.clone(), self.swap.clone(), self.ollama.clone(), self.generic.clone()];
        llama.into_iter().chain(pooled).chain(others).flat_map(with_models).collect()
    }

    /// Whether a server that was not recognised now might be. A gateway shows what it is only once it has a worker,
    /// and with that its first model.
    pub async fn is_worth_another_look(&self, driver: &Arc<dyn Driver>, link: &Link, has_first_model: bool) -> bool {
        let may_be_llama =
            may_be(self.common.settings.kind, Kind::Llama) && llama::is_owner_of(&self.common.models.lock());
        // One bad answer, such as a reverse proxy's error page, must not leave a llama-server unsteered for good.
        let is_generic = std::ptr::addr_eq(Arc::as_ptr(driver), Arc::as_ptr(&self.generic));
        is_generic && (has_first_model || (may_be_llama && llama::shows_props(link).await))
    }

    /// Whether the settings name an engine that answers while it computes.
    pub fn is_known_to_answer_while_busy(&self) -> bool {
        self.common.settings.kind.is_some_and(|kind| kind != Kind::Generic)
    }
}

/// One report, or one for each model of a router. `drivers` are those of a keepwarm that is using the engine.
pub async fn examine(examiner: &Examiner<'_>, drivers: Option<&Drivers>) -> Vec<Exam> {
    let exams = async {
        let models = ModelList::ask(&examiner.link).await?;
        let engine = identify(&examiner.link, examiner.settings.kind, &models).await?;
        let first = models.0.first().ok_or(EngineError::Down("what listens there lists no model".into()))?;
        Ok(match engine {
            Engine::Llama(mode) => {
                let llamas = |drivers: &Drivers| {
                    drivers.llama.get().cloned().into_iter().chain(drivers.router.llamas()).chain(drivers.swap.llamas())
                };
                llama::examine(examiner, mode, &models, &drivers.into_iter().flat_map(llamas).collect::<Vec<_>>()).await
            }
            Engine::Pooled(server, flags) => vec![pooled::examine(examiner, first, &*server, flags).await?],
            Engine::Ollama => vec![ollama::examine(examiner, &models.0).await?],
            Engine::Generic(lm_studio) => vec![generic::examine(examiner, first, lm_studio).await?],
        })
    };
    exams.await.unwrap_or_else(|error| vec![Exam::of(examiner.name).failed(&error)])
}

/// For an engine with no keepwarm in front of it.
pub async fn examine_alone(settings: &config::Backend, disk: u64, force: bool) -> anyhow::Result<Vec<Exam>> {
    let (name, link) = (settings.url.name(), Link::new(settings)?);
    Ok(examine(&Examiner { name, link, settings, disk, force, is_busy: &|| false }, None).await)
}
