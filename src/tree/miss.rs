//! Why a turn read more than its new tokens.

use crate::digest::Digest;

/// Re-reading this many tokens is no miss: engines step back a little, to a checkpoint or a page.
pub const SLACK: usize = 72;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MissReason {
    FirstSight,
    HeadChanged,
    ToolsChanged,
    HistoryEdited,
    /// A fold was made or undone.
    Folded,
    TemplateRewrote,
    /// All was cached but the last reply.
    ReplyReread,
    EngineRestarted,
    NoCheckpoint,
    Evicted,
    Unexplained,
}

/// What a turn left in the engine's cache, for a later turn to be compared with.
#[derive(Clone, Copy, Debug)]
pub struct Footprint {
    pub messages: usize,
    pub prompt_tokens: usize,
    pub generated: usize,
    /// Changes whenever the engine loses its whole cache.
    pub epoch: Digest,
    /// Counts the pieces of work that the engine has been seen to be given, this one included.
    pub work: u64,
    /// The newest fold in force.
    pub fold: Option<Digest>,
}

/// What is known of a turn that has ended.
pub struct Evidence {
    pub now: Footprint,
    /// Of the turn that it builds on.
    pub earlier: Option<Footprint>,
    /// Its conversation has been seen before.
    pub is_known: bool,
    /// It was last seen before keepwarm started.
    pub is_from_before: bool,
    /// The engine has started since then, too.
    pub is_engine_fresh: bool,
    pub cached: usize,
    /// The longest matching prefix that the engine was believed to hold, whether it could use it or not.
    pub held: usize,
    /// The tokens of the earlier turn's reply, as far as this prompt has it.
    pub echoed: usize,
    /// The tokens of a new conversation's head, if that nearly matches another.
    pub near_head: usize,
    /// A user message has made the template render the earlier turn differently.
    pub was_rewritten: bool,
}

impl Evidence {
    /// The tokens that were read although they were not new, if that makes a miss. With no earlier turn to compare
    /// with, a turn is a miss if most of it had to be read, or a head that could have been shared.
    pub fn loss(&self) -> Option<usize> {
        let (prompt, cached) = (self.now.prompt_tokens, self.cached);
        let lost = |old: usize| old.min(prompt).checked_sub(cached).filter(|lost| *lost > SLACK);
        match self.earlier {
            Some(earlier) => lost(earlier.prompt_tokens + self.echoed),
            None => lost(self.near_head).or((cached * 2 < prompt).then(|| prompt - cached)),
        }
    }

    /// `change` is what the client changed in the prompt, if anything.
    pub fn reason(&self, change: Option<MissReason>) -> MissReason {
        let Some(earlier) = self.earlier else {
            return change.filter(|_| self.is_known).unwrap_or(match (self.is_from_before, self.is_engine_fresh) {
                (false, _) => MissReason::FirstSight,
                (true, true) => MissReason::EngineRestarted,
                (true, false) => MissReason::Unexplained,
            });
        };
        let (has_prompt, had_company) =
            (self.cached + SLACK >= earlier.prompt_tokens, self.now.work > earlier.work + 1);
        // A model that can go back only to a checkpoint may have nothing cached, although the engine held the start.
        let is_rewritten = self.was_rewritten && (self.cached.max(self.held) > 0 || !had_company);
        let causes = [
            change.filter(|change| *change != MissReason::HistoryEdited),
            (earlier.fold != self.now.fold).then_some(MissReason::Folded),
            change,
            (earlier.epoch != self.now.epoch).then_some(MissReason::EngineRestarted),
            is_rewritten.then_some(MissReason::TemplateRewrote),
            has_prompt.then_some(MissReason::ReplyReread),
            (self.held > self.cached + SLACK).then_some(MissReason::NoCheckpoint),
            had_company.then_some(MissReason::Evicted),
        ];
        causes.into_iter().flatten().next().unwrap_or(MissReason::Unexplained)
    }
}

impl MissReason {
    pub const ALL: [Self; 11] = [
        Self::FirstSight,
        Self::HeadChanged,
        Self::ToolsChanged,
        Self::HistoryEdited,
        Self::Folded,
        Self::TemplateRewrote,
        Self::ReplyReread,
        Self::EngineRestarted,
        Self::NoCheckpoint,
        Self::Evicted,
        Self::Unexplained,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::FirstSight => "first_sight",
            Self::HeadChanged => "head_changed",
            Self::ToolsChanged => "tools_changed",
            Self::HistoryEdited => "history_edited",
            Self::Folded => "folded",
            Self::TemplateRewrote => "template_rewrote",
            Self::ReplyReread => "reply_reread",
            Self::EngineRestarted => "engine_restarted",
            Self::NoCheckpoint => "no_checkpoint",
            Self::Evicted => "evicted",
            Self::Unexplained => "unexplained",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|reason| reason.name() == name)
    }
}
