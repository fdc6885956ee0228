//! Learns which lines of a system prompt are data: those in a place that the client fills anew turn after turn.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::lists::is_item;
use super::patterns::{LONGEST_LABEL, Line, Patterns};
use super::rules::moved::label_of_word;
use super::{SteadyRequest, is_spelt_alike};
use crate::digest::Digest;
use crate::wire::{ChatRequest, Role};

/// What the model is told that such lines are.
pub const DATA: &str = "changing part";
/// A replacement counts as one, or as this many if it is of all that stands between two tags.
const ENOUGH: usize = 2;
/// Once such lines have been replaced again, they stay data even if a turn passes without a change.
const PROVEN: usize = ENOUGH + 1;

/// In bytes. Less is data only if no more than its values change.
const LEAST: usize = 200;
/// What is headed with these is the person's to tune, however often.
const INSTRUCTIONS: [&str; 5] = ["instruction", "rule", "polic", "persona", "guideline"];

/// For each line, how often its place had been filled anew when it came.
#[derive(Default)]
pub struct Churn(HashMap<Digest, usize>);

/// What lies between two lines that stay.
#[derive(Default)]
struct Gap {
    lines: Vec<Digest>,
    is_tagged: bool,
    /// Its heading does not forbid that it is data.
    may_vary: bool,
    size: usize,
    /// Of its lines without their values.
    form: Digest,
}

impl Churn {
    /// What is known once `new` has followed `earlier`.
    pub fn after(self: &Arc<Self>, earlier: &SteadyRequest, new: &ChatRequest, patterns: &Patterns) -> Arc<Self> {
        // Some clients look things up only for a prompt.
        let is_prompt = new.history().last().is_some_and(|last| last.role == Role::User && !last.is_command);
        let lasting =
            self.0.iter().map(|(name, times)| (*name, *times)).filter(|(_, times)| !is_prompt || *times == PROVEN);
        if is_spelt_alike(earlier.client.head(), new.head()) {
            return if is_prompt && !self.0.is_empty() { Arc::new(Self(lasting.collect())) } else { self.clone() };
        }
        let texts = [&*earlier.client, new, &earlier.request].map(head_text);
        let [before, now, read] = texts.each_ref().map(|text| named(patterns, text));
        let [in_before, in_now, in_read] =
            [&before, &now, &read].map(|lines| HashSet::<Digest>::from_iter(lines.iter().map(|(name, _)| *name)));
        let stays = |name: &Digest| in_before.contains(name) && in_now.contains(name) && !self.0.contains_key(name);

        let mut next: HashMap<_, _> = lasting.filter(|(name, _)| in_now.contains(name)).collect();
        let replaced = self.0.iter().filter(|(name, times)| **times >= ENOUGH && !in_now.contains(name));
        next.extend(replaced.filter(|(name, _)| in_read.contains(name)).map(|(name, _)| (*name, PROVEN)));
        let old_gaps = gaps(&before, stays, patterns);
        for (place, gap) in gaps(&now, stays, patterns) {
            let is_like_data = |old: &&Gap| gap.may_vary && (old.size.min(gap.size) >= LEAST || old.form == gap.form);
            let Some(old) = old_gaps.get(&place).filter(is_like_data) else { continue };
            let times = old.lines.iter().filter_map(|name| self.0.get(name)).max().copied().unwrap_or(0);
            if times < PROVEN && old.lines.iter().all(|name| in_now.contains(name)) {
                continue;
            }
            let is_whole = gap.is_tagged && gap.lines.iter().all(|name| !in_before.contains(name));
            let moving = gap.lines.into_iter().filter(|name| !stays(name));
            next.extend(moving.map(|name| (name, PROVEN.min(times + if is_whole { ENOUGH } else { 1 }))));
        }
        Arc::new(Self(next))
    }

    /// Makes the lines that are data volatile.
    pub(super) fn mark(&self, lines: &mut [Line<'_>], patterns: &Patterns) {
        for line in lines.iter_mut().filter(|line| !self.0.is_empty() && line.topic.is_none()) {
            if self.0.get(&name(patterns, line)) >= Some(&ENOUGH) && patterns.may_vary(line.text) {
                (line.topic, line.fixed) = (Some(DATA), None);
            }
        }
    }
}

fn head_text(request: &ChatRequest) -> String {
    Vec::from_iter(request.head().iter().map(|message| request.text_of(message))).join("\n")
}

fn name(patterns: &Patterns, line: &Line<'_>) -> Digest {
    Digest::of(patterns.without_values(line.text).as_bytes())
}

/// Of a line without its digits, and without a lone word after its label.
fn form(line: &str) -> Digest {
    Digest::of_parts(
        label_of_word(line).unwrap_or(line).split(|c: char| c.is_ascii_digit()).filter(|run| !run.is_empty()),
    )
}

fn named<'a>(patterns: &'a Patterns, text: &'a str) -> Vec<(Digest, Line<'a>)> {
    let lines = patterns.lines(text).into_iter().filter(|line| line.topic.is_none());
    lines.map(|line| (name(patterns, &line), line)).collect()
}

/// By the line above each. A list is not cut up, as some of its items may stay for a while.
fn gaps(lines: &[(Digest, Line<'_>)], stays: impl Fn(&Digest) -> bool, patterns: &Patterns) -> HashMap<Digest, Gap> {
    let (mut gaps, mut above) = (HashMap::<Digest, Gap>::new(), (Digest::default(), ""));
    for (name, line) in lines {
        if !stays(name) || is_item(line) {
            let gap = gaps.entry(above.0).or_insert_with(|| {
                let heading = above.1[..above.1.floor_char_boundary(LONGEST_LABEL)].to_lowercase();
                let is_instruction =
                    heading.ends_with([':', '>']) && INSTRUCTIONS.iter().any(|word| heading.contains(word));
                Gap { may_vary: !is_instruction && patterns.may_vary(&heading), ..Gap::default() }
            });
            gap.lines.push(*name);
            (gap.size, gap.form) = (gap.size + line.text.len(), gap.form.then(form(line.text)));
            continue;
        }
        let text = line.text.trim_start();
        if let Some(gap) = gaps.get_mut(&above.0) {
            gap.is_tagged = above.1.starts_with('<') && !above.1.contains("</") && text.starts_with("</");
        }
        above = (*name, text);
    }
    gaps
}
