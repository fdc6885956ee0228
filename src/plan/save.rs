//! Writing snapshots: whether one repays its cost, how to get to it, and which to write in a quiet moment.

use std::sync::Arc;

use super::approach::{BIAS_TOKENS, RETURN_CHANCE, Target};
use super::checkpoints::{CHECKPOINT_PERIOD, LAST_CHECKPOINT, MOST_CHECKPOINTS};
use super::decide::{Move, Stage, measure};
use super::holding::Holding;
use super::script::{Route, Step};
use super::{Job, MOST_SCRIPTS, Mark, Op, Planner, Prompt, Snapshot, WORTHWHILE, image};
use crate::clock::Seconds;

/// With nothing threatening a conversation, a save must spare a re-read of this many times its own cost.
pub const IDLE_RETURN: f64 = 10.0;
/// Saving begins this long before the engine would sleep, or halfway there if that is later.
const BEFORE_SLEEP: Seconds = 60.0;

impl Planner {
    /// When a [`super::Goal::Save`] job will next have something to consider. One is due at once after our own tasks:
    /// its look notes their numbers, by which a later look tells them from somebody else's.
    pub fn next_save(&self) -> Option<Seconds> {
        let saves = self.mirror.holdings().filter_map(|holding| self.due(holding));
        let look = self.mirror.is_touched().then_some(0.0);
        saves.chain(look).filter(|_| self.queue.is_empty() && self.runs.is_empty()).reduce(f64::min)
    }

    pub(super) fn save(&mut self, job: &mut Job, closing: bool, now: Seconds) -> Stage<Op> {
        if !job.looked {
            return Err(Move::Op(Op::Look));
        } else if !closing && self.next_save().is_none_or(|due| due > now) {
            return Ok(Op::Done);
        }
        self.catch_up(job, now)?;
        let is_due = |holding: &&Holding| match closing {
            true => holding.prompt.request.is_some() && !holding.prompt.is_superseded(),
            false => self.due(holding).is_some_and(|due| due <= now),
        };
        let due: Vec<Holding> = self.mirror.holdings().filter(is_due).cloned().collect();
        // What lies behind an image of unknown size would be lost by going back to before it.
        for holding in due.iter().filter(|holding| closing || !holding.prompt.is_partial()) {
            let worth = holding.worth_keeping();
            let unsaved =
                holding.serves(worth, &self.profile).saturating_sub(self.snapshot_files.serves(worth, &self.profile));
            let is_sleep_near = self.before_sleep(holding).is_some_and(|due| due <= now);
            let factor = if is_sleep_near { 1.0 / RETURN_CHANCE } else { IDLE_RETURN };
            if self.repays(unsaved, worth.len(), if closing { 1.0 } else { factor }) {
                self.save_holding(job, holding, now)?;
            }
        }
        self.mirror
            .holdings_mut()
            .filter(|holding| due.iter().any(|due| due.is(holding)))
            .for_each(|h| h.considered = now);
        Ok(Op::Done)
    }

    fn due(&self, holding: &Holding) -> Option<Seconds> {
        let is_open = !holding.prompt.is_superseded() && holding.held >= WORTHWHILE && self.profile.files.is_some();
        let quiet = holding.prompt.answered_at().filter(|_| is_open)? + self.snapshot_files.save_after();
        let moments = [Some(quiet), self.before_sleep(holding)].into_iter().flatten();
        moments.filter(|moment| *moment > holding.considered).reduce(f64::min)
    }

    fn before_sleep(&self, holding: &Holding) -> Option<Seconds> {
        let idle = self.sleeps_after?;
        Some(holding.prompt.answered_at()? + (idle / 2.0).max(idle - BEFORE_SLEEP))
    }

    /// The time to save this many tokens, if the engine can.
    pub(super) fn saving(&self, tokens: usize) -> Option<Seconds> {
        self.profile.files.map(|_| self.costs.save.of(self.profile.bytes(tokens, 0) as f64))
    }

    /// Whether reading `spared` tokens again would take `factor` times as long as saving `saved`.
    pub(super) fn repays(&self, spared: usize, saved: usize, factor: f64) -> bool {
        spared >= WORTHWHILE && self.saving(saved).is_some_and(|saving| self.costs.reading(spared) >= factor * saving)
    }

