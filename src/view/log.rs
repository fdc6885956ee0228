//! The log of what has been done to a conversation, and where it leaves one path. Entries are stored as JSON, so their
//! shape is part of the stored format.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Jump, Mend, Notice, Restored};
use crate::digest::Digest;
use crate::steady::Update;
use crate::tree::{NodeId, Path};
use crate::wire::{Habits, Message};

/// A path obeys the entries that are anchored on its own nodes, in the order in which they were made.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    /// Its copies on other paths have the same. One from version 1 gets it when it is read.
    #[serde(default)]
    pub id: Digest,
    pub node: NodeId,
    /// The node's index in the history.
    pub at: usize,
    pub action: Action,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Fold(Arc<Fold>),
    /// `tokens` is the size of the prompt that this brought back.
    Undo {
        fold: Digest,
        tokens: usize,
    },
    Redo {
        fold: Digest,
    },
    /// Anchored at the last message that it was made from, so every branch that shares those can use it.
    Summary(Arc<Summary>),
    /// An automatic compaction that came to nothing, at this size of prompt.
    Failure {
        reason: String,
        tokens: usize,
    },
    Pin(String),
    Unpin(String),
    /// Text for the model, which goes with the person's next message.
    Note(String),
    /// The same, about a change to the folded message at `of`. It replaces one on its subject that is still untold.
    News {
        of: usize,
        subject: Digest,
        text: String,
    },
    Tangent,
    /// The node is a command, and was given this answer.
    Command(String),
    Answer(Answer),
    Cap(Arc<Cap>),
    Mend(Arc<Mend>),
    /// The template has refused two messages of one side in a row.
    Alternate,
    Jump(Arc<Jump>),
    Restored(Arc<Restored>),
    Notice(Arc<Notice>),
}

/// The form in which the model sees the node's message, which was beyond the caps.
#[derive(Debug, Serialize, Deserialize)]
pub struct Cap {
    /// Of the original. A client may rewrite that, and the entry is then carried over but no longer holds.
    pub meaning: Digest,
    pub json: String,
}

/// Shows `text` in place of a range of the history. It is never reworded.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Fold {
    pub id: Digest,
    pub kind: Kind,
    /// `{start, end}`, counted from 0 after the head.
    #[schema(value_type = std::collections::BTreeMap<String, usize>)]
    pub range: Range<usize>,
    pub text: String,
    /// How the text was made, such as "summary" or "window, as the summary failed".
    pub method: String,
    pub tokens_before: usize,
    pub tokens_after: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = FoldKind)]
pub enum Kind {
    Compaction,
    Handoff,
    Tangent,
    Rewind,
    /// A compaction that the agent made itself.
    Agent,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Summary {
    pub end: usize,
    /// Of what it was asked for, and of the tangents and rewinds that it did not see.
    pub basis: Digest,
    pub text: String,
    /// It was cut off at its limit.
    pub is_cut: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, utoipa::ToSchema)]
#[schema(as = RecallAnswer)]
pub struct Answer {
    pub question: String,
    pub answer: String,
}

#[derive(Clone)]
pub struct Note {
    pub at: usize,
    pub text: String,
    pub(super) subject: Option<(usize, Digest)>,
    /// Its entry's place in the log.
    number: usize,
}

/// What the log comes to on one path. Positions are indexes into the history.
#[derive(Clone, Default)]
pub struct Standing {
    /// In force, oldest first. A later one hides any that it overlaps.
    pub folds: Vec<Arc<Fold>>,
    /// The next to be redone comes last.
    pub undone: Vec<Arc<Fold>>,
    pub summaries: Vec<Arc<Summary>>,
    pub pins: Vec<(usize, String)>,
    pub notices: Vec<(usize, Arc<Notice>)>,
    /// In the order of their places.
    pub notes: Vec<Note>,
    /// From the steady prefix, not from the log.
    pub updates: Vec<Arc<Update>>,
    /// With a steady prefix, no result can pass for a note.
    pub guards_notes: bool,
    /// The template's, if the client's remarks are to go where they do not end a tool loop.
    pub habits: Option<Habits>,
    pub commands: Vec<(usize, String)>,
    pub answers: Vec<Answer>,
    pub caps: HashMap<usize, Arc<Cap>>,
    pub mends: HashMap<usize, Arc<Mend>>,
    pub alternates: bool,
    /// By their folds.
    pub jumps: HashMap<Digest, Arc<Jump>>,
    /// Since the last fold: the size of the prompt at an undo, and the last failure with the size at that time.
    pub undone_at: Option<usize>,
    pub failure: Option<(String, usize)>,
    /// Where the newest fold of the history's start was made.
    pub folded_at: Option<usize>,
    tangents: Vec<usize>,
    /// The place in the log of the entry that is being applied, and of each fold's.
    number: usize,
    fold_numbers: HashMap<Digest, usize>,
}

impl Entry {
    pub fn new(path: &Path, at: usize, action: Action) -> Self {
        Self { id: Digest::random(), node: path.nodes[at], at, action }
    }

    pub fn is_on(&self, nodes: &[NodeId]) -> bool {
        nodes.get(self.at) == Some(&self.node)
    }
}

impl Standing {
    pub fn of(log: &[Entry], path: &Path) -> Self {
        Self::on(log, &path.nodes)
    }

