//! Facts drawn from tool traffic by code, so that no summary can lose or bend them.

use std::collections::HashSet;

use serde_json::Value;

use crate::wire::text_of;

const LONGEST_FACT: usize = 300;
/// Of each sort, from one tool result. A failing build prints hundreds, and the first ones matter.
const MOST_LINES: usize = 6;

const PATH_KEYS: [&str; 7] = ["path", "filepath", "file", "filename", "targetfile", "absolutepath", "notebookpath"];
const COMMAND_KEYS: [&str; 3] = ["command", "cmd", "script"];
const CHANGING: [&str; 12] =
    ["write", "edit", "patch", "create", "replace", "insert", "delete", "remove", "move", "rename", "save", "append"];
const LOOKING: [&str; 2] = ["view", "read"];
const PATCH_HEADINGS: [&str; 4] = ["*** Update File: ", "*** Add File: ", "*** Delete File: ", "+++ b/"];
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
pub fn facts(messages: impl Iterator<Item = (usize, Value)>) -> Vec<Fact> {
    let mut facts = Vec::new();
    for (at, message) in messages {
        let mut found: Vec<_> = message["tool_calls"]
            .as_array()
            .into_iter()
            .flatten()
            .flat_map(|call| of_call(&call["function"]))
            .collect();
        if matches!(message["role"].as_str(), Some("tool" | "function")) {
            found.extend(of_result(&text_of(&message)));
        }
        facts.extend(found.into_iter().map(|(sort, text)| Fact { sort, text, at }));
    }
    let mut seen = HashSet::new();
    let mut facts: Vec<Fact> =
        facts.into_iter().rev().filter(|fact| seen.insert((fact.sort, fact.text.clone()))).collect();
    facts.reverse();
    facts
}

/// Agents name their tools differently, so this goes by the words in names and keys.
fn of_call(function: &Value) -> Vec<(Sort, String)> {
    let parsed = function["arguments"].as_str().and_then(|text| serde_json::from_str::<Value>(text).ok());
    let arguments = parsed.as_ref().unwrap_or(&function["arguments"]).as_object().into_iter().flatten();
    let words = |value: &Value| match value {
        Value::Array(parts) => parts.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(" "),
        other => other.as_str().unwrap_or_default().to_owned(),
    };
    let arguments: Vec<_> =
        arguments.map(|(key, value)| (key.to_lowercase().replace(['_', '-'], ""), words(value))).collect();
    let under = |keys: &'static [&str]| {
        arguments.iter().filter(|(key, text)| keys.contains(&key.as_str()) && !text.is_empty()).map(|(_, text)| text)
    };
    // Beside a path, a one-word command is an editor's verb.
    let verb = under(&COMMAND_KEYS).find(|verb| !verb.contains(' ') && under(&PATH_KEYS).next().is_some());
    let action = verb.map_or(function["name"].as_str().unwrap_or_default(), String::as_str).to_lowercase();
    let is_change =
        CHANGING.iter().any(|word| action.contains(word)) && !LOOKING.iter().any(|word| action.starts_with(word));

    let paths = under(&PATH_KEYS).map(|path| (if is_change { Sort::Changed } else { Sort::Read }, clipped(path, 0)));
    let commands = under(&COMMAND_KEYS).filter(|_| verb.is_none()).map(|command| (Sort::Command, clipped(command, 0)));
    let lines = arguments.iter().flat_map(|(_, text)| text.lines());
    let patched = lines.filter_map(|line| PATCH_HEADINGS.iter().find_map(|heading| line.strip_prefix(heading)));
    paths.chain(commands).chain(patched.map(|path| (Sort::Changed, clipped(path, 0)))).collect()
}

fn of_result(text: &str) -> Vec<(Sort, String)> {
    let errors = text.lines().filter_map(|line| Some((Sort::Error, clipped(line, failure_in(line)?))));
    let versions = text.lines().filter(|line| failure_in(line).is_none());
    let versions = versions.filter_map(|line| Some((Sort::Version, clipped(line, version_in(line)?))));
    errors.take(MOST_LINES).chain(versions.take(MOST_LINES / 2)).collect()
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
fn clipped(text: &str, focus: usize) -> String {
    if text.trim().len() <= LONGEST_FACT {
        return text.trim().into();
    }
    let start = text.floor_char_boundary(focus.saturating_sub(LONGEST_FACT / 4));
    let end = text.floor_char_boundary(start + LONGEST_FACT);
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
