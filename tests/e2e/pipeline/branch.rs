//! One history as its client keeps it, and what follows from it for the model: what it must read, and what it may.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;

use serde_json::Value;

use super::checks::Expected;
use super::marks::{FIRST_TIME, IN_ASIDE, IN_DATA, IN_DOCUMENT, IN_EDITOR, IN_GIT_STATUS, IN_VALUE, Mark, marks_in};
use crate::harness::with;

/// A client always offers the first.
pub const TOOLS: [&str; 4] = ["shell", "browse", "plan", "publish"];

#[derive(Clone)]
pub struct Branch {
    pub client: usize,
    pub entries: Vec<Entry>,
    /// What the client writes anew into each request, by the marks' places.
    pub passing: BTreeMap<char, Mark>,
    /// How far the list in its system prompt is turned.
    pub shuffle: usize,
    pub tools: Vec<&'static str>,
    pub clock: Clock,
    pub time: Mark,
    /// Marks that may be read and need not be, such as the earlier values of volatile lines.
    pub tolerated: HashSet<Mark>,
    /// All that could ever be read here, to tell a withdrawn mark from a sibling's.
    pub had: HashSet<Mark>,
    departures: Vec<Departure>,
    /// Of the oldest messages, which the client has dropped. They may be read while they fit.
    pub slid: Vec<Mark>,
}

/// Where a client writes the time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Clock {
    Nowhere,
    SystemPrompt,
    FirstPrompt,
}

#[derive(Clone)]
pub struct Entry {
    /// Later entries have higher ones, wherever they stand. It survives an edit.
    pub serial: usize,
    pub kind: Kind,
    /// As JSON.
    message: String,
    /// The second, if there is one, is a secret that the client may redact.
    pub marks: Vec<Mark>,
    pub is_first_prompt: bool,
    pub effect: Option<Effect>,
    redacted: Option<Mark>,
    /// What it held before it was blanked.
    blanked: Vec<Mark>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Prompt,
    /// As the engine wrote it.
    Reply,
    /// A reply that the client wrote or changed.
    Written,
    Result,
    Command,
    Answer,
}

/// What was done at an entry, by a command or through the API.
#[derive(Clone)]
pub enum Effect {
    Pin(Mark),
    Unpin(Mark),
    /// The serials of what a rewind or the end of a tangent took out.
    TakeOut(Vec<usize>),
}

/// A mark that has left the history in a way that the history no longer shows. Only the replies that were written
/// since then are evidence of that way.
#[derive(Clone)]
struct Departure {
    mark: Mark,
    is_pinned: bool,
    serial: usize,
}

impl Entry {
    pub fn new(serial: usize, kind: Kind, message: Value) -> Self {
        let (effect, redacted, marks, blanked) = Default::default();
        let mut entry =
            Self { serial, kind, message: String::new(), marks, is_first_prompt: false, effect, redacted, blanked };
        entry.write(message);
        entry
    }

    pub fn write(&mut self, message: Value) {
        self.message = message.to_string();
        self.marks.clear();
        if !matches!(self.kind, Kind::Command | Kind::Answer) {
            self.marks.extend(marks_in(&self.message).into_iter().map(Mark::from));
        }
    }

    fn pin(&self) -> Option<&Mark> {
        if let Some(Effect::Pin(mark)) = &self.effect { Some(mark) } else { None }
    }

    fn unpin(&self) -> Option<&Mark> {
        if let Some(Effect::Unpin(mark)) = &self.effect { Some(mark) } else { None }
    }
}

impl Branch {
    pub fn new(client: usize, opening: Vec<Entry>, passing: BTreeMap<char, Mark>, clock: Clock) -> Self {
        let (tolerated, had, departures, slid) = Default::default();
        Self {
            client,
            entries: opening,
            passing,
            shuffle: 0,
            tools: TOOLS[..2].to_vec(),
            clock,
            time: FIRST_TIME.into(),
            tolerated,
            had,
            departures,
            slid,
        }
    }

