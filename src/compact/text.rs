//! Writes a fold's text. What is kept word for word is drawn from the originals each time, so it does not wear away
//! over repeated compactions.

use std::ops::Range;

use super::desk::{Desk, files_after};
use super::ledger::{Fact, Sort, facts};
use super::opening::has_rules;
use super::person::Voice;
use super::words::{LINE_BYTES, Used, Words};
use super::work::Work;
use crate::tree::Address;
use crate::view::{Kind, Standing, View};
use crate::wire::{ChatRequest, Role, note, searchable};

/// The share of the room for exact details that the ledger is sure of.
const LEDGER_SHARE: f64 = 0.4;
/// Beside passages, the ledger has one part in this many of the fold, or else this many bytes.
const LEDGER_PART: usize = 8;
const LEAST_LEDGER: usize = 1500;
/// Of the room that is then left. Passages have the rest, and what they do not need goes back to these.
const STEPS_SHARE: f32 = 0.1;
const NAMES_SHARE: f32 = 0.22;
/// In messages.
const LONGEST_PRELUDE: usize = 4;
/// For the headings and remarks of the desk's sections.
const DESK_FRAME: usize = 400;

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
    pub room: Room,
}

/// In bytes. Pins and a plan are kept beyond all of these.
#[derive(Clone, Copy, Default)]
pub struct Room {
    /// For the first task and the project's rules.
    pub opening: usize,
    /// For the person's other messages and the ledger.
    pub verbatim: usize,
    /// Plain sentences and pastes are added only up to this many in all, so that the fold saves something.
    pub spare: usize,
    /// Passages, steps and names fill the fold up to this size.
    pub whole: usize,
}

/// The plan in a handoff's text.
pub fn plan_in(text: &str) -> Option<&str> {
    text.split_once(&format!("\n\n## {PLAN}\n")).map(|(_, plan)| plan)
}

