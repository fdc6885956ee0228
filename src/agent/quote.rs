//! Finds the history that a flattened transcript quotes. Each agent has its own labels, quoting and cuts, so both are
//! compared as runs of words.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use super::SummaryRequest;
use crate::wire::{ChatRequest, Message, Role, searchable};

/// Words in a run. An agent's own lines between the messages are seldom longer.
const RUN: usize = 4;
/// A line's label, such as `[Tool result]: `, ends within this many bytes.
const LONGEST_LABEL: usize = 32;
/// One run in this many may be the agent's own.
const TOLERANCE: usize = 10;
/// Each word takes memory here, and no model's context holds this many bytes.
const LONGEST: usize = 16 << 20;

/// How a transcript lies on one history.
#[derive(Debug)]
pub struct Quotation {
    /// Its runs that the history has.
    found: usize,
    /// The newest message that it quotes.
    pub reach: usize,
    /// Its lines after the last that tells anything new of the history. A tool's result may be there that no request
    /// has brought yet.
    pub unseen: String,
    /// It stops before a prompt that took several steps, as the first of a pair of requests does.
    pub stops_before_long_turn: bool,
}

pub(super) struct Line<'a> {
    pub text: &'a str,
    runs: usize,
    found: usize,
    /// The newest message that it needs.
    pub reach: Option<usize>,
    /// The history has every run of it, the last too.
    pub is_whole: bool,
}

impl Quotation {
    /// `None` if the transcript is not of this history. It may also quote the `summaries` that were made of it.
    pub fn of(asked: &SummaryRequest, leaf: &ChatRequest, summaries: &[&str]) -> Option<Self> {
        let history = leaf.history();
        let said = history.iter().map(|message| searchable(&leaf.value_of(message))).enumerate();
        let texts: Vec<(usize, String)> = summaries.iter().map(|text| (0, (*text).into())).chain(said).collect();
        let first_seen = places_of_runs(&texts, asked.transcript.as_ref()?.len())?;
        let lines: Vec<Line> = asked.transcript.as_ref()?.lines().map(|text| Line::new(text, &first_seen)).collect();
        let (last, reach) = (0..).zip(&lines).filter_map(|(at, line)| Some((at, line.reach?))).max_by_key(|it| it.1)?;
        let (seen, unseen) = lines.split_at(last + 1);

        let rest = &history[reach + 1..];
        let replies = |turn: &[Message]| turn.iter().filter(|it| it.role == Role::Assistant).count();
        // Only at the history's end can the agent know more than has been sent.
        let checked = if replies(rest) <= 1 { seen } else { &lines };
        let foreign: usize = checked.iter().map(|line| line.runs - line.found).sum();
        let person = asked.pattern.person.as_ref();
        let mut said = checked.iter().filter_map(|line| line.text.trim().strip_prefix(&person?.0));
        let is_known = |said: &str| texts.iter().any(|(_, text)| text.contains(said.trim().trim_end_matches('.')));
        let found = lines.iter().map(|line| line.found).sum();

        // Many sessions open alike, so it must also quote something of a reply or of a summary.
        let is_written = |at: usize| history[at].role == Role::Assistant || (at == 0 && !summaries.is_empty());
        let is_evident = lines.iter().filter_map(|line| line.reach).any(is_written);

        let mut turns = rest.split(|message| message.role == Role::User).map(replies);
        (is_evident && foreign * TOLERANCE <= found && said.all(is_known)).then(|| Self {
            found,
            reach,
            unseen: unseen.iter().map(|line| line.text).collect::<Vec<_>>().join("\n").trim().into(),
            stops_before_long_turn: turns.next() <= Some(1) && turns.next() > Some(1),
        })
    }
}

/// Those of the matches that account for most of the transcript.
pub fn best<T>(mut matches: Vec<(T, Quotation)>) -> Vec<(T, Quotation)> {
    let most = matches.iter().map(|(_, quotation)| quotation.found).max();
    matches.retain(|(_, quotation)| Some(quotation.found) == most);
    matches
}

impl<'a> Line<'a> {
    pub fn new(text: &'a str, first_seen: &HashMap<u64, usize>) -> Self {
        let mut places: Vec<_> =
            runs(&text[label_end(text)..]).iter().map(|run| first_seen.get(run).copied()).collect();
        let is_whole = places.iter().all(Option::is_some);
        // The last word may have been cut short.
        places.pop_if(|place| place.is_none());
        let found = places.iter().flatten().count();
        let reach = places.iter().copied().max().flatten().filter(|_| found == places.len());
        Self { text, runs: places.len(), found, reach, is_whole }
    }

    pub fn label(&self) -> &str {
        &self.text[..label_end(self.text)]
    }

    /// Whether it is the history's but for a few words that mark a cut.
    pub fn is_shortened(&self) -> bool {
        const LONGEST_MARK: usize = 3 * RUN;

        self.runs - self.found <= LONGEST_MARK && ["...", "…", "trunc"].iter().any(|mark| self.text.contains(mark))
    }

    /// Whether none of it is from the history.
    pub fn is_foreign(&self) -> bool {
        self.found == 0 && !self.is_whole
    }
}

/// The first position at which each run comes. `None` if the texts, or a transcript of this length, are too long.
pub(super) fn places_of_runs(texts: &[(usize, String)], transcript: usize) -> Option<HashMap<u64, usize>> {
    let length = texts.iter().map(|(_, text)| text.len()).sum::<usize>().max(transcript);
    let places = texts.iter().rev().flat_map(|(at, text)| runs(text).into_iter().map(|run| (run, *at)));
    (length <= LONGEST).then(|| places.collect())
}

fn label_end(line: &str) -> usize {
    line.find(": ").filter(|end| *end < LONGEST_LABEL).unwrap_or(0)
}

fn runs(text: &str) -> Vec<u64> {
    // Tool arguments are quoted as JSON.
    let text = text.replace("\\n", " ").replace("\\t", " ").replace("\\r", " ");
    let words: Vec<&str> = text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
    words.windows(RUN).map(|run| BuildHasherDefault::<DefaultHasher>::default().hash_one(run)).collect()
}
