//! Takes one of the planner's jobs through its ops.

use std::sync::Arc;

use tokio::sync::OwnedRwLockReadGuard;
use tokio_util::sync::CancellationToken;

use super::Llama;
use super::api::Api;
use super::{folder, state_file};
use crate::clock;
use crate::engine::activity::Stage;
use crate::engine::drivers::Driver;
use crate::engine::link::EngineError;
use crate::plan::{Ending, Goal, Job, Op, Outcome, PIECE, Prefill, Transfer};
use crate::telemetry;

/// An open job. Dropping it tells the planner how it ended.
pub struct OpenJob {
    pub llama: Arc<Llama>,
    pub job: Job,
    /// Fields to add to the request, as JSON texts.
    pub controls: Vec<(&'static str, String)>,
    pub ending: Ending,
    is_for_client: bool,
    /// See [`Llama::in_use`].
    pub in_use: Option<OwnedRwLockReadGuard<()>>,
}

impl OpenJob {
    pub(super) fn new(llama: Arc<Llama>, goal: Goal) -> Self {
        let is_for_client = matches!(goal, Goal::Answer(_));
        let job = llama.planner.lock().open(goal);
        Self { llama, job, controls: Vec::new(), ending: Ending::Refused, is_for_client, in_use: None }
    }

    /// Runs until the request is to be sent, the job is done, or `stop` is set and it is safe to stop.
    pub(super) async fn drive(&mut self, api: &Api, stop: &CancellationToken) -> Result<(), EngineError> {
        let llama = self.llama.clone();
        let mut changes = llama.changes.subscribe();
        loop {
            let Some(gate) = stop.run_until_cancelled(llama.gate.lock()).await else { return Ok(()) };
            llama.notice_restart(api).await?;
            if !llama.is_awake() || llama.is_foreign() {
                return Ok(());
            }
            if let Some(prompt) = self.job.prompt().filter(|prompt| prompt.habits.get().is_none())
                && let Some(request) = &prompt.request
            {
                let Some(habits) = stop.run_until_cancelled(llama.habits_for(api, request)).await else {
                    return Ok(());
                };
                _ = prompt.habits.set(habits?);
            }
            let until = loop {
                if stop.is_cancelled() && self.job.may_stop() {
                    return Ok(());
                }
                changes.mark_unchanged();
                let op = llama.planner.lock().next(&mut self.job, clock::now());
                match op {
                    Op::Wait { until } => break until,
                    Op::Done => return Ok(()),
                    Op::Send { slot, afresh } => {
                        if self.job.prompt().is_some_and(|prompt| prompt.adapter.is_some()) {
                            llama.note_adapter();
                        }
                        self.controls.extend(slot.map(|slot| ("id_slot", slot.to_string())));
                        self.controls.extend(afresh.then(|| ("cache_prompt", "false".into())));
                        llama.changes.send_replace(());
                        return Ok(());
                    }
                    op => self.perform(api, op, stop).await?,
                }
            };
            drop(gate);
            api.link.reporter.enter(Stage::Waiting);
            tokio::select! {
                _ = changes.changed() => {}
                () = clock::sleep_until(until) => {}
                () = stop.cancelled() => return Ok(()),
            }
        }
    }

