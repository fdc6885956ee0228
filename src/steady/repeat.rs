//! Leaves a large block off the newest message if the model has read it on an earlier one, and still does. Of one in tags
//! that has changed a little, it leaves the difference.

use serde_json::Value;

use super::patterns::{Line, Patterns};
use super::rules::Context;
use super::rules::moved::{blocks, label};
use super::topic::{take, tally};
use super::withdrawal::is_masked;
use crate::wire::{Role, text_of, untrimmed_text};

/// In bytes. A smaller block is a reminder, which is meant to be near.
pub const LARGE: usize = 512;
/// Each costs a pass over the message.
const MOST_BLOCKS: usize = 32;
/// A block is given by its difference while that is no more than one part in this many.
const MOST_CHANGED: usize = 4;
const ABRIDGED: &str = "As in the last full block with this tag";

pub struct Repeat {
    /// The position of the message that has the block.
    pub first: usize,
    /// Of the newest user message, and its JSON without the block.
    pub at: usize,
    pub json: String,
    /// It has a block's difference in that block's place.
    pub is_abridged: bool,
}

impl Repeat {
    pub fn find(context: &Context<'_>) -> Option<Self> {
        let Context { old, new, patterns, .. } = context;
        let at = new.history().iter().rposition(|message| message.role == Role::User)?;
        let earlier = || (0..at.min(old.history().len())).rev().filter(|at| old.history()[*at].role == Role::User);
        let has_more = |at: &usize| old.history()[*at].weight >= new.history()[*at].weight + LARGE;
        let first = earlier().find(has_more).filter(|first| patterns.hold.moved && !context.is_folded(*first))?;

        let (read, own) = (old.text_of(&old.history()[first]), new.text_of(&new.history()[first]));
        let start = if read.starts_with(&own) { 0 } else { read.rfind(&own)? };
        let ends = [read[..start].trim(), read[start + own.len()..].trim()];
        let tagged = Vec::from_iter(ends.into_iter().flat_map(|end| large_blocks(end, patterns)));
        let since: Vec<_> = earlier().take_while(|at| *at > first).map(|at| old.text_of(&old.history()[at])).collect();
        // Another of its kind has come since, and would be the last word.
        let is_replaced = |block: &str| since.iter().any(|text| text.contains(kind(block)));

        let mut message = new.value_of(&new.history()[at]);
        let (length, text) = (untrimmed_text(&message).len(), text_of(&message));
        // What has grown, or what the person quotes, is not the block.
        let is_in_place = [text.starts_with(&read[..start]), text.ends_with(&read[start + own.len()..])];
        let ends = ends.into_iter().zip(is_in_place).filter_map(|(end, is_in_place)| is_in_place.then_some(end));
        let large = ends.filter(|block| block.len() >= LARGE).chain(tagged.iter().copied());
        for block in large.filter(|block| !is_replaced(block) && text.matches(block).count() == 1) {
            replace(&mut message, block, "");
        }
        let (rest, mut is_abridged) = (text_of(&message), false);
        for new in large_blocks(&rest, patterns) {
            let opening = new.lines().next().unwrap_or_default();
            let is_sole = |text: &str| text.matches(opening).count() == 1;
            let is_last_full = since.iter().all(|text| !text.contains(kind(new)) || text.contains(ABRIDGED));
            let old =
                tagged.iter().find(|old| old.starts_with(opening) && is_last_full && is_sole(&read) && is_sole(&rest));
            if let Some(difference) = old.and_then(|old| abridged(old, new)) {
                replace(&mut message, new, &difference);
                is_abridged = true;
            }
        }
        let is_thinned = untrimmed_text(&message).len() < length && !text_of(&message).is_empty();
        is_thinned.then(|| Self { first, at, json: message.to_string(), is_abridged })
    }
}

fn large_blocks<'a>(text: &'a str, patterns: &Patterns) -> Vec<&'a str> {
    let offset = |line: &Line<'_>| line.text.as_ptr().addr() - text.as_ptr().addr();
    let lines = patterns.lines(text);
    let found = blocks(&lines)
        .filter_map(|block| Some(&text[offset(&block[0])..block.last().map(|last| offset(last) + last.text.len())?]));
    found.filter(|block| block.len() >= LARGE).take(MOST_BLOCKS).collect()
}

/// `new`'s tags, around how it differs from `old`.
fn abridged(old: &str, new: &str) -> Option<String> {
    let only_in = |one: &str, other: &str| {
        let mut other = tally(other.lines());
        String::from_iter(one.lines().filter(|line| !take(&mut other, line)).flat_map(|line| [line, "\n"]))
    };
    let parts = [("Without these lines:\n", only_in(old, new)), ("With these lines:\n", only_in(new, old))];
    let difference: String =
        parts.iter().filter(|(_, lines)| !lines.is_empty()).flat_map(|(heading, lines)| [*heading, lines]).collect();
    let is_told = (old == new || !difference.is_empty()) && !old.contains(ABRIDGED) && !is_masked(old, new);
    let (opening, closing) = new.lines().next().zip(new.lines().skip(1).last())?;
    (is_told && difference.len() * MOST_CHANGED <= new.len())
        .then(|| format!("{opening}\n{ABRIDGED}.\n{difference}{closing}"))
}

/// How any block starts that could take this one's place.
fn kind(block: &str) -> &str {
    let line = block.lines().next().unwrap_or_default().trim();
    if line.starts_with('<') { line.split(['>', ' ']).next() } else { label(line) }.unwrap_or(line)
}

fn replace(message: &mut Value, block: &str, by: &str) {
    let is_on_own_lines = |(before, after): &(&str, &str)| {
        (before.is_empty() || before.ends_with('\n')) && (after.is_empty() || after.starts_with(['\n', '\r']))
    };
    let without = |text: &mut Value| {
        if let Some((before, after)) = text.as_str().and_then(|text| text.split_once(block)).filter(is_on_own_lines) {
            *text = [before, by, after].concat().trim().into();
        }
    };
    match message.get_mut("content") {
        Some(Value::Array(parts)) => {
            parts.iter_mut().filter_map(|part| part.get_mut("text")).for_each(without);
            parts.retain(|part| part["text"] != "");
        }
        Some(text) => without(text),
        None => {}
    }
}
