//! The ways to get a prompt into a slot. Each is rehearsed on a copy of the mirror, and the cheapest is taken.

use std::sync::Arc;

use super::holding::Holding;
use super::mirror::{Landing, Mirror};
use super::reuse::last_checkpoint;
use super::script::{Route, Step, blank_task};
use super::{AfterRestore, Planner, Prompt, Snapshot, WORTHWHILE, shared};
use crate::clock::Seconds;

/// The assumed chance that a displaced conversation is wanted again.
pub const RETURN_CHANCE: f64 = 0.5;
/// The engine's own choice stands unless another saves the time of this many tokens: it survives a wrong belief.
pub const BIAS_TOKENS: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Approach {
    /// Send it as it is.
    Direct(Route),
    /// First run a one-token task, which makes the engine put an occupant in its RAM cache. The prompt then cannot
    /// overwrite that occupant, and the engine looks in the RAM cache for it.
    Parked,
    /// First have the engine copy to its RAM cache the state that the prompt is about to overwrite the end of. If it
    /// `parks`, that state is looked for as above.
    Copied { parks: bool },
    /// Restore a file: into a slot cleared as above, or `over` a slot cut back to a checkpoint that the file shares.
    Restored { file: usize, over: Option<(usize, usize)> },
}

pub struct Rehearsal {
    pub approach: Approach,
    /// What makes the approach a direct one.
    pub steps: Vec<Step>,
    pub landing: Landing,
    pub after: Mirror,
    /// Reading, restoring and copying, plus the price of what is displaced.
    pub seconds: Seconds,
}

/// The first `len` tokens of a prompt, to be read on `width` slots.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub prompt: &'a Arc<Prompt>,
    pub len: usize,
    pub width: usize,
    /// Prompts that must stay as ready as they are.
    pub spare: &'a [Arc<Prompt>],
}

impl Planner {
    /// `None` if no slot is free, or if every way would cost a prompt that is to be spared.
    pub(super) fn best_approach(&self, target: Target<'_>, may_restore: bool) -> Option<Rehearsal> {
        let mut own = self.rehearse(Approach::Direct(Route::Engine), target)?;
        // A busy slot may come free at any moment and change the engine's choice. A pin settles it.
        let may_pin = !own.landing.swapped && !self.mirror.slots[own.landing.slot].may_be_swept;
        // A task that was broken off may have left too little for the engine to choose its slot for the retry.
        let is_retry = own
            .landing
            .source
            .as_ref()
            .is_some_and(|source| source.unsure && source.tokens() == target.prompt.tokens());
        if may_pin && !own.landing.afresh && (is_retry || self.mirror.idle().count() < self.mirror.slots.len()) {
            own.approach = Approach::Direct(Route::Slot(own.landing.slot));
        }
        own.seconds -= self.costs.reading(BIAS_TOKENS);
        let wanted = &target.prompt.tokens()[..target.len.saturating_sub(1)];
        let pinned = self.mirror.pinnable().map(|(slot, _)| Approach::Direct(Route::Slot(slot)));
        let file =
            self.snapshot_files.best(wanted, &self.profile).filter(|(_, served)| may_restore && *served >= WORTHWHILE);
        let restored = file.map(|(file, _)| Approach::Restored { file: file.number, over: self.slot_to_reuse(file) });
        // Sparing another conversation is a bet. It may cost a restore, but never more reading.
        let floor = own.landing.cached.saturating_sub(BIAS_TOKENS);
        let copied = [false, true].map(|parks| Approach::Copied { parks }).into_iter();
        let copied = copied.filter(|_| self.profile.build.refusals_swap);
        let others =
            pinned.chain([Approach::Parked]).chain(copied).chain(restored).filter_map(|way| self.rehearse(way, target));
        let sound = others.filter(|other| other.landing.cached >= floor);
        let allowed = [own].into_iter().chain(sound).filter(|way| self.spares(&way.after, target.spare));
        allowed.reduce(|best, other| if other.seconds < best.seconds { other } else { best })
    }

