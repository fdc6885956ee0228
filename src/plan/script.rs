//! Short fixed sequences of ops, each made safe against llama-server's traps whatever the mirror believes.

use std::sync::Arc;

use super::checkpoints::LAST_CHECKPOINT;
use super::holding::Holding;
use super::{EngineProfile, FileStamp, Goal, Job, Op, Planner, Prefill, Prompt, Reuse, Snapshot, Token, WORTHWHILE};
use crate::clock::Seconds;

/// Ordinary tokens in any vocabulary: past the special ones at its start, and far from those at its end.
pub const FILLER: std::ops::Range<Token> = 300..1300;

/// The most tokens generated in answer to `warming.prompt`.
pub const PING_REPLY: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Route {
    /// Unpinned.
    Engine,
    Slot(usize),
    /// Where the step before ran.
    Same,
}

#[derive(Clone)]
pub enum Step {
    Read(Read),
    /// One token, read afresh. It drops the slot's checkpoints, which an erase or a restore may not.
    Clear(Route),
    /// The engine places this task, and refuses it.
    Offer(Route, Holding),
    Sweep,
    Save(Snapshot),
    /// Saves an empty slot over a file, as the engine has no way to delete one.
    Blank {
        slot: usize,
        file: usize,
    },
    /// The prompt is the file's tokens.
    Restore(usize, Arc<Prompt>),
    Erase,
    Send,
}

#[derive(Clone)]
pub struct Read {
    pub route: Route,
    prompt: Arc<Prompt>,
    pub len: usize,
    pub at_least: usize,
    pub purpose: Purpose,
}

#[derive(Clone)]
pub enum Purpose {
    /// Random tokens follow, so the prompt cannot equal what a slot holds, which aborts some builds on a hybrid model.
    /// It leaves a checkpoint at `len`. On such a model an exact read must follow another step on the same slot.
    Decoy,
    Exact,
    /// These tokens follow, and a short reply is generated.
    Ping(Vec<Token>),
    /// Records the model's prediction just past a file that was written.
    Seal(Snapshot),
    /// Compares the prediction just past a restored file with the recorded one. That finds a file that is damaged,
    /// was replaced, or comes from other weights, none of which the engine notices.
    Verify(usize),
}

impl Route {
    pub fn pin(self, same: usize) -> Option<usize> {
        match self {
            Self::Engine => None,
            Self::Slot(slot) => Some(slot),
            Self::Same => Some(same),
        }
    }
}

impl Step {
    /// Leaves a checkpoint at `len` or just before. A sliding window may be unable to go on from the very place of its
    /// checkpoint, and needs no decoy.
    pub fn pause(route: Route, prompt: &Arc<Prompt>, len: usize, at_least: usize, profile: &EngineProfile) -> Self {
        let purpose = if profile.reuse == Reuse::Window { Purpose::Exact } else { Purpose::Decoy };
        Self::read(route, prompt, len, at_least, purpose)
    }

    /// The pause keeps a repeated ping from equalling the last one.
    pub fn ping(
        route: Route,
        prompt: &Arc<Prompt>,
        len: usize,
        tail: Vec<Token>,
        profile: &EngineProfile,
    ) -> Vec<Self> {
        let at_least = len.saturating_sub(WORTHWHILE);
        vec![
            Self::pause(route, prompt, len, at_least, profile),
            Self::read(Route::Same, prompt, len, at_least, Purpose::Ping(tail)),
        ]
    }

    /// Leaves a slot holding exactly `len` tokens of the prompt.
    pub fn exactly(
        route: Route,
        prompt: &Arc<Prompt>,
        len: usize,
        at_least: usize,
        profile: &EngineProfile,
    ) -> Vec<Self> {
        let exact = |route| Self::read(route, prompt, len, at_least, Purpose::Exact);
        match profile.reuse {
            Reuse::Checkpoints => vec![Self::pause(route, prompt, len - 1, at_least, profile), exact(Route::Same)],
            Reuse::Anywhere | Reuse::Window => vec![exact(route)],
        }
    }

    pub fn save(
        route: Route,
        prompt: &Arc<Prompt>,
        file: Snapshot,
        at_least: usize,
        profile: &EngineProfile,
    ) -> Vec<Self> {
        let len = file.tokens.len();
        let mut steps = Self::exactly(route, prompt, len - 1, at_least, profile);
        steps.extend([Self::Save(file.clone()), Self::read(Route::Same, prompt, len, len - 1, Purpose::Seal(file))]);
        steps
    }

