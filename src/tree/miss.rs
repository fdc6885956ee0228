//! Why a turn read more than its new tokens.

use super::Path;
use crate::digest::Digest;
use crate::wire::ChatRequest;

/// Re-reading this many tokens is no miss: engines step back a little, to a checkpoint or a page.
const SLACK: usize = 72;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MissReason {
    FirstSight,
    HeadChanged,
    ToolsChanged,
    HistoryEdited,
    /// A fold was made or undone.
    Folded,
    TemplateRewrote,
    EngineRestarted,
    NoCheckpoint,
    Evicted,
}

/// What a turn left in the engine's cache, for a later turn to be compared with.
#[derive(Clone, Copy, Debug)]
pub struct Footprint {
    system: Digest,
    tools: Digest,
    options: Digest,
    messages: usize,
    prompt_tokens: usize,
    /// Changes whenever the engine loses its whole cache.
    epoch: Digest,
    /// The newest fold in force.
    pub fold: Option<Digest>,
}

impl Footprint {
    pub fn new(path: &Path, request: &ChatRequest, prompt_tokens: usize, epoch: Digest) -> Self {
        let (tools, options, messages) = (request.tools(), request.options(), request.messages().len());
        Self { system: path.system, tools, options, messages, prompt_tokens, epoch, fold: None }
    }
}

impl MissReason {
    pub const ALL: [Self; 9] = [
        Self::FirstSight,
        Self::HeadChanged,
        Self::ToolsChanged,
        Self::HistoryEdited,
        Self::Folded,
        Self::TemplateRewrote,
        Self::EngineRestarted,
        Self::NoCheckpoint,
        Self::Evicted,
    ];

    /// Compares a turn with the one that it builds on. `held` is the longest matching prefix that the engine was
    /// believed to hold, whether it could use it or not.
    pub fn between(
        earlier: &Footprint,
        now: &Footprint,
        request: &ChatRequest,
        rewritten: bool,
        (cached, held): (usize, usize),
    ) -> Option<Self> {
        if cached + SLACK >= earlier.prompt_tokens.min(now.prompt_tokens) {
            return None;
        }
        let causes = [
            (earlier.tools != now.tools, Self::ToolsChanged),
            ((earlier.system, earlier.options) != (now.system, now.options), Self::HeadChanged),
            (earlier.fold != now.fold, Self::Folded),
            (rewritten, Self::HistoryEdited),
            (earlier.epoch != now.epoch, Self::EngineRestarted),
            (held > cached + SLACK, Self::NoCheckpoint),
            (cached > 0 && request.closes_loop_at(earlier.messages), Self::TemplateRewrote),
        ];
        Some(causes.into_iter().find_map(|(applies, reason)| applies.then_some(reason)).unwrap_or(Self::Evicted))
    }

    /// With no earlier turn to compare with, a turn is a miss if most of it had to be read.
    pub fn alone(now: &Footprint, is_known: bool, cached: usize) -> Option<Self> {
        (cached * 2 < now.prompt_tokens).then_some(if is_known { Self::Evicted } else { Self::FirstSight })
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::FirstSight => "first_sight",
            Self::HeadChanged => "head_changed",
            Self::ToolsChanged => "tools_changed",
            Self::HistoryEdited => "history_edited",
            Self::Folded => "folded",
            Self::TemplateRewrote => "template_rewrote",
            Self::EngineRestarted => "engine_restarted",
            Self::NoCheckpoint => "no_checkpoint",
            Self::Evicted => "evicted",
        }
    }
}
