//! Why a turn read more than its new tokens.

use crate::digest::Digest;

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
    pub messages: usize,
    pub prompt_tokens: usize,
    /// Changes whenever the engine loses its whole cache.
    pub epoch: Digest,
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
    pub cached: usize,
    /// The longest matching prefix that the engine was believed to hold, whether it could use it or not.
    pub held: usize,
    /// A user message has made the template render the earlier turn differently.
    pub was_rewritten: bool,
}

impl Evidence {
    /// The tokens that were read although they were not new, if that makes a miss. With no earlier turn to compare
    /// with, a turn is a miss if most of it had to be read.
    pub fn loss(&self) -> Option<usize> {
        let (prompt, cached) = (self.now.prompt_tokens, self.cached);
        match self.earlier {
            Some(earlier) => earlier.prompt_tokens.min(prompt).checked_sub(cached).filter(|lost| *lost > SLACK),
            None => (cached * 2 < prompt).then(|| prompt - cached),
        }
    }

    /// `change` is what the client changed in the prompt, if anything.
    pub fn reason(&self, change: Option<MissReason>) -> MissReason {
        let Some(earlier) = self.earlier else {
            return if self.is_known { change.unwrap_or(MissReason::Evicted) } else { MissReason::FirstSight };
        };
        let causes = [
            change.filter(|change| *change != MissReason::HistoryEdited),
            (earlier.fold != self.now.fold).then_some(MissReason::Folded),
            change,
            (earlier.epoch != self.now.epoch).then_some(MissReason::EngineRestarted),
            (self.held > self.cached + SLACK).then_some(MissReason::NoCheckpoint),
            (self.cached > 0 && self.was_rewritten).then_some(MissReason::TemplateRewrote),
        ];
        causes.into_iter().flatten().next().unwrap_or(MissReason::Evicted)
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

    /// What happened, and what to do about it.
    pub fn in_words(self) -> (&'static str, &'static str) {
        match self {
            Self::FirstSight => (
                "The conversation is new, and the engine held little of its start.",
                "`keepwarm warm --head --keep` keeps an agent's tools and system prompt ready for new conversations.",
            ),
            Self::HeadChanged => (
                "The client changed the system prompt, the model or an option that reaches the template.",
                "If that line changes often and is no instruction, add a pattern for it to `prefix.volatile` and keep \
                 `prefix.mode = \"steady\"`. Otherwise make such changes between conversations.",
            ),
            Self::ToolsChanged => (
                "The client changed its tools, which come at the start of the prompt.",
                "Connect MCP servers before the first message, and switch an agent's mode early or after a compaction.",
            ),
            Self::HistoryEdited => (
                "The client rewrote an earlier message.",
                "Turn off the agent's pruning of old tool output, and let keepwarm compact instead.",
            ),
            Self::Folded => (
                "A fold was made or undone, so the prompt after it is new.",
                "Nothing is needed: it is read once. With warming on, that happens during a pause if there is one.",
            ),
            Self::TemplateRewrote => (
                "A user message ended a tool loop, and the chat template then dropped that loop's reasoning.",
                "Leave warming on, which reads this during your pause, or set the template's `preserve_thinking`.",
            ),
            Self::EngineRestarted => (
                "The engine restarted, slept or changed its model, and no snapshot held all of the conversation.",
                "Give llama-server `--slot-save-path`, shorten `cache.save_after`, or use `keepwarm serve --model`.",
            ),
            Self::NoCheckpoint => (
                "The engine held this prefix, but a hybrid model can go back only to a checkpoint.",
                "Give llama-server `--slot-save-path`, so that branch points are saved, or more `--ctx-checkpoints`.",
            ),
            Self::Evicted => (
                "The prompt had not changed, but the engine no longer held it.",
                "Give llama-server `--slot-save-path` or more `--cache-ram`, raise `cache.disk`, and send every \
                 client through keepwarm. On SGLang, enlarge the pool or `warming.duration`.",
            ),
        }
    }
}