    pub(super) fn rehearse(&self, approach: Approach, target: Target<'_>) -> Option<Rehearsal> {
        let (profile, mut after) = (&self.profile, self.mirror.at_worst(&self.profile));
        let (mut seconds, mut copied, mut steps) = (0.0, 0, Vec::new());
        let pin = match approach {
            Approach::Direct(route) => route.pin(0),
            Approach::Parked => {
                copied += self.park(&mut after, &mut steps)?;
                None
            }
            Approach::Copied { parks } => {
                copied += if parks { self.park(&mut after, &mut steps)? } else { 0 };
                copied += self.copy(&mut after, target, &mut steps)?;
                None
            }
            Approach::Restored { file, over } => {
                let file = self.snapshot_files.get(file);
                let cleared = after.start(over.map(|(slot, _)| slot), blank_task(), profile)?;
                if !after.can_load(cleared.slot, file.tokens.len(), profile) {
                    return None;
                }
                steps = Step::restore(file, over, target.prompt, profile);
                let mut restored = Holding::new(Prompt::of_tokens(file.tokens.clone()), file.tokens.len(), 0);
                let kept = cleared.source.iter().flat_map(|source| &source.checkpoints);
                let kept = kept.filter(|at| over.is_some_and(|(_, limit)| **at <= limit));
                restored.checkpoints = kept.chain(&file.checkpoints).copied().collect();
                after.slots[cleared.slot].holding = Some(restored);
                (seconds, copied) = (self.costs.restore.of(file.bytes as f64), cleared.copied);
                Some(cleared.slot)
            }
        };
        let landing = after.start(pin, Holding::new(target.prompt.clone(), target.len, 0), profile)?;
        after.note_read(landing.slot, landing.cached, target.len, profile);
        after.take_for_choices(landing.slot, target.width, None);
        // A file or a RAM entry enters the pool whole, before it is cut back.
        let peak = landing.source.as_ref().map_or(0, Holding::len);
        if approach != Approach::Direct(Route::Engine) && !self.has_room(peak) {
            return None;
        }
        // Sizes that are only assumed must not be weighed against speeds that are measured.
        let copying = profile.files.map_or(0.0, |_| self.costs.copying(copied + landing.copied));
        seconds += self.costs.reading(target.len - landing.cached) + copying;
        for (holding, lost) in self.losses(&after, target.prompt) {
            let rereading = RETURN_CHANCE * self.costs.reading(lost);
            seconds += self.saving(holding.held).map_or(rereading, |saving| saving.min(rereading));
        }
        Some(Rehearsal { approach, steps, landing, after, seconds })
    }

    /// Gives the bytes copied. Where a stored window needs all the room there is, not even one token may stay behind.
    fn park(&self, mirror: &mut Mirror, steps: &mut Vec<Step>) -> Option<u64> {
        if self.profile.shared_ring().is_some() && self.profile.sweeps {
            steps.push(Step::Sweep);
            return mirror.sweep(&self.profile);
        }
        steps.push(Step::Clear(Route::Engine));
        Some(mirror.start(None, blank_task(), &self.profile)?.copied)
    }

    /// Gives the bytes copied. An offer of the prompt fetches its source from the RAM cache, if it lies there. An offer
    /// of less than half of that source then makes the engine copy it.
    fn copy(&self, mirror: &mut Mirror, target: Target<'_>, steps: &mut Vec<Step>) -> Option<u64> {
        let images = target.prompt.images_within(target.len);
        let text = &target.prompt.tokens()[..if images.is_empty() { target.len } else { images.start }];
        let offer = |len: usize| Holding::new(target.prompt.clone(), len, 1);
        let mut found =
            mirror.clone().start(None, Holding::new(target.prompt.clone(), target.len, 0), &self.profile)?;
        let source = found.source.take().filter(|_| found.cached >= WORTHWHILE)?;
        if found.from_ram {
            found = mirror.offer(None, &offer(text.len()), &self.profile)?;
            steps.push(Step::Offer(Route::Engine, offer(text.len())));
        }
        let route =
            if self.profile.build.pins_swap && !found.from_ram { Route::Slot(found.slot) } else { Route::Engine };
        let start = offer(shared(source.tokens(), text).min(source.len() / 3));
        let stored = mirror.offer(route.pin(0), &start, &self.profile)?;
        steps.push(Step::Offer(route, start));
        let is_copied = stored.swapped && stored.source.is_some_and(|stored| stored.is(&source));
        is_copied.then_some(stored.copied + if found.from_ram { found.copied } else { 0 })
    }

