//! Plans the use of engines' caches. It does no I/O and reads no clock.
//!
//! [`Planner`] is for one llama-server. The caller opens a [`Job`], asks [`Planner::next`] for an [`Op`], carries it
//! out and reports the [`Outcome`], until it is told to send the request. Only one job may be between its first op and
//! a `Wait`, `Send` or `Done` at a time.

mod approach;
mod bare;
mod checkpoints;
mod costs;
mod decide;
mod forecast;
mod forget;
mod holding;
pub mod image;
mod in_flight;
mod job;
mod maybe_cached;
mod mirror;
mod profile;
mod prompt;
mod recent_requests;
mod report;
mod reuse;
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
mod trust;
mod warm;

use std::sync::Arc;

pub use self::bare::Unaided;
pub use self::costs::Rate;
pub use self::forget::Gone;
pub use self::in_flight::{InFlight, Precedence};
pub use self::job::{Ask, Goal, Job, JobId, Op, Outcome, Past, Prefill, Progress, Reading, Transfer};
pub use self::profile::{AfterRestore, Build, EngineProfile, Files, USUAL_RAM_CACHE, Window};
pub use self::prompt::{Mark, Prompt, Token, shared};
pub use self::recent_requests::{Count, RecentRequests, SPARSE};
pub use self::reuse::Reuse;
pub use self::route_cost::RouteCost;
pub use self::run::Ending;
pub use self::script::{FILLER, PING_REPLY};
pub use self::slot_status::SlotStatus;
pub use self::snapshot_files::{FileStamp, Limits, Odds, Snapshot, SnapshotFiles};
pub use self::survey::{Filed, Occupancy, Outlook, Reach};
pub use self::warm::{PIECE, Warm, WarmOutcome};
use self::{bare::Bare, costs::Costs, maybe_cached::MaybeCached, mirror::Mirror, run::Run};
use crate::clock::Seconds;
use crate::digest::Digest;

/// For an image whose tokens the engine has not told; they bear no relation to its bytes. This is a 1920 by 1080
/// screenshot at one token for 32 by 32 pixels. A low guess overfills a context or a pool, and a high one only costs
/// some room.
pub const TOKENS_PER_IMAGE: usize = 2048;
/// A saving of fewer tokens than this is not worth an extra exchange with the engine.
pub const WORTHWHILE: usize = 256;
/// A job that has needed this many scripts does nothing more that is optional.
const MOST_SCRIPTS: usize = 24;

pub struct Planner {
    profile: EngineProfile,
    mirror: Mirror,
    bare: Bare,
    /// How often somebody else has been seen to use the engine.
    pub foreign_uses: u64,
    pub snapshot_files: SnapshotFiles,
    costs: Costs,
    maybe_cached: MaybeCached,
    /// Clients' requests that have not been sent yet, oldest first.
    queue: Vec<Queued>,
    runs: Vec<Run>,
    /// The engine drops its whole cache once it has been idle for this long.
    pub sleeps_after: Option<Seconds>,
    /// The engine had read nothing before keepwarm met it.
    pub was_met_unused: bool,
    /// The engine shows which of its slots are busy.
    sees_slots: bool,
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
    pub fn new(snapshot_files: SnapshotFiles, seed: u64) -> Self {
        let profile = EngineProfile::default();
        Self {
            mirror: Mirror::new(&profile),
            bare: Bare::new(&profile, Past::Unused),
            foreign_uses: 0,
            profile,
            snapshot_files,
            costs: Costs::default(),
            maybe_cached: MaybeCached::default(),
            queue: Vec::new(),
            runs: Vec::new(),
            sleeps_after: None,
            was_met_unused: false,
            sees_slots: true,
            jobs_opened: 0,
            random: fastrand::Rng::with_seed(seed),
        }
    }

    /// Starts afresh with a new engine process.
    pub fn meet(&mut self, profile: EngineProfile, statuses: Option<&[SlotStatus]>, past: Past) {
        if profile.model != self.profile.model {
            self.costs = Costs::default();
        }
        self.mirror = Mirror::new(&profile);
        self.bare = Bare::new(&profile, past);
        self.mirror.adopt(statuses.unwrap_or_default());
        self.maybe_cached = MaybeCached::default();
        // Newer builds copy separate slots to the RAM cache whenever another starts a task.
        self.mirror.trust.has_unlisted_entries = past != Past::Unused || (profile.slots > 1 && !profile.sweeps);
        if past != Past::Unused {
            self.maybe_cached.raise();
            self.mirror.trust.note_adapter(None);
        }
        if past == Past::UsedWithAdapters {
            self.mirror.trust.note_adapter(Some(Digest::default()));
        }
        self.runs.clear();
        self.was_met_unused = past == Past::Unused;
        self.profile = profile;
    }

    pub fn open(&mut self, mut goal: Goal) -> Job {
        self.jobs_opened += 1;
        let id = JobId(self.jobs_opened);
        if let Goal::Answer(ask) = &mut goal {
            // A client that names its slot steers the cache itself, so its prompt matters only for a right answer.
            if ask.pin.is_some() && !self.mirror.needs_care(&ask.prompt, &self.profile) {
                ask.prompt = ask.prompt.hidden();
            }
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

    /// A client's request is in the engine.
    pub fn is_serving(&self) -> bool {
        !self.runs.is_empty()
    }

    pub fn profile(&self) -> &EngineProfile {
        &self.profile
    }
}
