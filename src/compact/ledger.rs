//! Facts drawn from tool traffic by code, so that no summary can lose or bend them.

use std::collections::HashSet;

use super::work::{Deed, Step};

const LONGEST_FACT: usize = 300;
/// Of each sort, from one tool result. A failing build prints hundreds, and the first ones matter.
const MOST_LINES: usize = 6;

/// A line that starts with one of these is source, which a traceback or a compiler may quote.
const KEYWORDS: [&str; 14] =
    ["raise", "except", "catch", "}", "throw", "if", "class", "def", "return", "import", "from", "with", "#", "//"];
const FAILURES: [&str; 12] = [
    "error",
    "exception",
    "failed",
    "failure",
    "fatal",
    "panic",
    "traceback",
    "denied",
    "not found",
    "no such file",
    "segmentation fault",
    "timed out",
];

/// In the order in which they are given room.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Sort {
    Changed,
    Error,
    Command,
    Read,
    Version,
}

pub struct Fact {
    pub sort: Sort,
    pub text: String,
    /// The message's index in the history.
    pub at: usize,
}

/// Each distinct fact once, at its latest mention, oldest first.
pub fn facts(steps: &[Step]) -> Vec<Fact> {
    let mut facts = Vec::new();
    for step in steps {
        let is_run = step.deeds.iter().any(|deed| matches!(deed, Deed::Run(_)));
        let deeds = step.deeds.iter().filter_map(|deed| match deed {
            Deed::Run(command) => Some((Sort::Command, command.as_str())),
            Deed::Read { path, .. } => (!is_run || step.shows_files()).then_some((Sort::Read, path.as_str())),
            other => other.changed_path().filter(|_| !step.is_refused()).map(|path| (Sort::Changed, path)),
        });
        facts.extend(deeds.map(|(sort, text)| Fact { sort, text: clipped(text, 0, LONGEST_FACT), at: step.at }));
        let Some((at, output)) = step.output.as_ref().map(|output| (output.at, &output.text)) else { continue };
        let errors = errors(step).take(MOST_LINES).map(|found| (Sort::Error, found));
        let versions = output.lines().filter_map(|line| Some((line, version_in(line)?)));
        let versions = versions.filter(|(line, _)| failure_in(line).is_none()).take(MOST_LINES / 2);
        let found = errors.chain(versions.map(|found| (Sort::Version, found)));
        facts.extend(found.map(|(sort, (line, focus))| Fact { sort, text: clipped(line, focus, LONGEST_FACT), at }));
    }
    let mut seen = HashSet::new();
    let mut facts: Vec<Fact> =
        facts.into_iter().rev().filter(|fact| seen.insert((fact.sort, fact.text.clone()))).collect();
    facts.reverse();
    facts
}

pub fn reports_error(step: &Step) -> bool {
    errors(step).next().is_some()
}

/// Each line that reports a failure, with the place of its word. The text of a file reports none, whatever it says.
fn errors(step: &Step) -> impl Iterator<Item = (&str, usize)> {
    let is_source = |line: &str| {
        let first =
            line.trim_start_matches(['>', '+', '-', ' ', '\t']).split([' ', '(', ':']).next().unwrap_or_default();
        let after_number = line.trim_start().trim_start_matches(|c: char| c.is_ascii_digit());
        let is_numbered = after_number.len() < line.trim_start().len()
            && after_number.trim_start_matches(' ').starts_with(['\t', '→', '|']);
        KEYWORDS.contains(&first) || is_numbered
    };
    let output = step.output.as_ref().filter(|_| !step.shows_files()).map_or("", |output| &output.text);
    output.lines().filter_map(|line| Some((line, failure_in(line)?))).filter(move |(line, _)| !is_source(line))
}

/// Where a line reports a failure. Source code and prose mention errors too, so the word must stand out: by its
/// capitals, by a colon or bracket after it, or by being in a short line that is not code.
fn failure_in(line: &str) -> Option<usize> {
    let lower = line.to_ascii_lowercase();
    let is_plain_report = line.len() < 160 && !line.trim_end().ends_with([';', '{', ',', '(']);
    let indent = line.len() - line.trim_start().len();
    let stands_out = |at: usize, word: &str| {
        let is_shouted = !line[at..at + word.len()].contains(char::is_lowercase);
        let is_tally = lower[..at].ends_with(" 0 ") || lower[indent..at].trim_end() == "0";
        !is_tally
            && (is_shouted
                || lower[at + word.len()..].starts_with([':', '[']) && !lower[at + word.len()..].starts_with("::")
                || (is_plain_report && word != "error"))
    };
    FAILURES
        .iter()
        .filter_map(|word| lower.match_indices(word).find(|(at, word)| stands_out(*at, word)).map(|(at, _)| at))
        .min()
}

/// Where a line has three numbers joined by dots.
pub fn version_in(line: &str) -> Option<usize> {
    let runs = line.split(|c: char| !c.is_ascii_digit() && c != '.');
    let version = runs
        .map(|run| run.trim_matches('.'))
        .find(|run| run.split('.').filter(|part| !part.is_empty()).count() == 3)?;
    line.find(version)
}

/// The text, or of a long one the part from a little before `focus`.
pub fn clipped(text: &str, focus: usize, most: usize) -> String {
    if text.trim().len() <= most {
        return text.trim().into();
    }
    let start = text.floor_char_boundary(focus.saturating_sub(most / 4));
    let end = text.floor_char_boundary(start + most);
    format!(
        "{}{}{}",
        if start > 0 { "…" } else { "" },
        text[start..end].trim(),
        if end < text.len() { "…" } else { "" }
    )
}

impl Sort {
    pub const ALL: [Self; 5] = [Self::Changed, Self::Error, Self::Command, Self::Read, Self::Version];

    pub fn heading(self) -> &'static str {
        match self {
            Self::Changed => "Files changed",
            Self::Error => "Error lines",
            Self::Command => "Commands run",
            Self::Read => "Files read",
            Self::Version => "Versions seen",
        }
    }
}
