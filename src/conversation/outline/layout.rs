//! Lays one path out as a bounded number of rows, however long it is.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::sync::Arc;

use super::Selection;
use super::family::Family;
use super::part::{called, parts};
use super::row::{Folded, Residence, Row, Said, Text};
use crate::conversation::shown::ShownHistory;
use crate::plan::Reach;
use crate::store::TurnRow;
use crate::tree::NodeId;
use crate::view::Fold;
use crate::wire::{ChatRequest, Message, searchable};

/// Always shown: this many messages at each end, and this many of the newest forks and misses.
const OPENING: usize = 2;
const ENDING: usize = 6;
const LANDMARKS: usize = 20;
/// A shorter run takes less room open than closed.
const SHORTEST_RUN: usize = 2;

pub struct Layout<'a> {
    pub history: &'a ShownHistory,
    pub family: &'a Family<'a>,
    pub path: &'a [NodeId],
    pub turns: &'a [TurnRow],
    pub reach: Option<Reach>,
    pub selection: &'a Selection,
}

/// A place for a row, before runs are closed.
enum Slot<'a> {
    /// `seen` is its form in the prompt, if the model sees it.
    Message {
        at: usize,
        seen: Option<&'a Message>,
        residence: Option<Residence>,
    },
    Other(Row),
}

impl<'a> Layout<'a> {
    pub fn rows(&self) -> Vec<Row> {
        let (turns, mut rows, mut run) = (self.turns_by_position(), Vec::new(), Vec::new());
        let open = self.open(&turns);
        for slot in self.slots() {
            let is_closed = matches!(slot, Slot::Message { at, .. } if !open.contains(&at));
            if !is_closed || run.last().is_some_and(|last: &Slot<'_>| last.look() != slot.look()) {
                rows.extend(self.close(std::mem::take(&mut run), &turns));
            }
            if is_closed { run.push(slot) } else { rows.push(self.row(slot, &turns)) }
        }
        rows.extend(self.close(run, &turns));
        rows
    }