    /// Before the restore, the slot loses every checkpoint that is not on the file's line. With `over`, reading a
    /// prefix of the file sees to that, and keeps the rest. The slot is then erased, because a draft model's cache
    /// would outlive the restore and make the engine fail. `wanted` has the file's images.
    pub fn restore(
        file: &Snapshot,
        over: Option<(usize, usize)>,
        wanted: &Prompt,
        profile: &EngineProfile,
    ) -> Vec<Self> {
        let (prompt, len) = (Prompt::with_images(file.tokens.clone(), wanted), file.tokens.len());
        let mut steps = match over {
            None => vec![Self::Clear(Route::Engine)],
            Some((slot, checkpoint)) => Self::exactly(
                Route::Slot(slot),
                &prompt,
                checkpoint + 1,
                checkpoint.saturating_sub(WORTHWHILE),
                profile,
            ),
        };
        steps.extend([
            Self::Erase,
            Self::Restore(file.number, prompt.clone()),
            Self::read(Route::Same, &prompt, len, len - 1, Purpose::Verify(file.number)),
        ]);
        steps
    }

    pub fn must_run(&self) -> bool {
        match self {
            Self::Read(read) => matches!(read.purpose, Purpose::Seal(_) | Purpose::Verify(_)),
            step => matches!(step, Self::Erase | Self::Clear(Route::Same)),
        }
    }

    fn read(route: Route, prompt: &Arc<Prompt>, len: usize, at_least: usize, purpose: Purpose) -> Self {
        Self::Read(Read { route, prompt: prompt.clone(), len, at_least, purpose })
    }
}

impl Read {
    fn decoys(&self) -> usize {
        if matches!(self.purpose, Purpose::Decoy) { LAST_CHECKPOINT } else { 0 }
    }

    fn tail(&self) -> &[Token] {
        if let Purpose::Ping(tail) = &self.purpose { tail } else { &[] }
    }

    pub fn task(&self) -> Holding {
        Holding::new(self.prompt.clone(), self.len, self.decoys() + self.tail().len())
    }
}

pub fn blank_task() -> Holding {
    Holding::new(Prompt::of_tokens([FILLER.start].into()), 1, 0)
}

impl Planner {
    pub(super) fn begin_step(&mut self, job: &mut Job, now: Seconds) -> Op {
        let slot = job.slot;
        match job.script.front() {
            None => Op::Done,
            Some(Step::Read(read)) => {
                let mut tokens = read.prompt.tokens()[..read.len].to_vec();
                tokens.extend((0..read.decoys()).map(|_| self.random.u32(FILLER)));
                tokens.extend(read.tail());
                let generate = if read.tail().is_empty() { 0 } else { PING_REPLY };
                let wants_odds = matches!(read.purpose, Purpose::Seal(_) | Purpose::Verify(_));
                let rehearsed = self.mirror.clone().start(read.route.pin(slot), read.task(), &self.profile);
                Op::Prefill(Prefill {
                    slot: read.route.pin(slot),
                    decoys: read.decoys(),
                    images: read.prompt.images().filter(|_| !read.prompt.images_within(read.len).is_empty()),
                    tokens,
                    afresh: rehearsed.is_some_and(|landing| landing.afresh),
                    at_least: read.at_least,
                    wants_odds,
                    generate,
                })
            }
            Some(Step::Clear(route)) => {
                let tokens = blank_task().tokens().to_vec();
                Op::Prefill(Prefill { slot: route.pin(slot), tokens, afresh: true, ..Prefill::default() })
            }
            Some(Step::Offer(route, task)) => Op::Offer { slot: route.pin(slot), tokens: task.tokens().to_vec() },
            Some(Step::Sweep) => Op::Sweep,
            Some(Step::Save(file)) => {
                // Until it is sealed the file is of no use, but it takes up room.
                let bytes = file.bytes.max(self.snapshot_files.edit(file.number).bytes);
                self.snapshot_files.put(Snapshot { number: file.number, bytes, ..Snapshot::default() });
                Op::Save { slot, file: file.number }
            }
            Some(&Step::Blank { slot, file }) => {
                self.snapshot_files.discard(file);
                Op::Save { slot, file }
            }
            Some(&Step::Restore(file, _)) => {
                let Snapshot { bytes, modified, .. } = *self.snapshot_files.get(file);
                Op::Restore { slot, file, expected: FileStamp { bytes, modified } }
            }
            Some(Step::Erase) => Op::Erase { slot },
            Some(Step::Send) => {
                job.script.clear();
                let Goal::Answer(ask) = job.goal.clone() else { return Op::Done };
                self.launch(job, &ask, Some(slot), false, now)
            }
        }
    }
}
