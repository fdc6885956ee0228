//! Plans the use of engines' caches. It does no I/O and reads no clock.
//!
//! [`Planner`] is for one llama-server. The caller opens a [`Job`], asks [`Planner::next`] for an [`Op`], carries it out and reports the [`Outcome`], until
//! it is told to send the request. Only one job may be between its first op and a `Wait`, `Send` or `Done` at a time.

mod approach;
mod costs;
mod decide;
mod forecast;
mod forget;
mod holding;
mod in_flight;
mod job;
mod maybe_cached;
mod mirror;
mod profile;
mod prompt;
mod recent_requests;
mod route_cost;
mod run;
mod save;
mod script;
mod slot_status;
mod snapshot_files;
mod stop;
mod survey;
#[cfg(test)]
mod tests;
mod warm;

use std::sync::Arc;

pub use self::costs::Rate;
pub use self::forget::Gone;
pub use self::in_flight::{Flock, Turnout};
pub use self::job::{Ask, Goal, Job, JobId, Op, Outcome, Prefill, Progress, Reading, Transfer};
pub use self::profile::{AfterRestore, Files, Traits};
pub use self::prompt::{Mark, Prompt, Token, shared};
pub use self::recent_requests::Ledger;
pub use self::route_cost::Bid;
pub use self::run::Ending;
pub use self::script::{FILLER, PING_REPLY};
pub use self::slot_status::Sight;
pub use self::snapshot_files::{Limits, Odds, Shelf, Snapshot, Stamp};
pub use self::survey::{Filed, Occupancy, Outlook, Reach};
pub use self::warm::{PIECE, Warm, Warmth};
use self::{costs::Costs, maybe_cached::Doubt, mirror::Mirror, run::Run};
use crate::clock::Seconds;

/// A saving of fewer tokens than this is not worth an extra exchange with the engine.
const WORTHWHILE: usize = 256;
/// A job that has needed this many scripts does nothing more that is optional.
const MOST_SCRIPTS: usize = 24;

pub struct Planner {
    traits: Traits,
    mirror: Mirror,
    pub shelf: Shelf,
    costs: Costs,
    doubt: Doubt,
    /// Clients' requests that have not been sent yet, oldest first.
    queue: Vec<Queued>,
    runs: Vec<Run>,
    /// The template has been seen to change earlier turns when a message is appended.
    rewrites_history: bool,
    /// Times in a row that the engine could not step back as far as it was believed to.
    failed_rewinds: u8,
    jobs_opened: u64,
    random: fastrand::Rng,
}

struct Queued {
    id: JobId,
    prompt: Arc<Prompt>,
    /// It is waiting for a slot or for room, and later requests must not take them first.
    crowded_out: bool,
}

impl Planner {
    pub fn new(shelf: Shelf, seed: u64) -> Self {
        let traits = Traits::default();
        Self {
            mirror: Mirror::new(traits.slots),
            traits,
            shelf,
            costs: Costs::default(),
            doubt: Doubt::default(),
            queue: Vec::new(),
            runs: Vec::new(),
            rewrites_history: false,
            failed_rewinds: 0,
            jobs_opened: 0,
            random: fastrand::Rng::with_seed(seed),
        }
    }

    /// Starts afresh with a new engine process. `was_used` says that it may hold conversations already.
    pub fn meet(&mut self, traits: Traits, sights: Option<&[Sight]>, was_used: bool) {
        if traits.model != self.traits.model {
            self.costs = Costs::default();
            self.rewrites_history = false;
        }
        self.mirror = Mirror::new(traits.slots);
        self.mirror.adopt(sights.unwrap_or_default());
        self.doubt = Doubt::default();
        if was_used {
            self.doubt.raise();
        }
        self.runs.clear();
        self.traits = traits;
    }

    pub fn open(&mut self, goal: Goal) -> Job {
        self.jobs_opened += 1;
        let id = JobId(self.jobs_opened);
        if let Goal::Answer(ask) = &goal {
            self.queue.push(Queued { id, prompt: ask.prompt.clone(), crowded_out: false });
        }
        Job::new(id, goal)
    }

    pub fn next(&mut self, job: &mut Job, now: Seconds) -> Op {
        if job.script.is_empty()
            && let Some(op) = self.decide(job, now)
        {
            return op;
        }
        self.begin_step(job, now)
    }

    pub fn traits(&self) -> &Traits {
        &self.traits
    }
}
