//! What the log holds of files that were put back, and of telling the model so.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{Standing, joined};
use crate::digest::Digest;
use crate::wire::{Message, note};

/// A restore that has ended. A folder is the same for every branch, so this counts wherever it is anchored.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Restored {
    /// A rewind has that of its fold.
    pub id: Digest,
    pub folder: String,
    /// For a redo, the rewind that it takes back.
    pub undoes: Option<Digest>,
    /// Lists of files, in words: those that it changed, and those that it could not.
    pub changed: Option<String>,
    pub failed: Option<String>,
    /// For a redo, the files that had changed since the rewind.
    pub lost: Option<String>,
    /// For a rewind, the meanings of the replies that lay beyond its fold's end already. The fold does not speak of them.
    pub beyond: Vec<Digest>,
}

/// Tells the model of restores, at the end of the node's message.
#[derive(Debug, Serialize, Deserialize)]
pub struct Notice {
    pub restores: Vec<Digest>,
    pub text: String,
    /// The meanings of the replies that the node had already. Before one of those, the notice would be out of its time.
    pub too_late_for: Vec<Digest>,
}

impl Standing {
    /// The notices that go with these messages, as one text.
    pub(super) fn notices_in(&self, range: Range<usize>, history: &[Message]) -> Option<String> {
        let due = self.notices.iter().filter(|(at, notice)| range.contains(at) && notice.holds(*at, history));
        joined(due.map(|(_, notice)| Some(note::tagged(&notice.text))))
    }
}

impl Notice {
    pub fn holds(&self, at: usize, history: &[Message]) -> bool {
        history.get(at + 1).is_none_or(|next| !self.too_late_for.contains(&next.meaning))
    }
}
