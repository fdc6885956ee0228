//! Chooses what a job does next. It is asked again after every script, so each choice rests on the latest facts.

use std::sync::Arc;

use super::approach::{Approach, RETURN_CHANCE, Rehearsal, Target};
use super::checkpoints::LAST_CHECKPOINT;
use super::holding::Holding;
use super::script::{Route, Step};
use super::{Ask, Goal, Job, MOST_SCRIPTS, Mark, Op, Planner, Prompt, Reuse, WORTHWHILE, shared};
use crate::clock::Seconds;
use crate::wire::{ChatRequest, Habits, Role};

/// How long to wait for other clients of the engine before joining its own queue.
const PATIENCE_WITH_OTHERS: Seconds = 10.0;
/// The fast path needs the engine to pick the slot by its content, which it does not for a much longer prompt.
const MOST_GROWTH: usize = 4;

/// What to do next: one op, or steps that belong together.
pub enum Move {
    Op(Op),
    Script(Vec<Step>),
}

/// A stage of deciding ends the decision with `Err`, so that `?` runs the stages in order until one has a move.
pub type Stage<T = ()> = Result<T, Move>;

impl Planner {
    /// Gives an op, or fills the job's script.
    pub(super) fn decide(&mut self, job: &mut Job, now: Seconds) -> Option<Op> {
        let decided = match job.goal.clone() {
            Goal::Answer(ask) => self.answer(job, &ask, now),
            Goal::Warm(warm) => self.warm(job, &warm, now),
            Goal::Forget => self.wipe(job, now),
            Goal::Save { closing } => self.save(job, closing, now),
        };
        match decided {
            Ok(op) | Err(Move::Op(op)) => {
                job.looked &= !matches!(op, Op::Wait { .. });
                Some(op)
            }
            Err(Move::Script(steps)) => {
                job.scripts += 1;
                job.script = steps.into();
                None
            }
        }
    }

    fn answer(&mut self, job: &mut Job, ask: &Ask, now: Seconds) -> Stage<Op> {
        if let Some(slot) = self.plain_append(ask).filter(|_| !job.looked) {
            return Ok(self.launch_append(job, ask, slot, now));
        }
        self.catch_up(job, now)?;
        self.queue.iter().try_for_each(|queued| measure(&queued.prompt, Mark::Tokens).map(drop))?;
        let (prompt, len) = (&ask.prompt, ask.prompt.tokens().len());
        if len + 2 * LAST_CHECKPOINT >= self.profile.context && ask.pin.is_none() {
            return Ok(self.launch_blind(job, ask, now));
        }
        self.note_lineage(job, prompt);
        if let Err(wait) = self.admit(job, ask, now) {
            let waited = now - *job.first_wait.get_or_insert(now);
            // In the engine's own queue, a request that names a busy slot can corrupt the reply that is running there.
            let has_lost_patience = ask.pin.is_none() && self.runs.is_empty() && waited > PATIENCE_WITH_OTHERS;
            return if has_lost_patience { Ok(self.launch_blind(job, ask, now)) } else { Err(wait) };
        }

        let target = Target { prompt, len, width: ask.width.min(self.profile.slots), spare: &[] };
        let own = Approach::Direct(ask.pin.map_or(Route::Engine, |slot| Route::Slot(slot % self.profile.slots)));
        // What lies behind an image cannot be compared here, but the engine can compare it.
        let is_blind = len == 0 || (prompt.is_partial() && job.held == len);
        // Where a running request's slot cannot be seen, no slot is safe to name.
        if !self.sees_slots && self.profile.build.pins_swap && !self.runs.is_empty() {
            return Ok(self.launch_blind(job, ask, now));
        }
        let hands_off = is_blind || ask.pin.is_some() || job.scripts >= MOST_SCRIPTS;
        let is_base = prompt.adapter.is_none();
        let way = if hands_off { self.rehearse(own, target) } else { self.best_approach(target, is_base) };
        let Some(way) = way else { return Ok(self.launch_blind(job, ask, now)) };
        if job.scripts < MOST_SCRIPTS {
            self.wait_for_a_leader(target, &way, now)?;
            if hands_off { self.protect(job, &way, prompt, now)? } else { self.prepare(job, target, &way, now)? }
        }

        let Approach::Direct(route) = way.approach else { return Ok(self.launch_blind(job, ask, now)) };
        let would_abort = self.may_be_held_exactly(ask);
        if would_abort && is_base && !prompt.is_partial() && !job.has_failed {
            return Err(Move::Script(vec![Step::pause(route, prompt, len - 1, 0, &self.profile), Step::Send]));
        }
        Ok(self.launch(job, ask, route.pin(job.slot), would_abort, now))
    }