    fn slots(&self) -> Vec<Slot<'a>> {
        let ShownHistory { sent, shown, origins, .. } = self.history;
        let mut offset = shown.size() - history_size(shown);
        let mut slots =
            Vec::from_iter(self.head(if self.selection.seen { shown } else { sent }, self.residence(0..offset)));
        let unseen = |range: Range<usize>| range.map(|at| Slot::Message { at, seen: None, residence: None });
        let mut next = 0;
        for (origin, message) in origins.iter().zip(shown.history()) {
            let start = offset;
            offset += shown.bytes_of(message).len();
            let (at, residence) = (origin.range.start, self.residence(start..offset));
            slots.extend(unseen(next..at).filter(|_| !self.selection.seen));
            next = origin.range.end.max(next);
            if let Some(fold) = &origin.fold {
                slots.push(Slot::Other(self.fold(fold, residence)));
                let is_open = !self.selection.seen || self.selection.unfold.contains(&fold.id.to_string());
                slots.extend(unseen(origin.range.clone()).filter(|_| is_open));
            } else if !origin.range.is_empty() {
                slots.push(Slot::Message { at, seen: Some(message), residence });
            } else if self.selection.seen {
                let (role, text) = read(shown, message);
                slots.push(Slot::Other(Row::Added { at, role, text: Text::clipped(text, true) }));
            }
        }
        slots.extend(unseen(next..self.path.len()).filter(|_| !self.selection.seen));
        slots
    }

    /// The positions that get a row of their own.
    fn open(&self, turns: &HashMap<usize, &TurnRow>) -> BTreeSet<usize> {
        let length = self.path.len();
        let stands_out = |at: &usize| self.is_fork(*at) || turns.get(at).is_some_and(|turn| turn.miss.is_some());
        let landmarks = (0..length).rev().filter(stands_out).take(LANDMARKS).flat_map(|at| [at.saturating_sub(1), at]);
        let ends = (0..OPENING).chain(length.saturating_sub(ENDING)..length);
        let around = (0..length).filter(|at| Some(self.path[*at]) == self.selection.around).flat_map(|at| [at, at + 1]);
        ends.chain(landmarks).chain(around).chain(self.selection.open.iter().cloned().flatten()).collect()
    }

    /// A turn goes with its reply on this path; failing that, with the message that it did not get to answer.
    fn turns_by_position(&self) -> HashMap<usize, &'a TurnRow> {
        let positions: HashMap<NodeId, usize> = self.path.iter().copied().zip(0..).collect();
        let position = |turn: &TurnRow| match turn.replies.is_empty() {
            true => positions.get(&turn.node).copied(),
            false => turn.replies.iter().find_map(|reply| positions.get(reply)).copied(),
        };
        let clients = self.turns.iter().filter(|turn| turn.purpose == "client" && turn.outcome != "imported");
        clients.filter_map(|turn| Some((position(turn)?, turn))).collect()
    }

    fn close(&self, run: Vec<Slot<'a>>, turns: &HashMap<usize, &'a TurnRow>) -> Vec<Row> {
        let (Some(Slot::Message { at: first, seen, residence }), Some(Slot::Message { at: last, .. }), SHORTEST_RUN..) =
            (run.first(), run.last(), run.len())
        else {
            return run.into_iter().map(|slot| self.row(slot, turns)).collect();
        };
        let range = *first..last + 1;
        vec![Row::Run {
            residence: *residence,
            folded: seen.is_none(),
            forks: range.clone().filter(|at| self.is_fork(*at)).count(),
            misses: range.clone().filter(|at| turns.get(at).is_some_and(|turn| turn.miss.is_some())).count(),
            range,
        }]
    }

    fn row(&self, slot: Slot<'a>, turns: &HashMap<usize, &'a TurnRow>) -> Row {
        let (at, seen, residence) = match slot {
            Slot::Other(row) => return row,
            Slot::Message { at, seen, residence } => (at, seen, residence),
        };
        let (id, ShownHistory { sent, shown, .. }) = (self.path[at], self.history);
        let (request, message) = match seen.filter(|_| self.selection.seen) {
            Some(message) => (shown, message),
            None => (sent, &sent.history()[at]),
        };
        let (role, text) = read(request, message);
        Row::Message(Box::new(Said {
            at,
            id,
            parent: at.checked_sub(1).map(|parent| self.path[parent]),
            role,
            text: self.text(&id.to_string(), text),
            parts: parts(request, message, &id.to_string(), &self.selection.whole),
            call: called(sent, at),
            residence,
            folded: seen.is_none(),
            fork: self.family.fork(id),
            turn: turns.get(&at).copied().cloned(),
        }))
    }

    fn head(&self, request: &ChatRequest, residence: Option<Residence>) -> Option<Slot<'a>> {
        let texts: Vec<String> = request.head().iter().map(|message| read(request, message).1).collect();
        let tools = request.get::<Vec<serde::de::IgnoredAny>>("tools").map_or(0, |tools| tools.len());
        let row = Row::Head { text: self.text("head", texts.join("\n\n")), tools, residence };
        (tools + texts.len() > 0).then_some(Slot::Other(row))
    }

    fn fold(&self, fold: &Arc<Fold>, residence: Option<Residence>) -> Row {
        let Fold { id, kind, range, text, method, tokens_before, tokens_after } = Fold::clone(fold);
        let (text, id) = (self.text(&id.to_string(), text), id.to_string());
        Row::Fold(Folded { id, kind, range, method, tokens_before, tokens_after, text, residence })
    }

    fn residence(&self, bytes: Range<usize>) -> Option<Residence> {
        Some(Residence::of(bytes, self.reach?))
    }

    fn text(&self, key: &str, text: String) -> Text {
        Text::clipped(text, self.selection.whole.iter().any(|whole| whole == key))
    }

    fn is_fork(&self, at: usize) -> bool {
        self.family.is_fork(self.path[at])
    }
}

impl Slot<'_> {
    /// A run is all of one look.
    fn look(&self) -> Option<(bool, Option<Residence>)> {
        if let Self::Message { seen, residence, .. } = self { Some((seen.is_some(), *residence)) } else { None }
    }
}

fn history_size(request: &ChatRequest) -> usize {
    request.history().iter().map(|message| request.bytes_of(message).len()).sum()
}

/// Its role and its words.
fn read(request: &ChatRequest, message: &Message) -> (String, String) {
    let value = request.value_of(message);
    let media = if message.has_media { "(with an image or a file) " } else { "" };
    (value["role"].as_str().unwrap_or("unknown").into(), format!("{media}{}", searchable(&value)))
}
