//! The latest known text of each file. A newer read or edit replaces what it covers.

use std::collections::{HashMap, HashSet};

use super::listing::{self, Listing};
use super::{Deed, Step};

/// Lines this near to an edit are likely to be quoted by the next.
const NEAR: usize = 10;
/// Whoever reads no more lines than this at once is after those very lines.
const NARROW: f32 = 60.0;
/// A command with one of these may change any file that it names.
const REWRITING: [&str; 9] = ["sed -i", "perl ", "checkout", "restore", "mv ", "cp ", "rm ", ">", "--write"];

#[derive(Default)]
pub struct Files {
    pub all: Vec<File>,
    by_name: HashMap<String, Vec<usize>>,
}

#[derive(Default)]
pub struct File {
    /// The longest form in which it has been named.
    pub path: String,
    pub passages: Vec<Passage>,
    /// How much it has been worked on, and how lately.
    pub heat: f32,
    /// It may have changed in a way that the history does not show.
    pub is_doubtful: bool,
}

pub struct Passage {
    /// The number of its first line.
    pub from: Option<usize>,
    pub lines: Vec<Line>,
}

pub struct Line {
    pub text: String,
    pub heat: f32,
}

impl Files {
    /// `weight` is less for an older step.
    pub fn take_in(&mut self, step: &Step, weight: f32) {
        let (output, is_done) = (step.output(), !step.is_refused());
        for deed in &step.deeds {
            match deed {
                // What was taken out of the conversation must not come back, but its effects remain.
                _ if step.result.is_none() => {
                    deed.changed_path().into_iter().for_each(|path| self.file(path).passages.clear())
                }
                Deed::Edit { path, old, .. } if !is_done => self.file(path).warm_near(old, weight),
                Deed::Run(command) => self.doubt(command),
                _ if !is_done => {}
                Deed::Read { path, from } => self.show(Some(path), listing::read(output, *from), weight),
                Deed::Search { path } => self.show(path.as_deref(), listing::found(output), weight),
                Deed::Write { path, text } => {
                    self.file(path).passages.clear();
                    self.show(
                        Some(path),
                        vec![Listing { path: None, from: Some(1), lines: text.lines().collect() }],
                        weight,
                    );
                }
                Deed::Edit { path, old, new } => self.file(path).edit(old, new, weight),
                Deed::Change { path } => self.file(path).passages.clear(),
            }
        }
        if let ([Deed::Edit { path, .. } | Deed::Change { path }], true) = (&step.deeds[..], is_done) {
            self.show(Some(path), listing::found(output), weight / 2.0);
        }
    }

    /// Of a step that the model still sees: it says where the work is, and changes no text.
    pub fn look_ahead(&mut self, step: &Step, weight: f32) {
        for deed in &step.deeds {
            match deed {
                Deed::Edit { path, old, .. } => self.file(path).warm_near(old, weight),
                Deed::Write { path, .. } | Deed::Change { path } => self.file(path).passages.clear(),
                Deed::Read { path, .. } | Deed::Search { path: Some(path) } => self.file(path).heat += weight,
                _ => {}
            }
        }
    }

    fn show(&mut self, asked: Option<&str>, listings: Vec<Listing<'_>>, weight: f32) {
        let count = listings.len() as f32;
        for Listing { path, from, lines } in listings {
            let Some(file) = path.or(asked).map(|path| self.file(path)) else { continue };
            file.heat += weight / count;
            file.replace(from, &lines, weight * (NARROW / lines.len() as f32).min(1.0).sqrt());
        }
    }

    fn doubt(&mut self, command: &str) {
        let line = command.lines().next().unwrap_or_default().replace("2>", "");
        if REWRITING.iter().any(|verb| line.contains(verb)) {
            let named = line.split([' ', '/', '"', '\'']).filter_map(|name| self.by_name.get(name)).flatten();
            named.for_each(|index| self.all[*index].is_doubtful = true);
        }
    }

    /// Agents name a file now by its whole path and now by the end of that.
    fn file(&mut self, path: &str) -> &mut File {
        let path = path.trim().trim_start_matches("./");
        let ends_with = |long: &str, short: &str| {
            long.strip_suffix(short).is_some_and(|rest| rest.is_empty() || rest.ends_with('/'))
        };
        let namesakes = self.by_name.entry(path.rsplit('/').next().unwrap_or(path).into()).or_default();
        let is_alike =
            |index: &&usize| ends_with(&self.all[**index].path, path) || ends_with(path, &self.all[**index].path);
        let alike = Vec::from_iter(namesakes.iter().filter(is_alike).copied());
        let same = alike.iter().copied().find(|index| self.all[*index].path == path);
        // A bare name may be that of any folder's file.
        let index = same
            .or(alike.first().copied().filter(|_| alike.len() == 1 && (path.contains('/') || namesakes.len() == 1)));
        let index = index.unwrap_or_else(|| {
            namesakes.push(self.all.len());
            self.all.push(File::default());
            self.all.len() - 1
        });
        let file = &mut self.all[index];
        file.path = if file.path.len() < path.len() { path.into() } else { std::mem::take(&mut file.path) };
        file
    }
}

