//! Carries a log over to a branch on which the client has edited, added or removed an earlier message. Every node from
//! there on is new, but it is the same conversation.
//!
//! What the person has ordered goes along. What was made from a message goes along only if that message stands.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::{Action, Entry, Fold, Kind, Summary};
use crate::steady::Edits;
use crate::tree::{Fate, NodeId, Path};
use crate::wire::{ChatRequest, Command, Role};

/// How a note that quotes folded messages begins.
pub const RECALLED: &str = "Recalled for ";
/// The same for an opened fold.
pub const OPENED: &str = "Recalled for you from ";

pub struct Rewrite<'a> {
    pub old: &'a ChatRequest,
    /// Up to and with the reply that both have.
    pub old_nodes: &'a [NodeId],
    pub new: &'a ChatRequest,
    pub path: &'a Path,
    pub edits: &'a Edits,
}

pub struct Carried {
    pub entry: Entry,
    /// It is a fold whose text no longer stands, and must be written again.
    pub is_stale: bool,
}

impl Rewrite<'_> {
    /// What the new path lacks of the old one's entries, in their order.
    pub fn carried(&self, log: &[Entry]) -> Vec<Carried> {
        let present: HashSet<_> = log.iter().filter(|entry| entry.is_on(&self.path.nodes)).map(|one| one.id).collect();
        let (mut pins, added) = (HashMap::new(), self.edits.alignment.added());
        let carry = |entry: &Entry| {
            let (action, is_stale) = self.carry(entry, &added, &mut pins)?;
            let at = self.edits.alignment.next_place(entry.at);
            let entry = Entry { id: entry.id, node: self.path.nodes[at], at, action };
            (!present.contains(&entry.id)).then_some(Carried { entry, is_stale })
        };
        log.iter()
            .filter(|entry| entry.is_on(self.old_nodes) && !entry.is_on(&self.path.nodes))
            .filter_map(carry)
            .collect()
    }

    /// `pins` are those whose commands have been changed or deleted, with what they now say.
    fn carry(
        &self,
        entry: &Entry,
        added: &[usize],
        pins: &mut HashMap<String, Option<String>>,
    ) -> Option<(Action, bool)> {
        let (at, Edits { alignment, withdrawn, .. }) = (entry.at, self.edits);
        let is_withdrawn = |at: usize| withdrawn.binary_search(&at).is_ok();
        let all_stands = |end: usize| withdrawn.first().is_none_or(|first| *first >= end);
        let action = match &entry.action {
            Action::Fold(fold) => {
                let mut carried = Fold { range: alignment.range(&fold.range), ..Fold::clone(fold) };
                let is_stale = self.is_stale(at, fold, &carried, added);
                // Its last message may have become another call, whose results it would hide unread.
                let results = self.new.history()[carried.range.end..].iter().take_while(|next| next.role == Role::Tool);
                carried.range.end += if is_stale && !carried.range.is_empty() { results.count() } else { 0 };
                return (!carried.range.is_empty()).then(|| (Action::Fold(Arc::new(carried)), is_stale));
            }
            Action::Summary(summary) => {
                let end = alignment.range(&(0..summary.end)).end;
                let is_whole = added.iter().chain(&self.edits.grown).all(|new| *new >= end);
                (all_stands(at + 1) && is_whole)
                    .then(|| Action::Summary(Arc::new(Summary { end, ..Summary::clone(summary) })))?
            }
            Action::Pin(text) => {
                let now = self.pin(at, text);
                pins.insert(text.clone(), now.clone());
                Action::Pin(now?)
            }
            Action::Unpin(text) => Action::Unpin(pins.get(text).map_or(Some(text.clone()), Clone::clone)?),
            Action::News { of, subject, text } if !is_withdrawn(*of) => {
                Action::News { of: alignment.place(*of)?, subject: *subject, text: text.clone() }
            }
            Action::News { .. } | Action::Restored(_) => return None,
            Action::Note(text) if text.starts_with(RECALLED) && !all_stands(at + 1) => return None,
            Action::Answer(_) if !all_stands(at + 1) => return None,
            Action::Cap(_) | Action::Mend(_) if !matches!(alignment.fates.get(at), Some(Fate::Same(_))) => return None,
            Action::Command(_) | Action::Tangent if alignment.place(at).is_none() => return None,
            other => other.clone(),
        };
        Some((action, false))
    }

    fn is_stale(&self, anchor: usize, old: &Fold, new: &Fold, added: &[usize]) -> bool {
        let Edits { withdrawn, grown, .. } = self.edits;
        let is_reply = |at: &usize| self.old.history().get(*at).is_none_or(|message| message.role == Role::Assistant);
        let sources = match old.kind {
            // The agent still sends its summary.
            Kind::Agent => return false,
            Kind::Rewind => old.range.clone(),
            // A summary is asked for after the last reply.
            _ => 0..(0..=anchor).rfind(is_reply).map_or(0, |reply| reply + 1).max(old.range.end),
        };
        // Lines that a message has gained are told in a note, which needs a user message to go with.
        let is_asked = self.new.history().last().is_some_and(|last| last.role == Role::User);
        withdrawn.iter().any(|at| sources.contains(at))
            || added.iter().chain(grown.iter().filter(|_| !is_asked)).any(|at| new.range.contains(at))
    }

    /// A pin that was typed follows its command, unless that has only slid off the start of the history.
    fn pin(&self, at: usize, text: &str) -> Option<String> {
        let typed = |request: &ChatRequest, at: usize| {
            let message = request.history().get(at).filter(|message| message.is_command)?;
            Command::in_message(&request.value_of(message))
                .filter(|command| command.name == "pin")
                .map(|pin| pin.argument)
        };
        let (alignment, is_reply) =
            (&self.edits.alignment, |at: &usize| self.old.history()[*at].role == Role::Assistant);
        match alignment.fates.get(at).filter(|_| typed(self.old, at).as_deref() == Some(text)) {
            Some(Fate::Changed(now)) => typed(self.new, *now),
            Some(Fate::Removed) if (0..at).filter(is_reply).any(|reply| alignment.place(reply).is_some()) => None,
            _ => Some(text.into()),
        }
    }
}
