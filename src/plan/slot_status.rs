//! Corrects the mirror from the engine's list of slots, which shows only who is busy and with which task.

use super::holding::Holding;
use super::mirror::{Mirror, User};
use super::{Past, Planner};
use crate::clock::Seconds;

/// A request that has not shown up after this long has been and gone, or is in the engine's own queue.
const START_LIMIT: Seconds = 5.0;
/// The same, for an engine that does not show its slots.
const BLIND_START_LIMIT: Seconds = 0.5;
/// The engine notices a hang-up only after a second with no answer to anyone, so looks must be further apart.
const SLOWEST_LOOKS: Seconds = 1.3;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SlotStatus {
    pub busy: bool,
    /// `None` if the slot has never been used.
    pub task: Option<i64>,
}

impl Mirror {
    pub fn adopt(&mut self, statuses: &[SlotStatus]) {
        let mut used: Vec<_> =
            (0..self.slots.len()).zip(statuses).filter(|(_, status)| status.task.is_some()).collect();
        used.sort_by_key(|(_, status)| status.task);
        for (slot, status) in used {
            (self.slots[slot].holding, self.slots[slot].task) = (Some(Holding::unknown()), status.task);
            self.mark_used(slot);
        }
    }
}

impl Planner {
    pub(super) fn see(&mut self, statuses: Option<&[SlotStatus]>, now: Seconds) {
        (self.mirror.suspect, self.sees_slots) = (false, statuses.is_some());
        let Some(statuses) = statuses.filter(|statuses| statuses.len() == self.mirror.slots.len()) else {
            return self.see_nothing(now);
        };
        if self.mirror.slots.iter().zip(statuses).any(|(slot, status)| slot.task.is_some() && status.task.is_none()) {
            // The engine has slept, and woke with nothing.
            return self.meet(self.profile.clone(), Some(statuses), Past::Unused);
        }
        let is_blind = self.runs.iter().any(|run| run.landing.is_none());
        for stray in 0..statuses.len() {
            if self.mirror.slots[stray].touched || self.mirror.slots[stray].task == statuses[stray].task {
                continue;
            }
            match (0..statuses.len()).find(|slot| !is_blind && self.is_missing(*slot, statuses[*slot])) {
                Some(expected) => self.mirror.exchange(expected, stray),
                None => self.note_stranger(stray),
            }
        }
        for (slot, status) in statuses.iter().enumerate() {
            match self.mirror.slots[slot].user {
                Some(User::Ours(id)) => {
                    let Some(run) = self.runs.iter_mut().find(|run| run.id == id) else { continue };
                    run.started |= status.busy || now - run.sent > START_LIMIT;
                    if !run.started {
                        continue;
                    } else if !status.busy {
                        self.release(slot);
                    }
                }
                None if status.busy => self.mirror.slots[slot].user = Some(User::Other { since: now }),
                _ if !status.busy => self.mirror.slots[slot].user = None,
                _ => {}
            }
            (self.mirror.slots[slot].task, self.mirror.slots[slot].touched) = (status.task, false);
        }
        self.runs.iter_mut().for_each(|run| run.started |= now - run.sent > START_LIMIT);
    }

    /// When to look again, if a slot is busy with a task whose end we will not be told of.
    pub(super) fn next_look(&self, now: Seconds) -> Option<Seconds> {
        let since = self.mirror.slots.iter().filter_map(|slot| match slot.user {
            Some(User::Other { since }) => Some(since),
            _ => None,
        });
        since.reduce(f64::max).map(|since| now + (3.0 * (now - since)).clamp(0.02, SLOWEST_LOOKS))
    }

    /// Whether a request that we expected on this slot has not been there.
    fn is_missing(&self, slot: usize, status: SlotStatus) -> bool {
        let slot = &self.mirror.slots[slot];
        let is_awaited = self.runs.iter().any(|run| slot.user == Some(User::Ours(run.id)) && !run.started);
        slot.touched && !status.busy && (slot.task == status.task || is_awaited)
    }

    /// Whether the occupant went to the RAM cache cannot be seen. It is written off, but may still be cached.
    fn note_stranger(&mut self, slot: usize) {
        self.release(slot);
        self.mirror.start_on(slot, false, Holding::unknown(), &self.profile);
        self.maybe_cached.raise();
        self.foreign_uses += 1;
        self.mirror.trust.has_unlisted_entries = true;
        if let Some(run) = self.runs.iter_mut().find(|run| run.landing.is_none() && !run.started) {
            run.started = true;
        }
    }

    fn see_nothing(&mut self, now: Seconds) {
        self.runs.iter_mut().for_each(|run| run.started |= now - run.sent > BLIND_START_LIMIT);
        for slot in &mut self.mirror.slots {
            slot.user.take_if(|user| matches!(user, User::Other { .. }));
            slot.touched = false;
        }
    }
}
