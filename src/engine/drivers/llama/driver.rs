//! One model of a llama-server as a [`Driver`].

use std::sync::Arc;

use async_trait::async_trait;
use tokio::sync::OwnedRwLockReadGuard;
use tokio_util::sync::CancellationToken;

use super::job::OpenJob;
use super::{Llama, claim};
use crate::clock::{self, Seconds};
use crate::digest::Digest;
use crate::engine::activity::ActivityList;
use crate::engine::drivers::{Admitted, Description, Driver};
use crate::engine::link::{EngineError, Link};
use crate::engine::{Cache, Call, WarmResult};
use crate::plan::{Goal, Gone, Mark, Prompt, Reach, Warm, WarmOutcome};
use crate::warm::{Cause, Line, Task};
use crate::wire::{ChatRequest, Habits};

impl Llama {
    pub(super) const DESCRIPTION: Description = Description {
        name: "llama.cpp",
        steers_cache: true,
        answers_while_busy: true,
        has_fixed_models: true,
        overstates_context: false,
        for_counts: "A fork of llama.cpp may give them in a stream only if the agent asks for usage.",
    };

    /// The claim keeps `in_use`.
    pub(super) async fn admit_holding(
        self: Arc<Self>,
        link: &Link,
        call: &Call,
        in_use: Option<OwnedRwLockReadGuard<()>>,
    ) -> Admitted {
        let (api, stop, mut ask) = (self.api(link, true), CancellationToken::new(), claim::ask(call));
        if let Some(request) = ask.prompt.request.clone().filter(|request| self.is_filtered(request)) {
            ask.prompt = Prompt::unknown_under(request.raw("lora"));
        }
        let mut open = OpenJob::new(self, Goal::Answer(ask));
        open.in_use = in_use;
        let _on_hang_up = stop.clone().drop_guard();
        // In a task of its own, because a restore must be followed by its check even if the client has gone.
        let work = crate::aside::spawn(async move { open.drive(&api, &stop).await.map(|()| open) });
        let open = work.await.map_err(|_| EngineError::Garbled)??;
        Ok((!open.llama.is_foreign()).then(|| Box::new(open) as _))
    }
}

#[async_trait]
impl Driver for Llama {
    fn description(&self) -> Description {
        Self::DESCRIPTION
    }

    async fn check(&self, link: &Link) -> Result<(), EngineError> {
        // A job checks anyway.
        let Ok(_gate) = self.gate.try_lock() else { return Ok(()) };
        self.notice_restart(&self.api(link, false)).await
    }

    async fn admit(self: Arc<Self>, link: &Link, call: &Call, _: &[Line]) -> Admitted {
        self.admit_holding(link, call, None).await
    }

    async fn count(&self, link: &Link, request: &ChatRequest, _: bool) -> Option<usize> {
        let api = self.api(link, true);
        // Whoever wants a count also wants the context's size, which is known once the engine has been met.
        self.wake(&api).await.ok()?;
        self.renderer(&api).tokens(request, &request.rounding_off()).await.ok().map(|tokens| tokens.len())
    }

    async fn habits(&self, link: &Link, request: &ChatRequest) -> Option<Habits> {
        let api = self.api(link, true);
        self.wake(&api).await.ok()?;
        self.habits_for(&api, request).await.ok()
    }

    async fn would_read(&self, link: &Link, request: &ChatRequest) -> Option<usize> {
        self.check(link).await.ok()?;
        if self.is_foreign() {
            return Some(self.common.recent.lock().unread(request, self.profile().context));
        }
        let api = self.api(link, true);
        let resident = self.planner.lock().resident();
        for prompt in resident.iter().filter(|prompt| prompt.mark(Mark::Tokens).is_none()) {
            self.renderer(&api).measure(prompt, Mark::Tokens).await.ok()?;
        }
        let tokens = self.renderer(&api).tokens(request, &[]).await.ok()?;
        Some(tokens.len() - self.planner.lock().spared(&tokens))
    }