    pub fn on(log: &[Entry], nodes: &[NodeId]) -> Self {
        let mut standing = Self::default();
        // A copy on another path is as old as its original.
        let mut numbers = HashMap::new();
        for (number, entry) in log.iter().enumerate() {
            standing.number = *numbers.entry(entry.id).or_insert(number);
            if entry.is_on(nodes) {
                standing.apply(entry.at, &entry.action);
            }
        }
        standing.number = log.len();
        standing
    }

    pub fn apply(&mut self, at: usize, action: &Action) {
        let take = |folds: &mut Vec<Arc<Fold>>, id: Digest| {
            folds.iter().position(|fold| fold.id == id).map(|index| folds.remove(index))
        };
        match action.clone() {
            Action::Fold(fold) => {
                self.fold_numbers.insert(fold.id, self.number);
                self.folded_at = (fold.range.start == 0).then_some(at).max(self.folded_at);
                // One that has been written again keeps its place.
                if let Some(old) = self.folds.iter_mut().chain(&mut self.undone).find(|old| old.id == fold.id) {
                    return *old = fold;
                }
                self.folds.push(fold);
                (self.undone, self.undone_at, self.failure) = Default::default();
            }
            Action::Undo { fold, tokens } => {
                self.undone.extend(take(&mut self.folds, fold));
                self.undone_at = Some(tokens);
            }
            Action::Redo { fold } => {
                self.folds.extend(take(&mut self.undone, fold));
                self.undone_at = None;
            }
            Action::Summary(summary) => self.summaries.push(summary),
            Action::Failure { reason, tokens } => self.failure = Some((reason, tokens)),
            Action::Pin(text) => {
                self.note(at, format!("Pinned by the person, to hold from now on: {text}"), None);
                self.pins.push((at, text));
            }
            Action::Unpin(text) => {
                self.pins.retain(|(_, pinned)| *pinned != text);
                self.note(at, format!("No longer pinned: {text}"), None);
            }
            Action::Restored(_) => {}
            Action::Notice(notice) => self.notices.push((at, notice)),
            Action::Note(text) => self.note(at, text, None),
            Action::News { of, subject, text } => self.note(at, text, Some((of, subject))),
            Action::Tangent => self.tangents.push(at),
            Action::Command(answer) => self.commands.push((at, answer)),
            Action::Answer(answer) => self.answers.push(answer),
            Action::Cap(cap) => _ = self.caps.insert(at, cap),
            Action::Mend(mend) => _ = self.mends.insert(at, mend),
            Action::Jump(jump) => _ = self.jumps.insert(jump.fold, jump),
            Action::Alternate => self.alternates = true,
        }
    }

    fn note(&mut self, at: usize, text: String, subject: Option<(usize, Digest)>) {
        self.notes
            .insert(self.notes.partition_point(|note| note.at <= at), Note { at, text, subject, number: self.number });
    }

    /// Whether the fold's text can stand for this note. A pin may be made later at a node that the fold covers.
    pub(super) fn was_made_before(&self, note: &Note, fold: &Fold) -> bool {
        self.fold_numbers.get(&fold.id).is_none_or(|number| note.number <= *number)
    }

    /// Whether news that has waited for the message at this position has been overtaken by an update.
    pub(super) fn is_outdated(&self, note: &Note, at: usize) -> bool {
        let since = self.updates.iter().skip(self.updates.partition_point(|update| update.at <= note.at));
        let mut since = since.take_while(|update| update.at <= at);
        note.subject.is_some_and(|subject| since.any(|update| update.is_about(subject)))
    }

    /// What stands for the message at this position, as JSON.
    pub fn cap_of(&self, at: usize, message: &Message) -> Option<&str> {
        let cap = self.caps.get(&at).filter(|cap| cap.meaning == message.meaning).map(|cap| cap.json.as_str());
        self.mend_of(at, message).map(|mend| mend.json.as_str()).or(cap)
    }

    /// Where the tangents that are still open began, innermost last.
    pub fn open_tangents(&self) -> Vec<usize> {
        let is_closed = |at: &usize| {
            self.folds.iter().any(|fold| matches!(fold.kind, Kind::Tangent | Kind::Handoff) && fold.range.contains(at))
        };
        self.tangents.iter().copied().filter(|at| !is_closed(at)).collect()
    }

    /// The same with only the folds that were meant to take something out of the conversation, not to shorten it.
    pub fn uncondensed(&self) -> Self {
        let mut standing = self.clone();
        standing.folds.retain(|fold| matches!(fold.kind, Kind::Tangent | Kind::Rewind));
        standing
    }

    pub fn with(&self, fold: Arc<Fold>) -> Self {
        let mut standing = self.clone();
        standing.folds.push(fold);
        standing
    }

    pub fn hides(&self, at: usize) -> bool {
        self.visible().iter().any(|fold| fold.range.contains(&at))
    }

    /// The folds that show, in the history's order.
    pub fn visible(&self) -> Vec<&Arc<Fold>> {
        let mut shown: Vec<&Arc<Fold>> = Vec::new();
        for fold in self.folds.iter().rev() {
            if shown.iter().all(|later| later.range.end <= fold.range.start || fold.range.end <= later.range.start) {
                shown.push(fold);
            }
        }
        shown.sort_by_key(|fold| fold.range.start);
        shown
    }
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Compaction => "compaction",
            Self::Handoff => "handoff",
            Self::Tangent => "tangent",
            Self::Rewind => "rewind",
            Self::Agent => "agent's compaction",
        }
    }
}