    /// An op that the engine refuses is reported as failed, and the job goes on another way.
    async fn perform(&mut self, api: &Api, op: Op, stop: &CancellationToken) -> Result<(), EngineError> {
        let llama = &self.llama;
        let stop = if self.job.may_stop() { stop.clone() } else { CancellationToken::new() };
        let transfer = async |slot: usize, action: &'static str, file: usize| {
            let moved = api.slot_action(slot, action, &llama.file_name(file)).await;
            let (operation, bytes) = moved.as_ref().map_or(("failed", 0), |moved| (action, moved.bytes));
            llama.with_source(|source| telemetry::snapshots(source, operation, u64::from(action != "erase"), bytes));
            moved
        };
        // Background work finishes its piece: that is quicker than a cancellation, and loses nothing.
        let grace = if self.is_for_client { 0 } else { PIECE + 64 };
        let stamp = |file: usize| {
            llama.known.lock().folder.as_ref().map(|folder| folder::stamp(&folder.join(llama.file_name(file))))
        };
        let refusal = |is_refused| if is_refused { Outcome::Refused } else { Outcome::Failed };
        let result = match op {
            Op::Measure(prompt, mark) => {
                return stop.run_until_cancelled(llama.renderer(api).measure(&prompt, mark)).await.unwrap_or(Ok(()));
            }
            Op::Look => match stop.run_until_cancelled(api.slots()).await {
                Some(statuses) => statuses.map(Outcome::Seen),
                None => return Ok(()),
            },
            Op::Prefill(prefill) => {
                let outcome = llama.prefill(api, &prefill, &stop, grace).await;
                tracing::debug!("read {} tokens on {:?}: {outcome:?}", prefill.tokens.len(), prefill.slot);
                outcome
            }
            Op::Offer { slot, tokens } => {
                tracing::debug!("offered {} tokens on {slot:?}", tokens.len());
                api.offer(slot, &tokens).await.map(refusal)
            }
            Op::Sweep => {
                let context = llama.known.lock().context;
                api.overfill(context).await.map(refusal)
            }
            Op::Save { slot, file } => {
                let mut moved = transfer(slot, "save", file).await;
                if let Ok(moved) = &mut moved {
                    llama.widen(file, moved).await;
                }
                let seen = stamp(file);
                if moved.as_ref().is_ok_and(|moved| seen.is_some_and(|seen| seen.bytes == 0 && moved.bytes > 0)) {
                    tracing::warn!(
                        "backend {}: its snapshots are not in the folder given as slot_dir",
                        llama.common.name
                    );
                    llama.known.lock().folder = None;
                }
                moved.map(|moved| Outcome::Moved(Transfer { modified: seen.and_then(|seen| seen.modified), ..moved }))
            }
            Op::Restore { file, expected, .. } if stamp(file).is_some_and(|seen| !expected.matches(seen)) => {
                Ok(Outcome::Failed)
            }
            Op::Restore { slot, file, .. } => transfer(slot, "restore", file).await.map(Outcome::Moved),
            Op::Erase { slot } => transfer(slot, "erase", 0).await.map(Outcome::Moved),
            Op::Wait { .. } | Op::Send { .. } | Op::Done => return Ok(()),
        };
        let failure = result.as_ref().err().cloned();
        llama.planner.lock().report(&mut self.job, result.unwrap_or(Outcome::Failed), clock::now());
        llama.store_file_list();
        let Some(error) = failure else { return Ok(()) };
        tracing::debug!("backend {} {error}", llama.common.name);
        if error.is_outage() {
            llama.lose_contact();
        }
        if self.job.may_stop() && (error.is_outage() || error == EngineError::Denied) { Err(error) } else { Ok(()) }
    }
}

impl Llama {
    async fn prefill(
        &self,
        api: &Api,
        prefill: &Prefill,
        stop: &CancellationToken,
        grace: usize,
    ) -> Result<Outcome, EngineError> {
        let Some(request) = &prefill.images else { return api.prefill(prefill, None, stop, grace).await };
        let Some(text) = self.renderer(api).as_text(prefill, request).await? else { return Ok(Outcome::Failed) };
        let outcome = api.prefill(prefill, Some(text), stop, grace).await?;
        if matches!(outcome, Outcome::Failed) {
            *self.image_sizes.lock() = Default::default();
        }
        Ok(outcome)
    }

    /// A file that needs this and cannot be given it counts as one of no bytes, which is a failed save.
    async fn widen(&self, file: usize, moved: &mut Transfer) {
        if self.known.lock().widens && moved.tokens > 0 {
            let path = self.known.lock().folder.as_ref().map(|folder| folder.join(self.file_name(file)));
            moved.bytes = tokio::task::spawn_blocking(|| state_file::widen(&path?)).await.ok().flatten().unwrap_or(0);
        }
    }

    /// Stores what has changed in the list of snapshots.
    pub(super) fn store_file_list(&self) {
        // Locked throughout, so that the store gets the changes in their order.
        let mut planner = self.planner.lock();
        let Some((files, writes)) = planner.snapshot_files.take_changes() else { return };
        files.into_iter().for_each(|file| self.notes.put(&format!("snapshot {}", file.number), file));
        self.notes.put("wear", writes);
        let bytes = planner.snapshot_files.bytes();
        drop(planner);
        self.with_source(|source| telemetry::snapshot_disk(source, bytes));
    }
}

impl Drop for OpenJob {
    fn drop(&mut self) {
        let (llama, job, now) = (&self.llama, &mut self.job, clock::now());
        llama.planner.lock().close(job, self.ending, now);
        if let Ending::Answered { counts, .. } = self.ending {
            let request = job.prompt().and_then(|prompt| prompt.request.as_ref());
            request
                .zip(counts.prompt)
                .inspect(|(request, tokens)| llama.image_sizes.lock().note_answer(request, *tokens));
            job.prompt().inspect(|prompt| llama.note_reuse(prompt, job.surprises > 0, counts));
            let mut known = llama.known.lock();
            // Only while contact has not been lost: an answer does not say which process gave it.
            known.heard = if known.heard > 0.0 { now } else { 0.0 };
        }
        if self.is_for_client {
            llama.known.lock().sleep.served = now;
        }
        if llama.is_awake() {
            llama.known.lock().sleep.note_work(now);
        }
        if job.surprises + job.rejected + job.read as u64 > 0 {
            llama.with_source(|source| {
                telemetry::surprises(source, job.surprises);
                telemetry::snapshots(source, "rejected", job.rejected, 0);
                telemetry::tokens(source, crate::turn::Purpose::Warm, job.read, 0);
            });
        }
        llama.changes.send_replace(());
    }
}
