//! Leaves a large block off the newest message if the model has read it on an earlier one, and still does.

use serde_json::Value;

use super::rules::Context;
use super::rules::moved::{blocks, label};
use crate::wire::{Role, text_of, untrimmed_text};

/// In bytes. A smaller block is a reminder, which is meant to be near.
pub const LARGE: usize = 512;
/// Each costs a pass over the message.
const MOST_BLOCKS: usize = 32;

pub struct Repeat {
    /// The position of the message that has the block.
    pub first: usize,
    /// Of the newest user message, and its JSON without the block.
    pub at: usize,
    pub json: String,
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
        let lines = ends.map(|end| patterns.lines(end));
        let tagged = ends.iter().zip(&lines).flat_map(|(end, lines)| {
            let offset = |line: &str| line.as_ptr().addr() - end.as_ptr().addr();
            blocks(lines).filter_map(move |block| {
                let last = block.last()?.text;
                Some(&end[offset(block[0].text)..offset(last) + last.len()])
            })
        });
        let since: Vec<_> = earlier().take_while(|at| *at > first).map(|at| old.text_of(&old.history()[at])).collect();
        // Another of its kind has come since, and would be the last word.
        let is_replaced = |block: &str| since.iter().any(|text| text.contains(kind(block)));

        let mut message = new.value_of(&new.history()[at]);
        let (length, text) = (untrimmed_text(&message).len(), text_of(&message));
        // What has grown, or what the person quotes, is not the block.
        let is_in_place = [text.starts_with(&read[..start]), text.ends_with(&read[start + own.len()..])];
        let ends = ends.into_iter().zip(is_in_place).filter_map(|(end, is_in_place)| is_in_place.then_some(end));
        let large = ends.chain(tagged).filter(|block| block.len() >= LARGE).take(MOST_BLOCKS);
        for block in large.filter(|block| !is_replaced(block) && text.matches(block).count() == 1) {
            remove(&mut message, block);
        }
        let is_thinned = untrimmed_text(&message).len() < length && !text_of(&message).is_empty();
        is_thinned.then(|| Self { first, at, json: message.to_string() })
    }
}

/// How any block starts that could take this one's place.
fn kind(block: &str) -> &str {
    let line = block.lines().next().unwrap_or_default().trim();
    if line.starts_with('<') { line.split(['>', ' ']).next() } else { label(line) }.unwrap_or(line)
}

fn remove(message: &mut Value, block: &str) {
    let is_on_own_lines = |(before, after): &(&str, &str)| {
        (before.is_empty() || before.ends_with('\n')) && (after.is_empty() || after.starts_with(['\n', '\r']))
    };
    let without = |text: &mut Value| {
        if let Some((before, after)) = text.as_str().and_then(|text| text.split_once(block)).filter(is_on_own_lines) {
            *text = [before, after].concat().trim().into();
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
