//! What the planner believes, put for people to look at. Nothing here changes it.

use std::sync::Arc;

use serde::Serialize;

use super::holding::Holding;
use super::reuse::last_checkpoint;
use super::{Job, Planner, Token};
use crate::clock::Seconds;
use crate::wire::{ChatRequest, Role};

/// How the reading of a request that has just been sent is expected to go.
#[derive(Clone, Copy)]
pub struct Outlook {
    pub cached: usize,
    pub total: usize,
    /// Seconds for each token.
    pub pace: Seconds,
}

/// A slot, or an entry in the engine's RAM cache.
pub struct Occupancy {
    pub is_busy: bool,
    /// `None` for what somebody else put there.
    pub tokens: Option<usize>,
    pub request: Option<Arc<ChatRequest>>,
}

#[derive(Serialize, utoipa::ToSchema)]
pub struct Filed {
    pub tokens: usize,
    pub bytes: u64,
    pub used: Seconds,
    /// Several conversations or branches start from it.
    pub shared: bool,
}

/// How many bytes from the start of a request the engine could have without reading them.
#[derive(Clone, Copy, Default)]
pub struct Reach {
    pub resident: usize,
    pub on_disk: usize,
}

impl Planner {
    /// `None` until a read has been timed, and for a request whose slot is not known.
    pub fn outlook(&self, job: &Job) -> Option<Outlook> {
        let landing = self.runs.iter().find(|run| run.id == job.id)?.landing.as_ref()?;
        let total = self.mirror.slots[landing.slot].holding.as_ref()?.len();
        Some(Outlook { cached: landing.cached, total, pace: self.costs.read.measured()? })
    }

    pub fn slots(&self) -> Vec<Occupancy> {
        self.mirror.slots.iter().map(|slot| Occupancy::of(slot.holding.as_ref(), slot.user.is_some())).collect()
    }

    /// Newest first.
    pub fn ram(&self) -> Vec<Occupancy> {
        self.mirror.ram.iter().rev().map(|entry| Occupancy::of(Some(entry), false)).collect()
    }

    /// Those that can be restored, the last used first.
    pub fn snapshots(&self) -> Vec<Filed> {
        let files = self.snapshot_files.usable(&self.profile);
        let mut filed: Vec<_> = files
            .map(|file| Filed { tokens: file.tokens.len(), bytes: file.bytes, used: file.used, shared: file.junction })
            .collect();
        filed.sort_by(|a, b| b.used.total_cmp(&a.used));
        filed
    }

    /// `tokens` are the request's. Without them, snapshots and what was restored from them go unseen.
    pub fn reach_into(&self, request: &ChatRequest, tokens: &[Token]) -> Reach {
        let in_bytes = |served: usize| request.size() * served / tokens.len().max(1);
        let serves = |holding: &Holding| match &holding.prompt.request {
            Some(held) => self.bytes_served(holding, held, request),
            None => in_bytes(holding.serves(tokens, &self.profile)),
        };
        Reach {
            resident: self.mirror.holdings().map(serves).max().unwrap_or(0),
            on_disk: in_bytes(self.snapshot_files.serves(tokens, &self.profile)),
        }
    }

    /// By messages, because a plain append is never tokenized.
    fn bytes_served(&self, holding: &Holding, held: &ChatRequest, request: &ChatRequest) -> usize {
        let (size, length) = (held.size().max(1), holding.prompt.tokens().len().max(holding.held).max(1));
        let common = request.shared_size(held);
        let is_whole = common >= size.min(request.size()) && holding.held + super::WORTHWHILE >= length;
        let answer = request.messages().get(held.messages().len()).filter(|next| next.role == Role::Assistant);
        let has_answer = holding.unseen > 0 || holding.prompt.expected.is_some();
        match answer {
            Some(answer) if is_whole && has_answer => common + request.bytes_of(answer).len(),
            _ if is_whole
                && (!self.profile.reuse.needs_checkpoints() || request.messages().len() >= held.messages().len()) =>
            {
                common
            }
            _ if !self.profile.reuse.needs_checkpoints() => common.min(size * holding.held / length),
            _ if common >= size * holding.held / length => size * holding.held / length,
            _ => size * last_checkpoint(&holding.checkpoints, length * common / size) / length,
        }
    }
}

impl Occupancy {
    fn of(holding: Option<&Holding>, is_busy: bool) -> Self {
        let is_known = |holding: &&Holding| holding.held > 0 || holding.prompt.request.is_some();
        Self {
            is_busy,
            tokens: holding.map_or(Some(0), |holding| Some(holding).filter(is_known).map(Holding::len)),
            request: holding.and_then(|holding| holding.prompt.request.clone()),
        }
    }
}
