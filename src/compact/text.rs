//! Writes a fold's text. What is kept word for word is drawn from the originals each time, so it does not wear away
//! over repeated compactions.

use std::ops::Range;

use serde_json::Value;

use super::ledger::{Fact, Sort, facts};
use super::person::Voice;
use crate::tree::Address;
use crate::view::{Kind, Standing, View};
use crate::wire::{ChatRequest, Role, read_json, text_of};

/// The share of the budget that the ledger is sure of.
const LEDGER_SHARE: f64 = 0.4;
/// What a line costs beside its text.
const LINE_BYTES: usize = 6;

/// Over the model's part: for all that came before, and for a tangent.
const HEADINGS: [&str; 2] = ["Summary", "Outcome"];
const ORIGINALS: &str = "The originals are kept:";
const PLAN: &str = "The approved plan, in full";

pub struct Draft<'a> {
    pub request: &'a ChatRequest,
    pub standing: &'a Standing,
    pub kind: Kind,
    pub range: Range<usize>,
    /// Where the fold is anchored, so that recall from there finds it in force.
    pub anchor: Address,
    /// With whether it was cut off.
    pub summary: Option<(&'a str, bool)>,
    pub plan: Option<&'a str>,
    /// Bytes for the person's messages and the ledger. Pins are kept beyond it.
    pub budget: usize,
    /// Plain sentences and pastes are added only up to this many bytes in all, so that the fold saves something.
    pub spare: usize,
}

struct Piece {
    at: usize,
    voice: Voice,
    text: String,
    is_kept: bool,
}

/// The plan in a handoff's text.
pub fn plan_in(text: &str) -> Option<&str> {
    text.split_once(&format!("\n\n## {PLAN}\n")).map(|(_, plan)| plan)
}

/// Whether a fold's text has a part that the model wrote.
pub fn has_summary(text: &str) -> bool {
    let first = text.split_once("\n\n## ").map_or("", |(_, sections)| sections);
    HEADINGS.iter().any(|heading| first.starts_with(heading))
}

/// A fold's text with another's account of what has happened.
pub fn with_opening_of(old: &str, new: &str) -> String {
    let parts = old.split_once(ORIGINALS).zip(new.split_once(ORIGINALS));
    parts.map_or_else(|| new.into(), |((opening, _), (_, rest))| [opening, ORIGINALS, rest].concat())
}

/// Names messages for recall, by a node at or after them and their numbers, counted from 1.
fn handle(anchor: Address, range: &Range<usize>) -> String {
    format!("{}:{}-{}", anchor.short(), range.start + 1, range.end)
}

