//! A model of llama-server's slots and RAM cache. It follows the engine's own rules, so a copy of it can show what a
//! task would do before the task is sent.

use std::collections::VecDeque;

use super::holding::Holding;
use super::trust::Trust;
use super::{EngineProfile, JobId, Token, shared};
use crate::clock::Seconds;

/// The engine overwrites a slot with no copy if the prompt keeps at least this share of the content.
const KEPT_IN_PLACE: f64 = 0.5;
/// It loads a RAM entry only if the prompt keeps at least this share of it.
const KEPT_TO_LOAD: f64 = 0.25;
/// Each remembered entry holds on to its request, so only this many are.
const MOST_ENTRIES: usize = 24;

#[derive(Clone)]
pub struct Mirror {
    pub slots: Vec<Slot>,
    /// Oldest first.
    pub ram: VecDeque<Holding>,
    /// Something happened that only a look at the engine can explain.
    pub suspect: bool,
    pub trust: Trust,
    /// See [`EngineProfile::similar`].
    similar: f64,
    ticks: u64,
}

#[derive(Clone, Default)]
pub struct Slot {
    pub holding: Option<Holding>,
    pub user: Option<User>,
    /// The engine's number for the slot's latest task, at the last look.
    pub task: Option<i64>,
    /// A task of ours has gone here since that look.
    pub touched: bool,
    /// Another task started while this slot was busy. Had it just finished, its content is now in the RAM cache,
    /// where only an unpinned task will find it.
    pub may_be_swept: bool,
    last_used: u64,
}

#[derive(Clone, Copy, PartialEq)]
pub enum User {
    Ours(JobId),
    /// Another client of the engine, or a cancelled task that has not wound down yet.
    Other {
        since: Seconds,
    },
}

/// Where a task started, and from what.
#[derive(Clone)]
pub struct Landing {
    pub slot: usize,
    pub cached: usize,
    /// What was in the slot when reading began.
    pub source: Option<Holding>,
    /// The engine went to its RAM cache.
    pub swapped: bool,
    pub from_ram: bool,
    /// The engine might go on from a state that is wrong for this task, so the cache must be off for it.
    pub afresh: bool,
    /// Bytes copied to and from the RAM cache.
    pub copied: u64,
}

impl Mirror {
    pub fn new(&EngineProfile { slots, similar, .. }: &EngineProfile) -> Self {
        Self {
            slots: vec![Slot::default(); slots.max(1)],
            ram: VecDeque::new(),
            suspect: false,
            trust: Trust::default(),
            similar,
            ticks: 0,
        }
    }

    pub fn idle(&self) -> impl Iterator<Item = (usize, &Slot)> {
        self.slots.iter().enumerate().filter(|(_, slot)| slot.user.is_none())
    }

    pub fn is_touched(&self) -> bool {
        self.idle().any(|(_, slot)| slot.touched)
    }

    pub fn pinnable(&self) -> impl Iterator<Item = (usize, &Slot)> {
        self.idle().filter(|(_, slot)| !slot.may_be_swept)
    }

    /// A copy in which whatever may have been swept has been. The engine does not always find the best entry in its
    /// RAM cache, so a plan must not count on the slot.
    pub fn at_worst(&self, profile: &EngineProfile) -> Self {
        let mut worst = self.clone();
        for (id, _) in self.idle().filter(|(_, slot)| slot.may_be_swept) {
            worst.slots[id].holding.take().map(|swept| worst.store(swept, profile));
        }
        worst
    }

    /// Slots first.
    pub fn holdings(&self) -> impl Iterator<Item = &Holding> {
        self.slots.iter().filter_map(|slot| slot.holding.as_ref()).chain(&self.ram)
    }

    pub fn holdings_mut(&mut self) -> impl Iterator<Item = &mut Holding> {
        self.slots.iter_mut().filter_map(|slot| slot.holding.as_mut()).chain(&mut self.ram)
    }

    /// The slot that the engine would give an unpinned task, and whether for its content.
    pub fn choose(&self, task: &Holding) -> Option<(usize, bool)> {
        let matches = self.idle().filter_map(|(id, slot)| Some((id, overlap(slot.holding.as_ref()?, task).1)));
        let best = matches.filter(|(_, similar)| *similar > self.similar).reduce(|a, b| if b.1 > a.1 { b } else { a });
        let oldest = || self.idle().min_by_key(|(id, slot)| (slot.last_used, std::cmp::Reverse(*id)));
        best.map(|(id, _)| (id, true)).or_else(|| oldest().map(|(id, _)| (id, false)))
    }