    /// As a JSON array. It is joined from texts, as encoding it anew would take most of a debug build's time.
    pub fn messages(&self) -> String {
        let time = format!(r"Current time: 2031-03-04 {}\n", self.time);
        let mut json = String::from(r#"[{"role":"system","content":"You are a coding agent.\n"#);
        json.extend((self.clock == Clock::SystemPrompt).then_some(time.as_str()));
        let with = |place, text: &str| self.passing.get(&place).map(|mark| text.replace('@', mark)).unwrap_or_default();
        json += &with(IN_GIT_STATUS, r"Current branch: main\n M src/@.rs\n");
        json += &with(IN_VALUE, r"Message id: @\n");
        json += &with(IN_DATA, &format!(r"<context>\nA passage on @{}.\n</context>\n", " and on".repeat(30)));
        json.extend([r"- tea\n", r"- cats\n", r"- rain\n"].into_iter().cycle().skip(self.shuffle).take(3));
        let document = format!(r"\n<source>\n@\n{}</source>", r"filler line\n".repeat(45));
        let riding = with(IN_DOCUMENT, &document) + &with(IN_EDITOR, r"\n<editor>\n@\n</editor>");
        let newest = self.entries.iter().rposition(|entry| entry.kind == Kind::Prompt);
        json += &r"Rule of the house: keep it small.\n".repeat(34);
        json += r#""}"#;
        for (at, entry) in self.entries.iter().enumerate() {
            json.push(',');
            if entry.is_first_prompt && self.clock == Clock::FirstPrompt {
                json += &entry.message.replace(r#""content":""#, &format!(r#""content":"<env>\n{time}</env>\n"#));
            } else {
                json += &entry.message;
            }
            if Some(at) == newest {
                json.insert_str(json.len() - r#""}"#.len(), &riding);
                json += &with(IN_ASIDE, r#",{"role":"user","content":"[Bear in mind: @]"}"#);
            }
        }
        json + "]"
    }

    pub fn positions(&self, is_wanted: impl Fn(&Entry) -> bool) -> Vec<usize> {
        (0..self.entries.len()).filter(|at| is_wanted(&self.entries[*at])).collect()
    }

    pub fn newest_reply(&self) -> Option<usize> {
        self.entries.iter().rposition(|entry| entry.kind == Kind::Reply)
    }

    /// Each prompt or command with what follows it, for those before that of the newest reply.
    pub fn old_exchanges(&self) -> Vec<Range<usize>> {
        let mut starts = self.positions(|entry| matches!(entry.kind, Kind::Prompt | Kind::Command));
        starts.retain(|start| Some(*start) < self.newest_reply());
        starts.windows(2).map(|pair| pair[0]..pair[1]).collect()
    }

    pub fn truncate(&mut self, length: usize) {
        self.entries.truncate(length);
        self.weigh_evidence();
    }

    /// `now` is a new serial.
    pub fn remove(&mut self, range: Range<usize>, now: usize) {
        let has_slid_off = range.start == 0;
        for entry in self.entries.drain(range) {
            self.slid.extend(entry.marks.iter().chain(&entry.blanked).filter(|_| has_slid_off).cloned());
            match entry.effect {
                Some(Effect::Pin(mark)) if has_slid_off || entry.kind == Kind::Answer => {
                    self.departures.push(Departure { mark, is_pinned: has_slid_off, serial: now });
                }
                Some(Effect::Pin(mark) | Effect::Unpin(mark)) => _ = self.tolerated.insert(mark),
                _ => {}
            }
        }
    }

    pub fn redact(&mut self, at: usize) {
        let entry = &mut self.entries[at];
        let secret = entry.marks[1].clone();
        entry.write(serde_json::from_str(&entry.message.replace(&secret, "[redacted]")).unwrap());
        entry.redacted = Some(secret);
        if entry.kind == Kind::Reply {
            entry.kind = Kind::Written;
            self.tolerated.extend(entry.pin().cloned());
            self.weigh_evidence();
        }
    }

    pub fn blank(&mut self, at: usize, now: usize) {
        let entry = &mut self.entries[at];
        entry.blanked = std::mem::take(&mut entry.marks);
        entry.write(with(serde_json::from_str(&entry.message).unwrap(), "content", "[old output cleared]"));
        self.departures.extend(entry.redacted.take().map(|mark| Departure { mark, is_pinned: false, serial: now }));
    }

    /// The pins that are sure to be in force.
    pub fn pins(&self) -> Vec<Mark> {
        self.pins_before(self.entries.len()).0
    }

    pub fn expected(&mut self) -> Expected {
        self.tolerated.extend(self.passing.values().chain([&self.time]).cloned());
        let mut allowed = self.tolerated.clone();
        let own = self.entries.iter().flat_map(|e| e.marks.iter().chain(&e.blanked).chain(e.pin()).chain(e.unpin()));
        allowed.extend(own.chain(self.slid_pins()).chain(&self.slid).cloned());
        self.had.extend(allowed.iter().cloned());

        let mut is_required = vec![true; self.entries.len()];
        for (end, entry) in self.entries.iter().enumerate() {
            let Some(Effect::TakeOut(serials)) = &entry.effect else { continue };
            let start = self.entries.iter().position(|entry| serials.contains(&entry.serial));
            is_required[start.unwrap_or(end)..end].fill(false);
        }
        let required = self.entries.iter().zip(is_required).filter(|(_, is_required)| *is_required);
        // What was pinned or unpinned since the newest prompt may wait for the next.
        let (pins, unpinned) = self.pins_before(self.positions(|entry| entry.kind == Kind::Prompt).pop().unwrap_or(0));
        let has_time = self.clock == Clock::SystemPrompt
            || self.clock == Clock::FirstPrompt && self.entries.iter().any(|entry| entry.is_first_prompt);
        Expected {
            client: self.client,
            allowed,
            had: self.had.clone(),
            required: required.flat_map(|(entry, _)| entry.marks.clone()).collect(),
            pins,
            unpinned,
            passing: self.passing.clone(),
            tools: self.tools.clone(),
            time: has_time.then(|| self.time.clone()),
            is_beside: false,
            can_time_be_folded: self.clock == Clock::FirstPrompt,
            ends_with_prompt: self.entries.last().is_some_and(|last| last.kind == Kind::Prompt),
        }
    }

    fn slid_pins(&self) -> impl Iterator<Item = &Mark> {
        self.departures.iter().filter(|departure| departure.is_pinned).map(|departure| &departure.mark)
    }

    /// Those in force there, and those that were taken back.
    fn pins_before(&self, end: usize) -> (Vec<Mark>, Vec<Mark>) {
        let entries = &self.entries[..end];
        let pins = self.slid_pins().chain(entries.iter().filter_map(Entry::pin));
        let sure = pins.filter(|pin| !self.tolerated.contains(*pin)).cloned();
        sure.partition(|pin| entries.iter().all(|entry| entry.unpin() != Some(pin)))
    }

    /// After replies were lost. With none left, the request may start a new conversation.
    fn weigh_evidence(&mut self) {
        let newest = self.newest_reply().map(|at| self.entries[at].serial);
        let unproven = self.departures.iter().filter(|departure| Some(departure.serial) > newest);
        self.tolerated.extend(unproven.map(|departure| departure.mark.clone()));
        if newest.is_none() {
            self.tolerated.extend(self.entries.iter().filter_map(Entry::pin).cloned());
        }
    }
}
