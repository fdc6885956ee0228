//! What is known of one request to an engine once it has ended. The store keeps it, and telemetry counts it.

use std::sync::Arc;

use crate::clock::Seconds;
use crate::steady::{Difference, SteadyRequest};
use crate::tree::{Clue, ConversationId, Kind, Lesson, MissReason, NodeId, Path};
use crate::wire::{Counts, Message};

pub struct Turn {
    pub conversation: ConversationId,
    pub tenant: String,
    /// Counts only for a conversation's first turn.
    pub kind: Kind,
    /// False for a branch made on request, which leaves the conversation where it was.
    pub moves_leaf: bool,
    /// The request as it came, and in its steady form.
    pub steady: Arc<SteadyRequest>,
    pub path: Arc<Path>,
    /// What the engine said, as JSON texts. They become nodes only if the outcome has a reply.
    pub replies: Vec<(String, Message)>,
    pub lessons: Vec<Lesson>,
    /// The clues of the replies that are now known to be of this conversation.
    pub written: Vec<(Clue, NodeId)>,
    pub backend: String,
    pub model: String,
    pub purpose: Purpose,
    pub outcome: Outcome,
    pub started: Seconds,
    pub first_token: Option<Seconds>,
    pub duration: Seconds,
    pub counts: Counts,
    pub miss: Option<Miss>,
    pub gain: Option<Gain>,
    /// The time to read a token, as it was then.
    pub pace: Option<Seconds>,
    /// Its wait behind other requests.
    pub queued: Option<Seconds>,
    /// Why it failed.
    pub error: Option<String>,
    /// Everything that was done to the request or for it.
    pub changes: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Complete,
    /// The engine broke off.
    Cut,
    /// The client hung up.
    Cancelled,
    /// The engine answered with an error.
    Refused,
    Unreachable,
    /// It came from a file, and went to no engine.
    Imported,
    /// A chat command, which keepwarm answered itself.
    Command,
}

/// On whose behalf tokens were read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Client,
    Warm,
    /// Summaries, and questions about what they replace.
    Compact,
}

pub struct Miss {
    pub reason: MissReason,
    /// Read although they were not new.
    pub tokens: usize,
    pub difference: Option<Difference>,
    /// Whose lines the difference shows, if those are not its own conversation's.
    pub quoted: Option<Quoted>,
}

#[derive(Clone, Copy)]
pub enum Quoted {
    Conversation(ConversationId),
    /// A kept prefix, which may have been made from any.
    Kept,
}

/// The tokens by which a client waited for less than on the bare engine. They are negative where it waited for more.
#[derive(Clone, Copy)]
pub struct Gain {
    pub tokens: isize,
    pub means: Means,
}

/// By which keepwarm spares a client some reading.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Means {
    Restored,
    ReadAhead,
    /// It was kept in a slot, the RAM cache or a checkpoint, where the engine would have lost it or read it twice.
    Shared,
    HeldBack,
    /// An agent's request for a summary was appended to its conversation.
    Converted,
}

impl Gain {
    /// `None` for a loss.
    pub fn cause(self) -> Option<&'static str> {
        (self.tokens > 0).then(|| self.means.name())
    }
}

impl Means {
    pub const ALL: [Self; 5] = [Self::Restored, Self::ReadAhead, Self::Shared, Self::HeldBack, Self::Converted];

    pub fn name(self) -> &'static str {
        match self {
            Self::Restored => "restored",
            Self::ReadAhead => "read_ahead",
            Self::Shared => "shared",
            Self::HeldBack => "held_back",
            Self::Converted => "converted",
        }
    }
}

impl Outcome {
    pub fn has_reply(self) -> bool {
        matches!(self, Self::Complete | Self::Command)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Complete => "complete",
            Self::Cut => "cut",
            Self::Cancelled => "cancelled",
            Self::Refused => "refused",
            Self::Unreachable => "unreachable",
            Self::Imported => "imported",
            Self::Command => "command",
        }
    }
}

impl Purpose {
    pub fn name(self) -> &'static str {
        match self {
            Self::Client => "client",
            Self::Warm => "warm",
            Self::Compact => "compact",
        }
    }
}
