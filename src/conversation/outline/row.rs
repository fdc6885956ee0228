//! The rows of an outline.

use std::ops::Range;

use serde::Serialize;

use super::family::Fork;
use super::part::{Called, Part};
use crate::plan::Reach;
use crate::store::TurnRow;
use crate::tree::NodeId;
use crate::view::Kind;

/// Characters of a text that has not been asked for whole.
const CLIP: usize = 500;

#[derive(Serialize, utoipa::ToSchema)]
#[serde(tag = "row", rename_all = "snake_case")]
pub enum Row {
    Head {
        text: Text,
        tools: usize,
        residence: Option<Residence>,
    },
    Message(Box<Said>),
    /// A message of keepwarm's that stands for none of the client's.
    Added {
        at: usize,
        role: String,
        text: Text,
    },
    Fold(Folded),
    /// Messages that are left out.
    Run {
        #[schema(value_type = Object)]
        range: Range<usize>,
        residence: Option<Residence>,
        folded: bool,
        forks: usize,
        misses: usize,
    },
}

#[derive(Serialize, utoipa::ToSchema)]
pub struct Said {
    pub at: usize,
    pub id: NodeId,
    pub parent: Option<NodeId>,
    pub role: String,
    /// All its parts as one text.
    pub text: Text,
    pub parts: Vec<Part>,
    pub call: Option<Called>,
    /// `None` if the engine does not show it, or the model does not see this message.
    pub residence: Option<Residence>,
    /// The model does not see it: it is under a fold, or it is a chat command.
    pub folded: bool,
    pub fork: Option<Fork>,
    pub turn: Option<TurnRow>,
}

#[derive(Serialize, utoipa::ToSchema)]
pub struct Folded {
    pub id: String,
    pub kind: Kind,
    #[schema(value_type = Object)]
    pub range: Range<usize>,
    pub method: String,
    pub tokens_before: usize,
    pub tokens_after: usize,
    pub text: Text,
    pub residence: Option<Residence>,
}

#[derive(Serialize, utoipa::ToSchema)]
pub struct Text {
    start: String,
    /// Characters that are left out.
    more: usize,
}

#[derive(Clone, Copy, PartialEq, Serialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Residence {
    Resident,
    Disk,
    Cold,
}

impl Residence {
    /// Of these bytes of a prompt. Snapshots are measured in tokens, so the greater part decides.
    pub fn of(bytes: Range<usize>, Reach { resident, on_disk }: Reach) -> Self {
        match bytes.start.midpoint(bytes.end) {
            middle if middle < resident => Self::Resident,
            middle if middle < on_disk => Self::Disk,
            _ => Self::Cold,
        }
    }
}

impl Text {
    pub fn clipped(mut start: String, is_whole: bool) -> Self {
        let end = start.char_indices().nth(CLIP).filter(|_| !is_whole).map_or(start.len(), |(end, _)| end);
        let more = start.split_off(end).chars().count();
        Self { start, more }
    }
}