    /// Everything that comes before reading `target` by `way`. Returns only when `way` is direct and nothing is left.
    pub(super) fn prepare(&mut self, job: &mut Job, target: Target<'_>, way: &Rehearsal, now: Seconds) -> Stage {
        if self.maybe_cached.covers(target.prompt) && !self.mirror.needs_care(target.prompt, &self.profile) {
            self.peek(job, target, way, now)?;
        } else if way.steps.is_empty() && target.prompt.adapter.is_none() {
            self.stop_on_the_way(job, target, way.landing.cached, now)?;
        }
        self.protect(job, way, target.prompt, now)?;
        way.set_up().map(drop)
    }

    /// Saves, one at a time, whatever `way` would displace and is cheaper to save than to risk reading again.
    pub(super) fn protect(&self, job: &mut Job, way: &Rehearsal, newcomer: &Arc<Prompt>, now: Seconds) -> Stage {
        for (holding, lost) in self.losses(&way.after, newcomer) {
            self.cut_back(job, holding)?;
            if self.repays(lost, holding.held, 1.0 / RETURN_CHANCE) {
                self.save_holding(job, holding, now)?;
            }
        }
        Ok(())
    }

    /// A state with a trimmed window serves only a prompt that extends it. So before it goes to the RAM cache, it is cut
    /// back to what its conversation's next request will start with.
    fn cut_back(&self, job: &mut Job, holding: &Holding) -> Stage {
        let slot = self.mirror.pinnable().find(|(_, slot)| slot.holding.as_ref().is_some_and(|own| own.is(holding)));
        let is_of_use = self.profile.leaves_holes() && !self.mirror.distrusts_ram(holding, &self.profile);
        let Some((slot, _)) = slot.filter(|_| is_of_use && self.profile.ram_bytes > 0) else { return Ok(()) };
        measure(&holding.prompt, Mark::Resume)?;
        let at = holding.worth_keeping().len();
        if at <= holding.floor || at == holding.len() || job.has_tried(&holding.prompt, at + 1) {
            return Ok(());
        }
        job.tried.push((holding.prompt.clone(), at + 1));
        Err(Move::Script(Step::exactly(Route::Slot(slot), &holding.prompt, at, at - 1, &self.profile)))
    }

    /// Brings the mirror up to date, with every holding's tokens.
    pub(super) fn catch_up(&self, job: &Job, now: Seconds) -> Stage {
        if !job.looked {
            return Err(Move::Op(Op::Look));
        }
        // Until the engine has started a request, any other task could take or sweep the slot prepared for it.
        if let Some(run) = self.runs.iter().find(|run| !run.started) {
            return Err(Move::Op(Op::Wait { until: Some(now + (now - run.sent).clamp(0.005, 0.2)) }));
        }
        self.mirror.holdings().try_for_each(|holding| measure(&holding.prompt, Mark::Tokens).map(drop))
    }

    /// The fast path: the slot whose conversation this request carries one step further, if nothing else is affected.
    fn plain_append(&self, ask: &Ask) -> Option<usize> {
        let request = ask.prompt.request.as_ref()?;
        let is_calm = !self.mirror.suspect && self.runs.is_empty() && self.queue.len() == 1 && ask.width == 1;
        let is_calm = is_calm && ask.pin.is_none() && !self.mirror.needs_care(&ask.prompt, &self.profile);
        let (slot, _) = self
            .mirror
            .idle()
            .find(|(_, slot)| slot.holding.as_ref().is_some_and(|h| is_next(h, request, ask.prompt.habits())))?;
        let at_risk =
            |other: &Holding| self.profile.pool.is_some() && other.held >= WORTHWHILE && !other.prompt.is_superseded();
        let mut others = self.mirror.slots.iter().enumerate().filter(|(other, _)| *other != slot);
        let is_alone = others.all(|(_, other)| other.user.is_none() && !other.holding.as_ref().is_some_and(at_risk));
        (is_calm && is_alone).then_some(slot)
    }

