//! What the model is told when a text that it has read stays in the prompt although the client has changed it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::patterns::Line;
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
    subject: Subject,
    pub text: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Subject {
    /// These lines were added, each after so many of the old.
    Added(Vec<Digest>),
    /// The lines of a volatile topic now have this digest.
    Topic(String, Digest),
}

/// One text as the model has read it and as the client now has it.
pub(super) struct Revision<'a> {
    pub old: &'a [Line<'a>],
    pub new: &'a [Line<'a>],
    pub place: Option<usize>,
    pub at: usize,
}

impl Update {
    /// The topic that it tells of, and the digest of that topic's lines.
    pub(super) fn topic(&self) -> Option<(&str, Digest)> {
        self.subject.topic()
    }

    /// Whether it tells of this volatile topic in the message at this position.
    pub fn is_about(&self, (place, topic): (usize, Digest)) -> bool {
        self.place == Some(place) && self.topic().is_some_and(|(name, _)| Digest::of(name) == topic)
    }

    /// One note for these updates, without those that a later one replaces.
    pub fn note(updates: &[Arc<Self>]) -> Option<String> {
        let mut topics = Vec::new();
        let mut texts: Vec<&str> = Vec::new();
        for update in updates.iter().rev() {
            if let Subject::Topic(topic, _) = &update.subject {
                if topics.contains(&(update.place, topic)) {
                    continue;
                }
                topics.push((update.place, topic));
            }
            texts.push(&update.text);
        }
        texts.reverse();
        (!texts.is_empty()).then(|| texts.join("\n"))
    }
}

impl Revision<'_> {
    /// What the model must be told beyond `told` to know the new text. `None` if a line has been removed or reworded,
    /// or if one is added that `may_add` refuses.
    pub fn updates(&self, told: &[Arc<Update>], may_add: impl Fn(&Line<'_>) -> bool) -> Option<Vec<Update>> {
        let told: Vec<&Subject> = told.iter().filter(|u| u.place == self.place).map(|u| &u.subject).collect();
        let mut updates = self.additions(&told, may_add)?;
        let mut topics = Topic::names(self.old, self.new);
        topics.extend(told.iter().filter_map(|subject| subject.topic()).map(|(topic, _)| topic));
        topics.sort_unstable();
        topics.dedup();
        updates.extend(topics.into_iter().filter_map(|topic| self.on_topic(topic, &told)));
        Some(updates)
    }

    fn additions(&self, told: &[&Subject], may_add: impl Fn(&Line<'_>) -> bool) -> Option<Vec<Update>> {
        let told =
            told.iter().filter_map(|subject| if let Subject::Added(lines) = subject { Some(lines) } else { None });
        let mut known = tally(told.flatten().copied());
        let mut old = self.old.iter().filter_map(|line| line.fixed.as_ref()).peekable();
        let (mut added, mut passed) = (Vec::new(), 0_u64);
        for (index, line) in self.new.iter().enumerate().filter(|(_, line)| line.fixed.is_some()) {
            if old.next_if(|old| Some(*old) == line.fixed.as_ref()).is_some() {
                passed += 1;
            } else if line.topic.is_none() {
                // The same words under another heading are another rule.
                let digest = Digest::of_parts([&passed.to_le_bytes(), line.text.as_bytes()]);
                may_add(line).then_some(())?;
                added.extend((!take(&mut known, &digest)).then_some((index, digest)));
            }
        }
        // To take back an addition is to remove an instruction.
        if old.next().is_some() || known.values().any(|left| *left > 0) {
            return None;
        }
        let runs = added.chunk_by(|one, next| one.0 + 1 == next.0).map(|run| {
            let lines: Vec<&str> = run.iter().map(|(index, _)| self.new[*index].text).collect();
            let after = self.new[..run[0].0].iter().rfind(|line| line.topic.is_none()).map(|line| line.text.trim());
            let after = after.map_or("near its start".into(), |line| {
                format!("after \"{}\"", &line[line.ceil_char_boundary(line.len().saturating_sub(LANDMARK))..])
            });
            let text = format!("Added to {}, {after}:\n{}", self.name(), lines.join("\n"));
            self.update(Subject::Added(run.iter().map(|(_, digest)| *digest).collect()), text)
        });
        Some(runs.collect())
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
