//! What the planner is asked for, what it asks of the engine, and what it is told back.

use std::collections::VecDeque;
use std::sync::Arc;

use super::script::Step;
use super::{FileStamp, Mark, Odds, Prompt, SlotStatus, Token, Warm, WarmOutcome};
use crate::clock::Seconds;
use crate::wire::ChatRequest;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct JobId(pub(super) u64);

/// What an engine process has done before the planner meets it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Past {
    Unused,
    Used,
    /// Some of its requests chose their own LoRA adapters.
    UsedWithAdapters,
}

#[derive(Clone)]
pub enum Goal {
    /// Get a client's request to the slot where it will read the least.
    Answer(Ask),
    /// Make a prompt resident before anyone asks for it.
    Warm(Warm),
    /// Save what is unsaved: whatever has been quiet for long enough, or before a shutdown all that repays the time.
    Save { closing: bool },
    /// Wipe the slots and files that [`super::Planner::forget`] has marked.
    Forget,
}

#[derive(Clone)]
pub struct Ask {
    /// Unknown for a request that is only passed through, or that turns the cache off.
    pub prompt: Arc<Prompt>,
    /// The size of the body, from which to guess the tokens of an unknown prompt.
    pub bytes: usize,
    /// How many slots it takes: one for each choice.
    pub width: usize,
    pub max_tokens: Option<usize>,
    /// The slot that the client asked for.
    pub pin: Option<usize>,
}

pub struct Job {
    pub id: JobId,
    /// What was done for the job, in words.
    pub notes: Vec<String>,
    /// The longest prefix of the prompt that the engine was believed to hold, usable or not.
    pub held: usize,
    /// Tokens that the engine has computed for the job's ops.
    pub read: usize,
    /// Tokens brought back from snapshots.
    pub restored: usize,
    /// How a warming job stands.
    pub warm_outcome: WarmOutcome,
    /// Times that the engine had cached much less than predicted.
    pub surprises: u64,
    /// Snapshots that failed their check.
    pub rejected: u64,
    pub(super) goal: Goal,
    pub(super) script: VecDeque<Step>,
    /// Where the script's last step ran.
    pub(super) slot: usize,
    /// Those of the slot that it last erased.
    pub(super) left_checkpoints: Vec<usize>,
    pub(super) looked: bool,
    pub(super) first_wait: Option<Seconds>,
    /// Prompts and positions at which a stop or a snapshot has been tried. None is tried twice.
    pub(super) tried: Vec<(Arc<Prompt>, usize)>,
    pub(super) scripts: usize,
    /// The engine would not read something as it was given.
    pub(super) has_failed: bool,
    /// How far a warming job has read.
    pub reached: usize,
}

pub enum Op {
    /// Ask which slots are busy.
    Look,
    /// Fill in this mark of the prompt, and report nothing.
    Measure(Arc<Prompt>, Mark),
    Prefill(Prefill),
    /// Send these tokens and an invalid one. The engine picks a slot and goes to its RAM cache, and then refuses them.
    Offer {
        slot: Option<usize>,
        tokens: Vec<Token>,
    },
    /// Send more tokens than a slot holds. The engine sweeps its idle slots, and then refuses them.
    Sweep,
    Save {
        slot: usize,
        file: usize,
    },
    Restore {
        slot: usize,
        file: usize,
        expected: FileStamp,
    },
    Erase {
        slot: usize,
    },
    /// Let other jobs go ahead, and ask again when one ends or at this time.
    Wait {
        until: Option<Seconds>,
    },
    /// Send the request, and call [`super::Planner::close`] when it ends. `afresh` turns off the cache for it.
    Send {
        slot: Option<usize>,
        afresh: bool,
    },
    Done,
}

/// Read these tokens, and throw away what is generated.
#[derive(Default)]
pub struct Prefill {
    pub slot: Option<usize>,
    pub tokens: Vec<Token>,
    /// How many of the last tokens are random, and may be replaced by any others that are.
    pub decoys: usize,
    /// A request that starts with the images that are among the tokens.
    pub images: Option<Arc<ChatRequest>>,
    pub afresh: bool,
    /// Break off if the engine finds fewer tokens than this in its cache.
    pub at_least: usize,
    pub wants_odds: bool,
    pub generate: usize,
}

#[derive(Debug)]
pub enum Outcome {
    /// `None` if the engine does not show its slots.
    Seen(Option<Vec<SlotStatus>>),
    Read(Reading),
    /// A prefill was broken off, with the last progress that the engine reported.
    Stopped(Option<Progress>),
    Moved(Transfer),
    /// As an offer or a sweep should be.
    Refused,
    Failed,
}

#[derive(Debug)]
pub struct Reading {
    pub slot: usize,
    pub cached: usize,
    pub seconds: Seconds,
    pub odds: Odds,
}

#[derive(Clone, Copy, Debug, serde::Deserialize)]
pub struct Progress {
    #[serde(rename = "cache")]
    pub cached: usize,
    #[serde(rename = "processed")]
    pub reached: usize,
}

/// A save, a restore or an erase.
#[derive(Debug, Default)]
pub struct Transfer {
    pub tokens: usize,
    pub bytes: u64,
    pub seconds: Seconds,
    /// See [`FileStamp::modified`].
    pub modified: Option<u64>,
}

impl Job {
    pub(super) fn new(id: JobId, goal: Goal) -> Self {
        Self {
            id,
            notes: Vec::new(),
            held: 0,
            read: 0,
            restored: 0,
            warm_outcome: WarmOutcome::Interrupted,
            reached: 0,
            surprises: 0,
            rejected: 0,
            goal,
            script: VecDeque::new(),
            slot: 0,
            left_checkpoints: Vec::new(),
            looked: false,
            first_wait: None,
            tried: Vec::new(),
            scripts: 0,
            has_failed: false,
        }
    }

    /// False while a slot holds a restored state that has not been checked, or a file is not yet fit for use.
    pub fn may_stop(&self) -> bool {
        !self.script.front().is_some_and(Step::must_run)
    }

    /// What it is to answer or to warm.
    pub fn prompt(&self) -> Option<&Arc<Prompt>> {
        match &self.goal {
            Goal::Answer(Ask { prompt, .. }) | Goal::Warm(Warm { prompt, .. }) => Some(prompt),
            Goal::Save { .. } | Goal::Forget => None,
        }
    }

    pub(super) fn is_for(&self, prompt: &Arc<Prompt>) -> bool {
        self.prompt().is_some_and(|own| Arc::ptr_eq(own, prompt))
    }

    /// Prompts that the job must leave as ready as they are.
    pub(super) fn spare(&self) -> Vec<Arc<Prompt>> {
        if let Goal::Warm(warm) = &self.goal { warm.spare.clone() } else { Vec::new() }
    }

    pub(super) fn has_tried(&self, prompt: &Arc<Prompt>, at: usize) -> bool {
        self.tried.iter().any(|(tried, position)| Arc::ptr_eq(tried, prompt) && *position == at)
    }
}
