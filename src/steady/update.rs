//! What the model is told when a text that it has read stays in the prompt although the client has changed it.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::churn::DATA;
use super::patterns::{Line, Patterns};
use super::topic::{Topic, take, tally};
use crate::digest::Digest;

/// How much of the line before an addition is quoted.
const LANDMARK: usize = 60;

/// Stored as JSON, so its shape is part of the stored format.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Update {
    /// The position in the history at whose end it is told.
    pub at: usize,
    /// The position of the message that has changed; `None` for the head.
    pub place: Option<usize>,
    pub(super) subject: Subject,
    pub text: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Subject {
    /// These lines were added, each after so many of the old.
    Added(Vec<Digest>),
    /// The lines of a volatile topic now have this digest.
    Topic(String, Digest),
    /// The line that follows so many of the old has other values, and now this digest.
    Value(u64, Digest),
    /// The tool of this name now has this digest, or is gone.
    Tool(String, Option<Digest>),
    /// A block that has moved on says something else now.
    Ended,
}

/// One text as the model has read it and as the client now has it.
pub(super) struct Revision<'a> {
    pub old: &'a [Line<'a>],
    pub new: &'a [Line<'a>],
    pub place: Option<usize>,
    pub at: usize,
    pub patterns: &'a Patterns,
}

impl Update {
    /// The topic that it tells of, and the digest of that topic's lines.
    pub(super) fn topic(&self) -> Option<(&str, Digest)> {
        self.subject.topic()
    }

    /// Whether it is about the lines of the head or of the message at its place.
    pub(super) fn is_of_text(&self) -> bool {
        !matches!(self.subject, Subject::Tool(..) | Subject::Ended)
    }

    pub(super) fn tool(&self) -> Option<(&str, Option<Digest>)> {
        if let Subject::Tool(name, state) = &self.subject { Some((name, *state)) } else { None }
    }

    /// Whether it tells of this volatile topic in the message at this position.
    pub fn is_about(&self, (place, topic): (usize, Digest)) -> bool {
        self.place == Some(place) && self.topic().is_some_and(|(name, _)| Digest::of(name) == topic)
    }

    /// One note for these updates, without those that a later one replaces.
    pub fn note(updates: &[Arc<Self>]) -> Option<String> {
        let mut subjects = HashSet::new();
        let is_last = |update: &&Arc<Self>| match &update.subject {
            Subject::Added(_) => true,
            Subject::Ended => subjects.insert((None, Digest::default())),
            Subject::Topic(topic, _) => subjects.insert((update.place, Digest::of(topic))),
            Subject::Tool(name, _) => subjects.insert((None, Digest::of_parts(["tool", name]))),
            Subject::Value(line, _) => subjects.insert((update.place, Digest::of(line.to_le_bytes()))),
        };
        let mut texts: Vec<&str> = updates.iter().rev().filter(is_last).map(|update| update.text.as_str()).collect();
        texts.reverse();
        (!texts.is_empty()).then(|| texts.join("\n"))
    }
}

