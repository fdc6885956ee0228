//! Takes forgotten conversations out of the mirror, the slots and the snapshot files.

use std::collections::HashSet;

use super::decide::{Move, Stage};
use super::holding::Holding;
use super::mirror::{Slot, User};
use super::script::{Route, Step};
use super::{Job, MOST_SCRIPTS, Op, Planner, Prompt, Snapshot};
use crate::clock::Seconds;
use crate::digest::Digest;

/// Whose prompts are to be forgotten.
#[derive(Clone)]
pub struct Gone {
    /// Conversations and kept prefixes.
    pub owners: HashSet<Digest>,
    pub is_everything: bool,
}

impl Gone {
    /// What has no known owner may be theirs, and losing it costs only time.
    pub fn covers(&self, owner: Option<Digest>) -> bool {
        self.is_everything || owner.is_none_or(|owner| self.owners.contains(&owner))
    }

    /// Leaves of a snapshot of theirs only what is needed to get rid of its file. Says whether that changed it.
    pub fn strip(&self, file: &mut Snapshot) -> bool {
        let is_theirs = self.covers(file.owner) && !file.is_forgotten && (file.bytes > 0 || !file.tokens.is_empty());
        if is_theirs {
            *file = Snapshot { number: file.number, bytes: file.bytes, is_forgotten: true, ..Snapshot::default() };
        }
        is_theirs
    }
}

impl Planner {
    /// After this nothing of theirs is saved or restored. A [`super::Goal::Forget`] job then wipes what it has marked.
    pub fn forget(&mut self, gone: &Gone) {
        let not_running = self.mirror.slots.iter_mut().filter(|slot| !matches!(slot.user, Some(User::Ours(_))));
        let displaced = self.runs.iter_mut().filter_map(|run| run.landing.as_mut()?.source.as_mut());
        for holding in not_running.filter_map(|slot| slot.holding.as_mut()).chain(&mut self.mirror.ram).chain(displaced)
        {
            if gone.is_everything || (holding.held > 1 && gone.covers(holding.prompt.owner.get().copied())) {
                *holding = Holding { is_forgotten: true, ..Holding::new(Prompt::unknown(), 0, holding.len()) };
            }
        }
        self.snapshot_files.revise(|file| gone.strip(file));
    }

    pub(super) fn wipe(&mut self, job: &mut Job, now: Seconds) -> Stage<Op> {
        let files = self.snapshot_files.forgotten(now);
        let is_marked = |slot: &Slot| slot.holding.as_ref().is_some_and(|holding| holding.is_forgotten);
        if job.scripts >= MOST_SCRIPTS + self.profile.slots
            || (files.is_empty() && !self.mirror.slots.iter().any(is_marked))
        {
            return Ok(Op::Done);
        }
        self.catch_up(job, now)?;
        let is_spare = |slot: &Slot| slot.holding.as_ref().is_none_or(|one| (one.held, one.unseen) == (1, 0));
        let spare = || self.mirror.idle().find(|(_, slot)| !files.is_empty() && is_spare(slot));
        let Some((slot, _)) = self.mirror.idle().find(|(_, slot)| is_marked(slot)).or_else(spare) else {
            return Err(match self.mirror.idle().next().filter(|_| !files.is_empty()) {
                // Unpinned, so that whatever it displaces goes to the RAM cache.
                Some(_) => Move::Script(vec![Step::Clear(Route::Engine)]),
                None => Move::Op(Op::Wait { until: self.next_look(now) }),
            });
        };
        job.slot = slot;
        let mut steps = vec![Step::Erase, Step::Clear(Route::Same)];
        steps.extend((!files.is_empty()).then_some(Step::Erase));
        steps.extend(files.into_iter().map(|file| Step::Blank { slot, file }));
        Err(Move::Script(steps))
    }
}
