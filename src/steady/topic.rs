//! The volatile lines of one topic in two forms of a text, and the words for what has become of them.

use std::collections::HashMap;

use super::churn::DATA;
use super::patterns::Line;
use crate::digest::Digest;

/// Lines of up to this many bytes are told whole; more, by their difference if that is shorter.
const TOLD_WHOLE: usize = 400;

pub struct Topic<'a> {
    pub name: &'a str,
    old: Vec<Item<'a>>,
    new: Vec<Item<'a>>,
    /// Only their headings say what they are: they lie under several, or have no name of their own.
    is_split: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Item<'a> {
    text: &'a str,
    /// The last line before it that is not volatile, and how often that had come before.
    heading: Option<(&'a str, usize)>,
    /// A volatile one after that, such as git's "Untracked files:".
    subheading: Option<&'a str>,
}

impl<'a> Topic<'a> {
    pub fn of(name: &'a str, old: &[Line<'a>], new: &[Line<'a>]) -> Self {
        let (old, new) = (items(name, old), items(name, new));
        let mut headings = old.iter().chain(&new).map(|item| item.heading);
        let is_split = name == DATA || headings.next().is_some_and(|first| headings.any(|other| other != first));
        Self { name, old, new, is_split }
    }

    pub fn names(old: &[Line<'a>], new: &[Line<'a>]) -> Vec<&'a str> {
        let mut names: Vec<_> = old.iter().chain(new).filter_map(|line| line.topic).collect();
        names.sort_unstable();
        names.dedup();
        names
    }

    pub fn changed(old: &[Line<'a>], new: &[Line<'a>]) -> Vec<Self> {
        let topics = Self::names(old, new).into_iter().map(|name| Self::of(name, old, new));
        topics.filter(|topic| topic.old_state() != topic.state()).collect()
    }

    pub fn old_state(&self) -> Digest {
        Digest::of_parts(self.lines(&self.old, false))
    }

    pub fn state(&self) -> Digest {
        Digest::of_parts(self.lines(&self.new, false))
    }

    /// What now holds, for a model that may know nothing of the old text.
    pub fn reads(&self, place: &str) -> String {
        match self.lines(&self.new, false).join("\n") {
            whole if whole.is_empty() => format!("The {} in {place} no longer holds.", self.name),
            whole => format!("The {} in {place} now reads:\n{whole}", self.name),
        }
    }

    /// The same, or how it differs from the old text if that is much shorter.
    pub fn update(&self, place: &str) -> String {
        let parts = [("has gained", only_in(&self.new, &self.old)), ("has lost", only_in(&self.old, &self.new))];
        let parts = parts.iter().filter(|(_, items)| !items.is_empty());
        let difference: String =
            parts.map(|(verb, items)| format!("\nIt {verb}:\n{}", self.lines(items, true).join("\n"))).collect();
        let whole = self.lines(&self.new, false).join("\n").len();
        if whole > TOLD_WHOLE && (1..whole).contains(&difference.len()) {
            return format!("The {} in {place} has changed since it was first written.{difference}", self.name);
        }
        self.reads(place)
    }

    /// `is_part` says that the items' own subheadings may not be among them.
    fn lines(&self, items: &[Item<'a>], is_part: bool) -> Vec<String> {
        let mut lines = Vec::new();
        for run in items.chunk_by(|one, next| (one.heading, one.subheading) == (next.heading, next.subheading)) {
            lines.extend(run[0].heading.filter(|_| self.is_split).map(|(text, earlier)| match earlier {
                0 => format!("(after \"{}\")", text.trim()),
                _ => format!("(after \"{}\", number {})", text.trim(), earlier + 1),
            }));
            lines.extend(run[0].subheading.filter(|text| is_part && *text != run[0].text).map(String::from));
            lines.extend(run.iter().map(|item| item.text.to_owned()));
        }
        lines
    }
}

fn items<'a>(name: &str, lines: &[Line<'a>]) -> Vec<Item<'a>> {
    let (mut seen, mut heading, mut subheading, mut items) = (HashMap::new(), None, None, Vec::new());
    for line in lines {
        match (line.topic, &line.fixed) {
            (None, _) => {
                let earlier = seen.entry(line.text).and_modify(|earlier| *earlier += 1).or_insert(0);
                (heading, subheading) = (Some((line.text, *earlier)), None);
            }
            // A line with a value has its place among the fixed lines.
            (Some(topic), Some(_)) if topic == name => {
                items.push(Item { text: line.text, heading: None, subheading: None })
            }
            (Some(topic), None) if topic == name => {
                subheading = if line.text.ends_with(':') && name != DATA { Some(line.text) } else { subheading };
                items.push(Item { text: line.text, heading, subheading });
            }
            _ => {}
        }
    }
    items
}

fn only_in<'a>(one: &[Item<'a>], other: &[Item<'a>]) -> Vec<Item<'a>> {
    let mut other = tally(other.iter().copied());
    one.iter().copied().filter(|item| !take(&mut other, item)).collect()
}

pub fn tally<T: Eq + std::hash::Hash>(items: impl Iterator<Item = T>) -> HashMap<T, usize> {
    let mut counts = HashMap::new();
    items.for_each(|item| *counts.entry(item).or_default() += 1);
    counts
}

pub fn take<T: Eq + std::hash::Hash>(counts: &mut HashMap<T, usize>, item: &T) -> bool {
    counts.get_mut(item).filter(|count| **count > 0).map(|count| *count -= 1).is_some()
}