    /// The conversations that are worse off in `after`, slots first, each with the tokens that it would read again.
    pub(super) fn losses(&self, after: &Mirror, newcomer: &Arc<Prompt>) -> Vec<(&Holding, usize)> {
        let moved = self.mirror.holdings().filter(|holding| {
            let stays_in_ram =
                [&self.mirror.ram, &after.ram].iter().all(|ram| ram.iter().any(|entry| entry.is(holding)));
            let is_in_slot = after.slots.iter().flat_map(|slot| &slot.holding).any(|other| other.is(holding));
            !stays_in_ram && !is_in_slot && !holding.prompt.is_superseded() && !newcomer.takes_over(&holding.prompt)
        });
        let losses = moved.map(|holding| {
            let worth = holding.worth_keeping();
            // The RAM cache's size is only assumed, and one large entry is pushed out by a few small ones, so a
            // file is safer. Without sweeps, any other slot with the same head keeps the engine from looking there at all.
            let is_reachable = self.profile.sweeps || self.profile.slots == 1;
            let share = if self.profile.files.is_some() { 2 } else { 1 };
            let largest = if is_reachable { self.profile.ram_bytes / share } else { 0 };
            let resident = self.ready(after, &holding.prompt, worth.len(), largest);
            let left = resident.max(self.snapshot_files.serves(worth, &self.profile));
            (holding, holding.serves(worth, &self.profile).saturating_sub(left))
        });
        losses.filter(|(_, lost)| *lost >= WORTHWHILE).collect()
    }

    /// How many of a prompt's first `len` tokens a request could get from a slot, or from a RAM entry of at most
    /// `largest` bytes that the engine can be brought to load.
    pub(super) fn ready(&self, mirror: &Mirror, prompt: &Arc<Prompt>, len: usize, largest: u64) -> usize {
        let serves = |holding: &Holding| holding.serves(&prompt.tokens()[..len], &self.profile);
        let in_slots = mirror.slots.iter().flat_map(|slot| &slot.holding).map(serves).max().unwrap_or(0);
        if mirror.ram.iter().all(|entry| serves(entry) <= in_slots) {
            return in_slots;
        }
        let loaded = [false, true].into_iter().filter_map(|parks| {
            let mut mirror = mirror.clone();
            if parks {
                self.park(&mut mirror, &mut Vec::new())?;
            }
            let landing = mirror.start(None, Holding::new(prompt.clone(), len, 1), &self.profile)?;
            landing.source.filter(|_| !landing.afresh)
        });
        loaded
            .filter(|entry| entry.bytes(&self.profile) <= largest)
            .map(|entry| serves(&entry))
            .fold(in_slots, usize::max)
    }

    pub(super) fn spares(&self, after: &Mirror, prompts: &[Arc<Prompt>]) -> bool {
        let is_spared = |prompt: &Arc<Prompt>, largest: u64| {
            let ready = |mirror: &Mirror| self.ready(mirror, prompt, prompt.tokens().len(), largest);
            ready(after) + WORTHWHILE > ready(&self.mirror)
        };
        prompts.iter().all(|prompt| is_spared(prompt, self.profile.ram_bytes / 2) && is_spared(prompt, u64::MAX))
    }

    /// On builds where a restore leaves the slot's checkpoints in place, those on the file's own line are valid, and
    /// they are the only way for a restored hybrid conversation to go back. Gives a slot that has some, and the last.
    fn slot_to_reuse(&self, file: &Snapshot) -> Option<(usize, usize)> {
        let slots = self.mirror.pinnable().filter_map(|(id, slot)| {
            let holding = slot.holding.as_ref().filter(|holding| !holding.unsure)?;
            let common = shared(holding.tokens(), &file.tokens[..file.tokens.len().saturating_sub(2)]);
            // Checkpoints that another file can stand in for, such as the head's, are not worth the occupant's own.
            let last = last_checkpoint(&holding.checkpoints, common) * usize::from(holding.prompt.adapter.is_none());
            let on_disk = self.snapshot_files.serves(&file.tokens[..common], &self.profile);
            (last >= on_disk + WORTHWHILE).then_some((id, last))
        });
        slots.max_by_key(|(_, at)| *at).filter(|_| self.profile.after_restore() == AfterRestore::Stale)
    }
}
