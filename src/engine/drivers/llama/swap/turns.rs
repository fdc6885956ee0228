//! Has llama-swap load a model, after saving those that this may end.

use std::sync::Arc;

use tokio::sync::{OwnedRwLockReadGuard, OwnedRwLockWriteGuard};
use tokio_util::sync::CancellationToken;

use super::Swap;
use super::running::{Running, load};
use crate::engine::drivers::Driver;
use crate::engine::drivers::llama::Llama;
use crate::engine::link::{EngineError, Link};

impl Swap {
    /// Keeps the model from being swapped out by keepwarm's other requests, which would otherwise take turns with
    /// every step of this one's. `None` if it does not come to run under its own name.
    pub(super) async fn enter(
        &self,
        link: &Link,
        llama: &Llama,
    ) -> Result<Option<OwnedRwLockReadGuard<()>>, EngineError> {
        let (id, in_use) = (llama.model(), llama.in_use.clone().read_owned().await);
        if self.look(link).await?.get(&id).is_some() {
            return Ok(Some(in_use));
        }
        drop(in_use);
        let _swapping = self.swapping.lock().await;
        let mut running = self.look(link).await?;
        if running.get(&id).is_none() {
            running = self.swap_in(link, &id, &running).await?;
        }
        Ok(if running.get(&id).is_some() { Some(llama.in_use.clone().read_owned().await) } else { None })
    }

    /// For a request that keepwarm does not steer, under a name that may be anything.
    pub(super) async fn make_way(&self, link: &Link, name: Option<&str>, id: Option<&str>) -> Result<(), EngineError> {
        let Some(name) = id.or(name) else { return Ok(()) };
        let is_harmless = |running: &Running| running.get(name).is_some() || self.at_risk(name, running).is_empty();
        if is_harmless(&self.look(link).await?) {
            return Ok(());
        }
        let _swapping = self.swapping.lock().await;
        match (id, self.look(link).await?) {
            (_, running) if is_harmless(&running) => {}
            (Some(id), running) => drop(self.swap_in(link, id, &running).await?),
            (None, running) => drop(self.save_at_risk(link, name, &running).await),
        }
        Ok(())
    }

    /// Notes which models have gone, and how long the others live. It calls on none of them.
    pub(super) async fn look(&self, link: &Link) -> Result<Running, EngineError> {
        let running = Running::ask(link).await?;
        for llama in self.models.llamas() {
            match running.get(&llama.model()) {
                Some(process) => llama.known.lock().sleep.ttl = process.ttl(),
                None => llama.notice_unload(),
            }
        }
        Ok(running)
    }

    /// llama-swap does not tell its groups, so any model is taken to end any other until it is seen not to.
    pub(super) fn at_risk(&self, wanted: &str, running: &Running) -> Vec<Arc<Llama>> {
        let is_spared = |other: String| other == wanted || self.spared.lock().contains(&(wanted.into(), other));
        let is_at_risk = |other: &Arc<Llama>| running.get(&other.model()).is_some() && !is_spared(other.model());
        self.models.llamas().into_iter().filter(is_at_risk).collect()
    }

    /// Call while `swapping` is held.
    async fn swap_in(&self, link: &Link, id: &str, before: &Running) -> Result<Running, EngineError> {
        let _alone = self.save_at_risk(link, id, before).await;
        load(link, id).await?;
        let running = self.look(link).await?;
        let mut spared = self.spared.lock();
        for other in self.models.llamas().iter().map(|llama| llama.model()).filter(|other| before.get(other).is_some())
        {
            let (has_stayed, pair) = (running.get(&other).is_some(), (id.to_owned(), other));
            _ = if has_stayed { spared.insert(pair) } else { spared.remove(&pair) };
        }
        Ok(running)
    }

    /// Waits for their running requests, as llama-swap would, so that those are saved too.
    async fn save_at_risk(&self, link: &Link, wanted: &str, running: &Running) -> Vec<OwnedRwLockWriteGuard<()>> {
        let mut alone = Vec::new();
        for other in self.at_risk(wanted, running) {
            alone.push(other.in_use.clone().write_owned().await);
            _ = other.save(link, true, &CancellationToken::new()).await;
        }
        alone
    }
}