    /// The slot that `task` would get, and whether the engine would first go to its RAM cache. `None` if it would wait.
    fn place(&self, pin: Option<usize>, task: &Holding, profile: &EngineProfile) -> Option<(usize, bool)> {
        let slot = pin.or_else(|| Some(self.choose(task)?.0)).filter(|slot| self.slots[*slot].user.is_none())?;
        let shares = self.slots[slot].holding.as_ref().map(|occupant| overlap(occupant, task));
        let stays = shares.is_some_and(|(kept, similar)| similar > self.similar && kept >= KEPT_IN_PLACE);
        Some((slot, !stays && (pin.is_none() || (profile.build.pins_swap && shares.is_some()))))
    }

    /// Starts `task` where the engine would, or on the slot `pin`. `None` if it would have to wait.
    pub fn start(&mut self, pin: Option<usize>, task: Holding, profile: &EngineProfile) -> Option<Landing> {
        let (slot, swap) = self.place(pin, &task, profile)?;
        let may_stray = pin.is_none() && self.may_stray(slot, &task, profile);
        Some(self.begin(slot, swap, may_stray, task, profile))
    }

    /// With `swap`, the occupant is first copied to the RAM cache, and a better entry is loaded from there.
    pub fn start_on(&mut self, slot: usize, swap: bool, task: Holding, profile: &EngineProfile) -> Landing {
        self.begin(slot, swap, false, task, profile)
    }

    /// A task that is refused once it has been given its slot.
    pub fn offer(&mut self, pin: Option<usize>, task: &Holding, profile: &EngineProfile) -> Option<Landing> {
        let (slot, swap) = self.place(pin, task, profile)?;
        let landing = self.take_slot(slot, swap, task, profile);
        self.slots[slot].holding = landing.source.clone();
        if swap && self.distrusts_ram(task, profile) {
            self.slots[slot].holding = Some(Holding::unknown());
        }
        self.evict(profile);
        Some(landing)
    }

    /// A task that starts, and ends before it has read anything.
    pub fn sweep(&mut self, profile: &EngineProfile) -> Option<u64> {
        let slot = self.choose(&Holding::unknown())?.0;
        let stored = self.slots[slot].holding.clone().map_or(0, |occupant| self.store(occupant, profile));
        self.slots[slot].touched = true;
        self.mark_used(slot);
        let copied = stored + self.clear_around(slot, profile);
        self.evict(profile);
        Some(copied)
    }

    fn take_slot(&mut self, slot: usize, swap: bool, task: &Holding, profile: &EngineProfile) -> Landing {
        let mut source = self.slots[slot].holding.take();
        let (mut copied, mut from_ram) = (0, false);
        if swap {
            copied += source.clone().map_or(0, |occupant| self.store(occupant, profile));
            if let Some(index) = self.best_entry(source.as_ref(), task) {
                // An entry that cannot be loaded stays, and the slot is left empty.
                from_ram = self.can_load(slot, self.ram[index].len(), profile);
                source = from_ram.then(|| self.ram.remove(index)).flatten();
                copied += source.as_ref().map_or(0, |entry| entry.bytes(profile));
            }
        }
        Landing { slot, cached: 0, source, swapped: swap, from_ram, afresh: false, copied }
    }

    fn begin(
        &mut self,
        slot: usize,
        swap: bool,
        may_stray: bool,
        mut task: Holding,
        profile: &EngineProfile,
    ) -> Landing {
        let mut landing = self.take_slot(slot, swap, &task, profile);
        landing.afresh = may_stray || self.would_mislead(&landing, &task, profile);
        if let Some(source) = landing.source.as_ref().filter(|_| !landing.afresh) {
            // The engine always computes the last token of a prompt.
            let reusable: &[Token] = &task.tokens()[..task.tokens().len().min(task.len().saturating_sub(1))];
            landing.cached = source.usable(reusable, profile);
            task.checkpoints.clone_from(&source.checkpoints);
            task.floor = if profile.leaves_holes() && landing.cached > 0 { source.floor } else { 0 };
        }
        self.slots[slot].holding = Some(task);
        self.slots[slot].touched = true;
        self.mark_used(slot);
        landing.copied += self.clear_around(slot, profile);
        self.evict(profile);
        landing
    }