impl File {
    fn replace(&mut self, from: Option<usize>, texts: &[&str], heat: f32) {
        let earlier: HashMap<&str, f32> = self.lines().map(|line| (line.text.as_str(), line.heat)).collect();
        let is_telling = |text: &str| text.trim().len() > 8;
        let line = |text: &&str| Line {
            text: (*text).into(),
            heat: heat + earlier.get(text).filter(|_| is_telling(text)).unwrap_or(&0.0),
        };
        let new = Passage { from, lines: texts.iter().map(line).collect() };
        let known: HashSet<&str> = texts.iter().copied().collect();
        for old in std::mem::take(&mut self.passages) {
            // Lines are numbered anew by every change, so text in common says best where the two meet.
            let offset = old.offset_of(texts).or_else(|| Some(from? as isize - old.from? as isize));
            let is_covered = old.lines.iter().all(|line| known.contains(line.text.as_str()) || !is_telling(&line.text));
            match offset {
                _ if is_covered || (old.from.is_none() && from == Some(1) && texts.len() as f32 > NARROW) => {}
                Some(offset) => self.passages.extend(old.without(offset, texts.len())),
                None => self.passages.push(old),
            }
        }
        self.is_doubtful &= !self.passages.is_empty();
        self.passages.push(new);
        self.passages.sort_by_key(|passage| passage.from.unwrap_or(usize::MAX));
    }

    fn edit(&mut self, old: &str, new: &str, weight: f32) {
        self.warm_near(old, weight);
        let found = self.passages.iter().enumerate().find_map(|(index, passage)| Some((index, passage.find(old)?)));
        let Some((index, (range, before, after))) = found else {
            // A part of the old text may be known, and is outdated now.
            let gone: HashSet<_> =
                old.lines().map(str::trim).filter(|line| line.len() > 16 && !new.contains(line)).collect();
            self.passages.retain(|passage| passage.lines.iter().all(|line| !gone.contains(line.text.trim())));
            self.is_doubtful |= old.is_empty();
            let lines = new.lines().map(|text| Line { text: text.into(), heat: 2.0 * weight });
            return self.passages.push(Passage { from: None, lines: lines.collect() });
        };
        let (text, passage) = ([before.as_str(), new, &after].concat(), &mut self.passages[index]);
        let heat = passage.lines[range.clone()].iter().map(|line| line.heat).fold(0.0, f32::max) + weight;
        let lines = Vec::from_iter(text.split('\n').map(|text| Line { text: text.into(), heat }));
        let (growth, start) = (lines.len() as isize - range.len() as isize, passage.from);
        passage.lines.splice(range, lines);
        let later = self.passages.iter_mut().filter(|other| start.is_some() && other.from > start);
        later.for_each(|other| other.from = other.from.map(|from| from.saturating_add_signed(growth)));
    }

    fn warm_near(&mut self, text: &str, weight: f32) {
        self.heat += weight;
        for passage in &mut self.passages {
            let Some((range, ..)) = passage.find(text) else { continue };
            let near = range.start.saturating_sub(NEAR)..passage.lines.len().min(range.end + NEAR);
            passage.lines[near].iter_mut().for_each(|line| line.heat += weight);
        }
    }

    pub fn lines(&self) -> impl Iterator<Item = &Line> {
        self.passages.iter().flat_map(|passage| &passage.lines)
    }
}

impl Passage {
    /// The lines that have `text`, and what they have before and after it.
    fn find(&self, text: &str) -> Option<(std::ops::Range<usize>, String, String)> {
        let (whole, text) =
            (Vec::from_iter(self.lines.iter().map(|line| line.text.as_str())).join("\n"), text.replace("\r\n", "\n"));
        let (before, after) = whole.split_once(&text).filter(|_| !text.is_empty())?;
        let first = before.matches('\n').count();
        let (before, after) = (before.rsplit('\n').next()?, after.split('\n').next()?);
        Some((first..first + text.matches('\n').count() + 1, before.into(), after.into()))
    }

    /// Where in it these lines start, by the first long one that each has once.
    fn offset_of(&self, texts: &[&str]) -> Option<isize> {
        fn once<'a>(texts: impl Iterator<Item = &'a str>) -> HashMap<&'a str, Option<usize>> {
            let mut places = HashMap::new();
            for (at, text) in texts.enumerate().filter(|(_, text)| text.trim().len() > 24) {
                places.entry(text).and_modify(|place| *place = None).or_insert(Some(at));
            }
            places
        }
        let (own, other) = (once(self.lines.iter().map(|line| line.text.as_str())), once(texts.iter().copied()));
        let offset = |text: &&str| Some((*own.get(text)?)? as isize - (*other.get(text)?)? as isize);
        // One such line may be a coincidence.
        let offsets = Vec::from_iter(texts.iter().filter_map(offset));
        offsets.windows(2).find(|pair| pair[0] == pair[1]).map(|pair| pair[0])
    }

    /// What is left on either side of `count` lines from this offset.
    fn without(mut self, offset: isize, count: usize) -> impl Iterator<Item = Self> {
        let [start, end] = [offset, offset + count as isize].map(|at| (at.max(0) as usize).min(self.lines.len()));
        let after = Self { from: self.from.map(|from| from + end), lines: self.lines.split_off(end) };
        self.lines.truncate(start);
        [self, after].into_iter().filter(|part| !part.lines.is_empty())
    }
}