    /// Saves up to the point that the conversation's next request is sure to share. A hybrid model's file serves only
    /// a prompt that extends it exactly, and a reply is seldom echoed token for token.
    pub(super) fn save_holding(&self, job: &mut Job, holding: &Holding, now: Seconds) -> Stage {
        if holding.prompt.request.is_some() {
            measure(&holding.prompt, Mark::Resume)?;
        }
        // Reading may have paused just short of that point, and has then left the checkpoint for it.
        let resume = holding.prompt.mark(Mark::Resume).filter(|resume| *resume <= holding.held + LAST_CHECKPOINT);
        let at = resume.unwrap_or(holding.worth_keeping().len());
        self.snapshot(job, &holding.prompt, at, false, now)
    }

    /// Writes a file for the first `at` tokens of `prompt`, unless that is not allowed or has been tried.
    pub(super) fn snapshot(
        &self,
        job: &mut Job,
        prompt: &Arc<Prompt>,
        at: usize,
        junction: bool,
        now: Seconds,
    ) -> Stage {
        let at = image::pause_before(prompt.tokens(), at);
        if at < WORTHWHILE.max(self.profile.shortest_snapshot()) || prompt.adapter.is_some() {
            return Ok(());
        }
        let tokens = &prompt.tokens()[..at];
        // The checkpoints that a slot has now, and those that the rest of the reading may add.
        let checkpoints = self.mirror.holdings().map(|holding| holding.checkpoints.len()).max().unwrap_or(0);
        let bytes = self.profile.file_bytes(at, MOST_CHECKPOINTS.min(checkpoints + 2 + at / CHECKPOINT_PERIOD));
        let empty = self.mirror.idle().find(|(_, slot)| slot.holding.is_none()).map(|(slot, _)| slot);
        let Some(room) = self.snapshot_files.room(tokens, bytes, empty.is_some(), &self.profile, now) else {
            return Ok(());
        };
        let (Some(route), cached) = self.reach(job, prompt, at, now)? else { return Ok(()) };
        let file = Snapshot {
            number: room.number,
            model: self.profile.model,
            layout: Some(self.profile.layout),
            tokens: tokens.into(),
            images_end: prompt.images_within(at).end,
            bytes,
            junction,
            owner: prompt.owner.get().copied(),
            used: now,
            ..Snapshot::default()
        };
        let blanks = empty.into_iter().flat_map(|slot| room.blank.iter().map(move |&file| Step::Blank { slot, file }));
        // If the belief is wrong, saving another conversation is not worth reading it again while this one waits.
        let at_least = if job.is_for(prompt) { 0 } else { cached.saturating_sub(WORTHWHILE) };
        Err(Move::Script(blanks.chain(Step::save(route, prompt, file, at_least, &self.profile)).collect()))
    }

    /// The route by which to read up to just before `at`, and how much of that is cached. It is given once for each
    /// place, and only when what it displaces has been protected.
    pub(super) fn reach(
        &self,
        job: &mut Job,
        prompt: &Arc<Prompt>,
        at: usize,
        now: Seconds,
    ) -> Stage<(Option<Route>, usize)> {
        let spare = job.spare();
        let serves = |holding: &Holding| holding.serves(&prompt.tokens()[..at - 2], &self.profile);
        let held = self.mirror.holdings().map(serves).max().unwrap_or(0);
        let target = Target { prompt, len: at - 1, width: 1, spare: &spare };
        let way = self.best_approach(target, false).filter(|way| {
            let source = way.landing.source.as_ref().map_or(0, Holding::len);
            // Another conversation is saved only from where it lies, and never read again for the purpose.
            let is_there = job.is_for(prompt) || way.landing.cached + BIAS_TOKENS >= held.max(at / 2);
            is_there && self.has_room(source) && !job.has_tried(prompt, at) && job.scripts < MOST_SCRIPTS
        });
        let Some(way) = way else { return Ok((None, 0)) };
        // Counted as tried meanwhile, so that two conversations that displace each other do not loop.
        job.tried.push((prompt.clone(), at));
        let ready = self.protect(job, &way, prompt, now).and_then(|()| way.set_up());
        if ready.is_err() {
            job.tried.retain(|(tried, position)| !(Arc::ptr_eq(tried, prompt) && *position == at));
        }
        Ok((Some(ready?), way.landing.cached))
    }
}