impl Revision<'_> {
    /// What the model must be told beyond `told` to know the new text. `None` if a line has been removed or reworded,
    /// or if one that `may_add` refuses is added or has other values.
    pub fn updates(&self, told: &[Arc<Update>], may_add: impl Fn(&Line<'_>) -> bool) -> Option<Vec<Update>> {
        let told: Vec<&Subject> = told.iter().filter(|u| u.place == self.place).map(|u| &u.subject).collect();
        let mut updates = self.on_fixed_lines(&told, may_add)?;
        let mut topics = Topic::names(self.old, self.new);
        topics.extend(told.iter().filter_map(|subject| subject.topic()).map(|(topic, _)| topic));
        topics.sort_unstable();
        topics.dedup();
        updates.extend(topics.into_iter().filter_map(|topic| self.on_topic(topic, &told)));
        Some(updates)
    }

    fn on_fixed_lines(&self, told: &[&Subject], may_add: impl Fn(&Line<'_>) -> bool) -> Option<Vec<Update>> {
        let (mut known, mut values) = (HashMap::new(), HashMap::new());
        for subject in told {
            match subject {
                Subject::Added(lines) => lines.iter().for_each(|line| *known.entry(*line).or_default() += 1),
                Subject::Value(line, state) => _ = values.insert(*line, *state),
                Subject::Topic(..) | Subject::Tool(..) | Subject::Ended => {}
            }
        }
        // A line keeps its number when it is found to be data.
        let old = (0_u64..).zip(self.old.iter().filter(|line| line.fixed.is_some() || line.topic == Some(DATA)));
        let mut old = old.filter_map(|(number, line)| Some((number, line.fixed.as_deref()?))).peekable();
        let new =
            || self.new.iter().enumerate().filter_map(|(index, line)| Some((index, line, line.fixed.as_deref()?)));
        let mut left = tally(new().map(|(.., fixed)| fixed));
        let (mut added, mut updates, mut passed) = (Vec::new(), Vec::new(), 0_u64);
        for (index, line, fixed) in new() {
            let has_other_values = |old: &str| {
                left.get(old).is_none_or(|count| *count == 0)
                    && self.patterns.without_values(old) == self.patterns.without_values(fixed)
                    && may_add(line)
            };
            if let Some((number, old)) = old.next_if(|(_, old)| *old == fixed || has_other_values(old)) {
                passed = number + 1;
                if values.get(&number).map_or(old != fixed, |told| *told != Digest::of(fixed)) {
                    let text =
                        format!("A line of {}, {}, now reads:\n{}", self.name(), self.place_of(index), line.text);
                    updates.push(self.update(Subject::Value(number, Digest::of(fixed)), text));
                }
            } else if line.topic.is_none() {
                // The same words under another heading are another rule.
                let digest = Digest::of_parts([&passed.to_le_bytes(), line.text.as_bytes()]);
                may_add(line).then_some(())?;
                added.extend((!take(&mut known, &digest)).then_some((index, digest)));
            }
            take(&mut left, &fixed);
        }
        // To take back an addition is to remove an instruction.
        if old.next().is_some() || known.values().any(|left| *left > 0) {
            return None;
        }
        updates.extend(added.chunk_by(|one, next| one.0 + 1 == next.0).map(|run| {
            let lines: Vec<&str> = run.iter().map(|(index, _)| self.new[*index].text).collect();
            let text = format!("Added to {}, {}:\n{}", self.name(), self.place_of(run[0].0), lines.join("\n"));
            self.update(Subject::Added(run.iter().map(|(_, digest)| *digest).collect()), text)
        }));
        Some(updates)
    }

    fn place_of(&self, index: usize) -> String {
        let after = self.new[..index].iter().rfind(|line| line.topic.is_none()).map(|line| line.text.trim());
        after.map_or("near its start".into(), |line| {
            format!("after \"{}\"", &line[line.ceil_char_boundary(line.len().saturating_sub(LANDMARK))..])
        })
    }

    fn on_topic(&self, name: &str, told: &[&Subject]) -> Option<Update> {
        let topic = Topic::of(name, self.old, self.new);
        let last_told = told.iter().rev().filter_map(|subject| subject.topic()).find(|(told, _)| *told == name);
        let is_known = topic.state() == last_told.map_or_else(|| topic.old_state(), |(_, state)| state);
        (!is_known).then(|| self.update(Subject::Topic(name.into(), topic.state()), topic.update(self.name())))
    }

    fn name(&self) -> &'static str {
        if self.place.is_none() { "the system prompt" } else { "the opening context" }
    }

    fn update(&self, subject: Subject, text: String) -> Update {
        Update { at: self.at, place: self.place, subject, text }
    }
}

impl Subject {
    fn topic(&self) -> Option<(&str, Digest)> {
        if let Self::Topic(topic, state) = self { Some((topic, *state)) } else { None }
    }
}