    pub(super) fn note_lineage(&self, job: &mut Job, prompt: &Prompt) {
        let common = self.mirror.holdings().map(|holding| shared(holding.tokens(), prompt.tokens()));
        job.held = common.filter(|_| job.scripts == 0).fold(job.held, usize::max);
    }

    /// When the engine may hold more of this line than we know, a restore could replace a better state with an older
    /// one, and a stop could cut it short. So the prompt is first offered as it is, and withdrawn if the engine finds less than the file has.
    fn peek(&mut self, job: &mut Job, target: Target<'_>, way: &Rehearsal, now: Seconds) -> Stage {
        if !matches!(way.approach, Approach::Restored { .. }) || target.len < way.landing.cached + WORTHWHILE {
            return Ok(());
        }
        let own = self.rehearse(Approach::Direct(Route::Engine), target);
        let Some(own) = own.filter(|own| self.spares(&own.after, target.spare)) else { return Ok(()) };
        self.protect(job, &own, target.prompt, now)?;
        self.maybe_cached.settle(target.prompt);
        let at_least = way.landing.cached.saturating_sub(WORTHWHILE).max(1);
        Err(Move::Script(vec![Step::pause(Route::Engine, target.prompt, target.len - 1, at_least, &self.profile)]))
    }

    /// Some builds abort when a hybrid model is sent exactly what a slot holds. That can follow a reply of one token,
    /// a cancelled request or a restore, and after our own restart we may not know of them.
    fn may_be_held_exactly(&self, ask: &Ask) -> bool {
        let prompt = &ask.prompt;
        let is_same = |holding: &Holding| match prompt.request.as_ref().zip(holding.prompt.request.as_ref()) {
            Some((new, old)) if prompt.is_partial() => new.starts_with(old) && old.starts_with(new),
            _ => !prompt.is_partial() && holding.tokens() == prompt.tokens(),
        };
        let is_known = self.mirror.holdings().any(|holding| holding.unseen == 0 && is_same(holding));
        let is_likely = !prompt.is_partial() && ask.max_tokens.is_some_and(|tokens| tokens <= 1);
        self.profile.reuse == Reuse::Checkpoints && !prompt.tokens().is_empty() && (is_known || is_likely)
    }
}

impl Rehearsal {
    /// The steps that turn the approach into a direct one; or, if it is direct, its route.
    pub(super) fn set_up(&self) -> Stage<Route> {
        match self.approach {
            Approach::Direct(route) => Ok(route),
            _ => Err(Move::Script(self.steps.clone())),
        }
    }
}

/// Whether `request` is the one that directly follows what `holding` was read for, and leaves that text as it was.
fn is_next(holding: &Holding, request: &ChatRequest, habits: Habits) -> bool {
    let Some(earlier) = holding.prompt.request.as_ref().filter(|earlier| request.extends(earlier)) else {
        return false;
    };
    let count = earlier.messages().len();
    let replies = request.messages()[count..].iter().filter(|message| message.role == Role::Assistant).count();
    let is_whole = !holding.unsure && holding.held + WORTHWHILE > holding.prompt.tokens().len();
    is_whole
        && replies == 1
        && !holding.prompt.is_superseded()
        && !holding.prompt.is_long_shot
        && !habits.rewrites(request, count)
        && request.body().len() < MOST_GROWTH * earlier.body().len()
}

pub fn measure(prompt: &Arc<Prompt>, mark: Mark) -> Stage<usize> {
    prompt.mark(mark).ok_or_else(|| Move::Op(Op::Measure(prompt.clone(), mark)))
}