/// Empty if the fold's text has none with this heading.
pub fn section_in<'a>(text: &'a str, heading: &str) -> &'a str {
    text.split("\n\n## ").find_map(|section| section.strip_prefix(heading)?.strip_prefix('\n')).unwrap_or_default()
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
        let is_whole = matches!(self.kind, Kind::Compaction | Kind::Handoff);
        let work = Work::of(self.request, &self.originals(&self.range));
        let mut facts = Vec::from_iter(facts(&work.steps).into_iter().map(|fact| (fact, false)));
        // What is taken out on purpose leaves only its lasting effects.
        facts.retain(|(fact, _)| is_whole || matches!(fact.sort, Sort::Changed | Sort::Command));
        facts.retain(|(fact, _)| restored.is_none() || fact.sort != Sort::Changed);
        let prompts = if is_whole { self.with_rules(&work.prompts) } else { Vec::new() };
        let mut words = Words::of(&prompts);
        self.choose(&mut words, &mut facts, work.steps.first().map(|step| step.at));

        let mut out = self.opening(restored);
        if let Some((summary, is_cut)) = self.summary {
            let heading = HEADINGS[usize::from(!is_whole)];
            out +=
                &section(&format!("{heading}{}", if is_cut { " (cut off at its length limit)" } else { "" }), summary);
        }
        // A pin from before the range is still there for the model to see.
        let pins = self.standing.pins.iter().filter(|(at, _)| is_whole || self.range.contains(at));
        out += &section("Pinned by the person", &String::from_iter(pins.map(|(_, pin)| format!("- {pin}\n"))));
        out += &section("The person's messages, word for word", &self.messages(&words));
        for sort in Sort::ALL {
            let of_sort = || facts.iter().filter(|(fact, _)| fact.sort == sort);
            let lines = of_sort().filter(|(_, is_kept)| *is_kept).map(|(fact, _)| format!("- {}\n", fact.text));
            let left: Vec<usize> = of_sort().filter(|(_, is_kept)| !is_kept).map(|(fact, _)| fact.at).collect();
            out += &section(sort.heading(), &String::from_iter(lines.chain(self.left_out(&left, "more"))));
        }
        let plan = self.plan.map(|plan| format!("\n\n## {PLAN}\n{}", plan.trim_end())).unwrap_or_default();
        let left = self.room.whole.saturating_sub(out.len() + plan.len() + DESK_FRAME);
        if is_whole && left > 0 && !work.steps.is_empty() {
            out += &self.desk(&work, &out, left);
        }
        out + &plan
    }

    /// The sections that fill `room`. What they quote is from tools, so it must not pass for a note.
    fn desk(&self, work: &Work, written: &str, room: usize) -> String {
        let (request, later) = (self.request, self.originals(&(self.range.end..self.request.history().len())));
        let kept = String::from_iter(
            later
                .iter()
                .filter(|(_, shows)| *shows)
                .map(|(at, _)| searchable(&request.value_of(&request.history()[*at])) + "\n"),
        );
        let kept_work = Work::of(request, &later);
        let restores =
            Vec::from_iter(self.standing.notices.iter().map(|(at, _)| *at).filter(|at| self.range.contains(at)));
        let files = files_after(work, &kept_work, &restores);
        let desk = Desk::new(work, (&kept_work, &kept), &files);

        let share = |part: f32| (room as f32 * part) as usize;
        let (steps, _) = desk.steps(share(STEPS_SHARE));
        let names = desk.names(written, share(NAMES_SHARE));
        let passages = desk.passages(room - steps.len() - names.len());
        let names = desk.names(&[written, &steps, &passages].concat(), room - steps.len() - passages.len());
        let (steps, older) = desk.steps(room - passages.len() - names.len());
        let key = format!("(Messages #N-M are at {}:N-M.)\n", self.anchor.short());
        let sections = [
            section("Steps, oldest first", &(self.left_out(&older, "older steps").unwrap_or_default() + &steps + &key)),
            section("Other names and paths seen", &names),
            section("Passages of the files in work, as last read or changed", &passages),
        ];
        note::escaped(&sections.concat()).into_owned()
    }

    /// With those system messages of the range that have the project's rules.
    fn with_rules(&self, prompts: &[(usize, String)]) -> Vec<(usize, String)> {
        let history = self.request.history();
        let told =
            (self.range.start..self.range.end.min(self.first_reply())).filter(|at| history[*at].role == Role::System);
        let rules = told.map(|at| (at, self.request.text_of(&history[at]))).filter(|(_, text)| has_rules(text));
        let mut all = Vec::from_iter(rules.chain(prompts.iter().cloned()));
        all.sort_by_key(|(at, _)| *at);
        all
    }

    fn first_reply(&self) -> usize {
        let mut history = self.request.history().iter();
        history.position(|one| one.role == Role::Assistant && !one.is_own_answer).unwrap_or(usize::MAX)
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
        // An agent's shell may be in a sandbox. Some agents list in a message the tools that are loaded on demand.
        let has = |json: &[u8], name: &str| memchr::memmem::find(json, name.as_bytes()).is_some();
        let tools = self.request.raw("tools").unwrap_or_default();
        if has(tools, "recall_search\"") || has(self.request.body(), "mcp__keepwarm__recall_search") {
            return format!(
                "[keepwarm] {what} {ORIGINALS} the tool recall_search searches them, with the id {anchor}, and \
                 recall_read reads them, with the handle {handle} or any narrower range."
            );
        }
        format!(
            "[keepwarm] {what} {ORIGINALS} `keepwarm recall --in {anchor} WORDS` searches them, and \
             `keepwarm recall --read {handle}` reads them, or any narrower range. keepwarm's recall tools do the same."
        )
    }

    /// The positions in the range, without commands and without what a tangent or a rewind took out. The effects of
    /// those remain, so their replies stay, marked false.
    fn originals(&self, range: &Range<usize>) -> Vec<(usize, bool)> {
        let view = View::new(self.request, &self.standing.uncondensed(), Role::Assistant);
        let places = view.items.iter().flat_map(|item| item.range.clone().map(|at| (at, item.original.is_some())));
        let wanted = places.filter(|(at, shows)| {
            let message = &self.request.history()[*at];
            range.contains(at) && (*shows || (message.role == Role::Assistant && !message.is_own_answer))
        });
        wanted.collect()
    }

    fn choose(&self, words: &mut Words<'_>, facts: &mut [(Fact, bool)], first_step: Option<usize>) {
        let Room { opening, verbatim, spare, whole } = self.room;
        // A handoff is to start afresh.
        let environment = if self.kind == Kind::Handoff { 1024 } else { opening / 4 };
        // An agent may have an exchange of its own ahead of the task.
        let end = first_step.filter(|at| *at <= self.first_reply().saturating_add(LONGEST_PRELUDE)).unwrap_or(0);
        let taken = words.keep_opening(self.first_reply().max(end), opening, environment);
        let spare = verbatim.min(spare.saturating_sub(taken));

        let (mut used, size) = (Used::default(), |fact: &Fact| fact.text.len() + LINE_BYTES);
        let ledger: usize = facts.iter().map(|(fact, _)| size(fact)).sum();
        // Passages say more for their bytes than old commands do.
        let ledger = if whole > 0 { ledger.min(LEAST_LEDGER.max(whole / LEDGER_PART)) } else { ledger };
        words.keep_foremost(&mut used, verbatim - ledger.min((verbatim as f64 * LEDGER_SHARE) as usize));
        // The sorts take turns, so that hundreds of one do not crowd out a few of another.
        let limit = verbatim.min(used.0 + ledger);
        let mut queues =
            Sort::ALL.map(|sort| (0..facts.len()).filter(|index| facts[*index].0.sort == sort).collect::<Vec<_>>());
        while queues.iter().any(|queue| !queue.is_empty()) {
            for index in queues.iter_mut().filter_map(Vec::pop) {
                facts[index].1 = used.take(facts[index].0.text.len(), limit);
            }
        }
        words.keep_sentences(Voice::Exact, &mut used, verbatim);
        words.keep_sentences(Voice::Plain, &mut used, spare);
        words.keep_pastes(&mut used, spare);
    }

    fn messages(&self, words: &Words<'_>) -> String {
        let (mut out, left) = words.written();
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

/// Nothing in its body can pass for a plan.
fn section(heading: &str, body: &str) -> String {
    let body = body.trim_end().replace(&format!("## {PLAN}\n"), &format!("## {PLAN} \n"));
    if body.is_empty() { String::new() } else { format!("\n\n## {heading}\n{body}") }
}