    async fn warm(
        self: Arc<Self>,
        link: &Link,
        task: &Task,
        question: Option<Vec<String>>,
        stop: &CancellationToken,
    ) -> Result<WarmResult, EngineError> {
        let (api, line) = (self.api(link, self.common.warming.wake), &task.line);
        _ = line.prompt.owner.set(line.id);
        let spare = task.spare.iter().map(|line| line.prompt.clone()).collect();
        let warm = Warm { prompt: line.prompt.clone(), spare, ping: Vec::new() };
        let mut open = OpenJob::new(self.clone(), Goal::Warm(warm.clone()));
        open.drive(&api, stop).await?;
        if self.is_foreign() {
            return Ok(WarmResult::of(WarmOutcome::Unfit));
        }
        let (job, tokens) = (&open.job, line.prompt.warm_len());
        let end = if job.warm_outcome == WarmOutcome::Warm { tokens } else { job.reached.max(job.restored) };
        let placed = end.saturating_sub(job.read + job.restored)..end;
        let outcome = if api.may_wake || self.is_awake() { job.warm_outcome } else { WarmOutcome::Asleep };
        let mut result = WarmResult { outcome, tokens, read: job.read, restored: job.restored, placed, failure: None };
        let habits = line.prompt.habits.get().filter(|_| outcome == WarmOutcome::Warm && task.cause == Cause::Ahead);
        if let Some(prompt) = habits.and_then(|habits| line.interrupted(*habits)) {
            _ = prompt.owner.set(line.id);
            let spare = warm.spare.iter().chain([&line.prompt]).cloned().collect();
            let mut other = OpenJob::new(self.clone(), Goal::Warm(Warm { prompt, spare, ping: Vec::new() }));
            other.drive(&api, stop).await?;
            result.read += other.job.read;
        }
        if let Some(question) = question.filter(|_| outcome == WarmOutcome::Warm) {
            let asked = self.renderer(&api).tokens(&line.request, &question).await?;
            let ping = asked.strip_prefix(line.prompt.tokens()).unwrap_or_default().to_vec();
            OpenJob::new(self, Goal::Warm(Warm { ping, ..warm })).drive(&api, stop).await?;
        }
        Ok(result)
    }

    fn context(&self, _: Option<&str>) -> Option<usize> {
        self.is_awake().then(|| self.planner.lock().profile().context)
    }

    fn epoch(&self) -> Digest {
        self.known.lock().epoch
    }

    async fn reach(&self, link: &Link, request: &ChatRequest) -> Option<Reach> {
        self.reach_into(link, request).await
    }

    fn slots(&self) -> Option<usize> {
        Some(self.planner.lock().profile().slots)
    }

    fn cache(&self, activities: &ActivityList) -> Option<Cache> {
        (!self.is_foreign()).then(|| self.contents(activities))
    }

    fn lose_contact(&self) {
        self.known.lock().lose_contact();
    }

    fn next_save(&self) -> Option<Seconds> {
        let due = self.planner.lock().next_save();
        due.filter(|due| self.is_awake() && !self.is_foreign() && self.known.lock().sleep.allows_work_at(*due))
    }

    async fn save(self: Arc<Self>, link: &Link, closing: bool, stop: &CancellationToken) -> Result<bool, EngineError> {
        let mut open = OpenJob::new(self.clone(), Goal::Save { closing });
        open.drive(&self.api(link, false), stop).await?;
        open.job.notes.iter().for_each(|note| tracing::info!("backend {}: {note}", self.common.name));
        Ok(!open.job.notes.is_empty())
    }

    async fn forget(self: Arc<Self>, link: &Link, gone: &Gone, stop: &CancellationToken) -> bool {
        // A job that is between its ops may be in the middle of saving one of them.
        let gate = stop.run_until_cancelled(self.gate.lock()).await;
        self.planner.lock().forget(gone);
        *self.image_sizes.lock() = Default::default();
        self.store_file_list();
        let is_certain = gate.map(drop).is_some();
        self.wipe(link, stop).await;
        is_certain
    }

    fn can_finish_forgetting(&self) -> bool {
        self.is_awake() && !self.planner.lock().snapshot_files.forgotten(clock::now()).is_empty()
    }

    async fn finish_forgetting(self: Arc<Self>, link: &Link, stop: &CancellationToken) {
        self.wipe(link, stop).await;
    }
}