impl Draft<'_> {
    pub fn write(&self) -> String {
        self.write_with(None)
    }

    /// `restored` is the opening of a rewind that has put the files back, whose changes are then not listed.
    pub fn write_with(&self, restored: Option<&str>) -> String {
        let originals = self.originals();
        // One at a time, as a message takes many times its bytes when it is parsed.
        let read = |is_wanted: fn(Role) -> bool| {
            let messages = originals.iter().map(|at| (*at, &self.request.history()[*at]));
            let wanted = messages.filter(move |(_, message)| is_wanted(message.role));
            wanted.filter_map(|(at, message)| Some((at, read_json::<Value>(self.request.bytes_of(message)).ok()?)))
        };
        let is_whole = matches!(self.kind, Kind::Compaction | Kind::Handoff);
        let mut facts: Vec<(Fact, bool)> = facts(read(|_| true)).into_iter().map(|fact| (fact, false)).collect();
        // What is taken out on purpose leaves only its lasting effects.
        facts.retain(|(fact, _)| is_whole || matches!(fact.sort, Sort::Changed | Sort::Command));
        facts.retain(|(fact, _)| restored.is_none() || fact.sort != Sort::Changed);
        let mut pieces = Vec::new();
        for (at, message) in read(|role| role == Role::User).filter(|_| is_whole) {
            let piece = |(voice, text): (Voice, &str)| Piece { at, voice, text: text.into(), is_kept: false };
            pieces.extend(super::person::pieces(&text_of(&message)).into_iter().map(piece));
        }
        self.choose(&mut pieces, &mut facts);

        let mut out = self.opening(restored);
        let mut section = |heading: &str, body: String| {
            out.extend((!body.is_empty()).then(|| format!("\n\n## {heading}\n{}", body.trim_end())))
        };
        if let Some((summary, is_cut)) = self.summary {
            let heading = HEADINGS[usize::from(!is_whole)];
            section(
                &format!("{heading}{}", if is_cut { " (cut off at its length limit)" } else { "" }),
                summary.into(),
            );
        }
        // A pin from before the range is still there for the model to see.
        let pins = self.standing.pins.iter().filter(|(at, _)| is_whole || self.range.contains(at));
        section("Pinned by the person", pins.map(|(_, pin)| format!("- {pin}\n")).collect());
        section("The person's messages, word for word", self.messages(&pieces));
        for sort in Sort::ALL {
            let of_sort = || facts.iter().filter(|(fact, _)| fact.sort == sort);
            let lines = of_sort().filter(|(_, is_kept)| *is_kept).map(|(fact, _)| format!("- {}\n", fact.text));
            let left: Vec<usize> = of_sort().filter(|(_, is_kept)| !is_kept).map(|(fact, _)| fact.at).collect();
            section(sort.heading(), lines.chain(self.left_out(&left, "more")).collect());
        }
        section(PLAN, self.plan.unwrap_or_default().into());
        out
    }

    fn opening(&self, restored: Option<&str>) -> String {
        let what = match self.kind {
            Kind::Compaction | Kind::Agent => {
                "Earlier messages have been replaced by these notes. Carry on with the work."
            }
            Kind::Handoff => "The planning is over, and these notes replace it. Carry out the plan at their end.",
            Kind::Tangent => "A detour has been replaced by its outcome. Go back to what came before it.",
            Kind::Rewind => {
                restored.unwrap_or("My last steps were taken back by the person. Any effects listed here remain.")
            }
        };
        let (anchor, handle) = (self.anchor.short(), handle(self.anchor, &self.range));
        format!(
            "[keepwarm] {what} {ORIGINALS} `keepwarm recall --in {anchor} WORDS` searches them, and \
             `keepwarm recall --read {handle}` reads them, or any narrower range. keepwarm's recall tools do the same."
        )
    }

    /// The positions in the range, without commands and without what a tangent or a rewind took out. The effects of
    /// those remain, so their calls stay.
    fn originals(&self) -> Vec<usize> {
        let view = View::new(self.request, &self.standing.uncondensed(), Role::Assistant);
        let places = view.items.iter().flat_map(|item| item.range.clone().map(|at| (at, item.original.is_some())));
        let wanted = places.filter(|(at, shows)| {
            self.range.contains(at) && (*shows || self.request.history()[*at].role == Role::Assistant)
        });
        wanted.map(|(at, _)| at).collect()
    }

    fn choose(&self, pieces: &mut [Piece], facts: &mut [(Fact, bool)]) {
        let mut used = 0;
        let mut fits = |size: usize, limit: usize| {
            (used + size + LINE_BYTES <= limit).then(|| used += size + LINE_BYTES).is_some()
        };
        let ledger: usize = facts.iter().map(|(fact, _)| fact.text.len() + LINE_BYTES).sum();
        let for_person = self.budget - ledger.min((self.budget as f64 * LEDGER_SHARE) as usize);
        let (first, last) = (pieces.first().map(|piece| piece.at), pieces.last().map(|piece| piece.at));
        let mut keep_pieces = |fits: &mut dyn FnMut(usize) -> bool, wanted: &dyn Fn(&Piece) -> bool| {
            // Newest message first, and each from its start.
            for message in pieces.chunk_by_mut(|a, b| a.at == b.at).rev() {
                message
                    .iter_mut()
                    .filter(|piece| !piece.is_kept && wanted(piece))
                    .for_each(|piece| piece.is_kept = fits(piece.text.len()));
            }
        };
        for (at, limit) in [(first, for_person / 3), (last, for_person / 2)] {
            for voice in [Voice::Exact, Voice::Plain] {
                keep_pieces(&mut |size| fits(size, limit), &|piece| Some(piece.at) == at && piece.voice == voice);
            }
        }
        keep_pieces(&mut |size| fits(size, for_person), &|piece| piece.voice == Voice::Exact);
        // The sorts take turns, so that hundreds of one do not crowd out a few of another.
        let mut queues =
            Sort::ALL.map(|sort| (0..facts.len()).filter(|index| facts[*index].0.sort == sort).collect::<Vec<_>>());
        while queues.iter().any(|queue| !queue.is_empty()) {
            for index in queues.iter_mut().filter_map(Vec::pop) {
                facts[index].1 = fits(facts[index].0.text.len(), self.budget);
            }
        }
        keep_pieces(&mut |size| fits(size, self.budget), &|piece| piece.voice == Voice::Exact);
        keep_pieces(&mut |size| fits(size, self.spare.min(self.budget)), &|piece| piece.voice == Voice::Plain);
        // Scraps of a paste would mislead, so a message's pastes stay whole or not at all.
        for message in pieces.chunk_by_mut(|a, b| a.at == b.at).rev() {
            let pasted =
                message.iter().filter(|piece| piece.voice == Voice::Pasted).map(|piece| piece.text.len()).sum();
            let stays = pasted > 0 && fits(pasted, self.spare.min(self.budget));
            message.iter_mut().filter(|piece| piece.voice == Voice::Pasted).for_each(|piece| piece.is_kept = stays);
        }
    }

    fn messages(&self, pieces: &[Piece]) -> String {
        let (mut out, mut left) = (String::new(), Vec::new());
        for message in pieces.chunk_by(|a, b| a.at == b.at) {
            if message.iter().all(|piece| !piece.is_kept || piece.text.trim().is_empty()) {
                left.push(message[0].at);
                continue;
            }
            let runs = message.chunk_by(|a, b| a.is_kept == b.is_kept);
            let text: String = runs
                .map(|run| {
                    if run[0].is_kept {
                        run.iter().map(|piece| piece.text.as_str()).collect()
                    } else {
                        "[…] ".to_owned()
                    }
                })
                .collect();
            out += &format!("#{}: {}\n", message[0].at + 1, text.trim_end());
        }
        if out.contains("[…]") {
            out += &format!("([…] marks text left out. Message #N is at {}:N.)\n", self.anchor.short());
        }
        out + &self.left_out(&left, "messages").unwrap_or_default()
    }

    fn left_out(&self, places: &[usize], what: &str) -> Option<String> {
        let range = *places.first()?..places.last()? + 1;
        Some(format!("({} {what} left out, within {})\n", places.len(), handle(self.anchor, &range)))
    }
}