    /// Whether the other slots leave room for a stored state of `len` tokens to enter this one.
    pub fn can_load(&self, slot: usize, len: usize, profile: &EngineProfile) -> bool {
        let taken = |most: usize| -> usize {
            let others = self.slots.iter().enumerate().filter(|(other, _)| *other != slot);
            others.flat_map(|(_, other)| &other.holding).map(|other| other.len().min(most)).sum()
        };
        profile.pool.is_none_or(|pool| len + taken(pool) <= pool)
            && profile.shared_ring().is_none_or(|(window, ring)| len.min(ring) + taken(window) <= ring)
    }

    /// What the start of a task on `slot` does to the other idle slots. Returns the bytes copied.
    pub fn clear_around(&mut self, slot: usize, profile: &EngineProfile) -> u64 {
        let mut copied = 0;
        for (id, other) in self.slots.iter_mut().enumerate() {
            other.may_be_swept = profile.sweeps && id != slot && other.user.is_some();
        }
        let others: Vec<usize> = self.idle().map(|(id, _)| id).filter(|id| *id != slot).collect();
        for other in others {
            let in_pool: usize = self.slots.iter().flat_map(|slot| &slot.holding).map(Holding::len).sum();
            if profile.sweeps {
                copied += self.slots[other].holding.take().map_or(0, |swept| self.store(swept, profile));
            } else if profile.pool.is_some_and(|pool| in_pool > pool) {
                self.slots[other].holding = None;
            }
        }
        copied
    }

    /// A request for several choices overwrites one more idle slot for each, and leaves them empty.
    pub fn take_for_choices(&mut self, first: usize, width: usize, user: Option<User>) {
        let idle = self.slots.iter_mut().enumerate().filter(|(id, slot)| *id != first && slot.user.is_none());
        for (_, slot) in idle.take(width - 1) {
            (slot.holding, slot.user, slot.touched) = (None, user, true);
        }
    }

    /// Notes that the task on `slot` read from `cached` to `total`.
    pub fn note_read(&mut self, slot: usize, cached: usize, total: usize, profile: &EngineProfile) {
        if let Some(holding) = &mut self.slots[slot].holding {
            holding.note_read(cached, total, profile);
        }
    }

    pub fn mark_used(&mut self, slot: usize) {
        self.ticks += 1;
        self.slots[slot].last_used = self.ticks;
    }

    /// Corrects a mix-up of two slots.
    pub fn exchange(&mut self, one: usize, other: usize) {
        self.slots.swap(one, other);
        (self.slots[one].task, self.slots[other].task) = (self.slots[other].task, self.slots[one].task);
    }

    fn store(&mut self, mut entry: Holding, profile: &EngineProfile) -> u64 {
        let is_there = |old: &Holding| entry.is_prefix_of(old.tokens()) || (old.is(&entry) && old.len() == entry.len());
        if profile.ram_bytes == 0 || self.ram.iter().any(is_there) {
            return 0;
        }
        let bytes = entry.bytes(profile);
        entry.floor = profile.floor_once_stored(entry.len(), false);
        self.ram.retain(|old| !old.is_prefix_of(entry.tokens()));
        self.ram.push_back(entry);
        bytes
    }

    /// An entry must beat the slot's own content, and every earlier entry, on both shares.
    fn best_entry(&self, occupant: Option<&Holding>, task: &Holding) -> Option<usize> {
        let mut best = (occupant.map_or((0.0, 0.0), |occupant| overlap(occupant, task)), None);
        for (index, entry) in self.ram.iter().enumerate() {
            let (kept, similar) = overlap(entry, task);
            if kept >= KEPT_TO_LOAD && kept > best.0.0 && similar > best.0.1 {
                best = ((kept, similar), Some(index));
            }
        }
        best.1
    }

    /// Older builds keep a lone oversized entry and newer ones do not, so it is not counted on.
    pub fn evict(&mut self, profile: &EngineProfile) {
        while self.ram.len() > MOST_ENTRIES
            || self.ram.iter().map(|e| e.bytes(profile)).sum::<u64>() > profile.ram_bytes
        {
            self.ram.pop_front();
            self.trust.has_unlisted_entries = true;
        }
    }
}

/// The common prefix as a share of what is held, and as a share of the task's prompt.
fn overlap(holding: &Holding, task: &Holding) -> (f64, f64) {
    let common = shared(holding.tokens(), task.tokens()) as f64;
    (common / holding.len().max(1) as f64, common / task.len().max(1) as f64)
}
