//! The known text of one file. A newer read or edit replaces what it covers.

use std::collections::{HashMap, HashSet};

/// Lines this near to an edit are likely to be quoted by the next.
const NEAR: usize = 10;
/// Each read and edit costs a pass over them all, so the coldest go.
const MOST_PASSAGES: usize = 48;

#[derive(Default)]
pub struct File {
    /// From the root, if it has ever been named so.
    pub path: String,
    /// The relative path by which it has been named.
    pub(super) alias: Option<String>,
    pub passages: Vec<Passage>,
    /// How much it has been worked on, and how lately.
    pub heat: f32,
    /// It has been written, or the agent has come back to it.
    pub is_in_work: bool,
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

impl File {
    pub(super) fn replace(&mut self, from: Option<usize>, texts: &[&str], heat: f32, is_whole: bool) {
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
                _ if is_covered || is_whole => {}
                Some(offset) => self.passages.extend(old.without(offset, texts.len())),
                None => self.passages.push(old),
            }
        }
        self.is_doubtful &= !self.passages.is_empty();
        self.add(new);
    }

    fn add(&mut self, passage: Passage) {
        let heat = |passage: &Passage| passage.lines.iter().map(|line| line.heat).fold(0.0, f32::max);
        if self.passages.len() >= MOST_PASSAGES {
            self.passages.sort_by(|a, b| heat(b).total_cmp(&heat(a)));
            self.passages.truncate(MOST_PASSAGES * 3 / 4);
        }
        self.passages.push(passage);
        self.passages.sort_by_key(|passage| passage.from.unwrap_or(usize::MAX));
    }

    pub(super) fn replace_everywhere(&mut self, old: &str, new: &str, weight: f32) {
        if old.is_empty() || old.contains('\n') || new.contains('\n') {
            return self.edit(old, new, weight);
        }
        self.warm_near(old, weight);
        let lines = self.passages.iter_mut().flat_map(|passage| &mut passage.lines);
        lines.filter(|line| line.text.contains(old)).for_each(|line| line.text = line.text.replace(old, new));
    }

    pub(super) fn edit(&mut self, old: &str, new: &str, weight: f32) {
        self.warm_near(old, weight);
        // Where it stands twice, nothing here says which was meant.
        if !old.is_empty() && self.passages.iter().map(|passage| passage.text().matches(old).count()).sum::<usize>() > 1
        {
            self.passages.retain(|passage| !passage.text().contains(old));
        }
        let found = self.passages.iter().enumerate().find_map(|(index, passage)| Some((index, passage.find(old)?)));
        let Some((index, (range, before, after))) = found else {
            // A part of the old text may be known, and is outdated now.
            let gone: HashSet<_> =
                old.lines().map(str::trim).filter(|line| line.len() > 16 && !new.contains(line)).collect();
            self.passages.retain(|passage| passage.lines.iter().all(|line| !gone.contains(line.text.trim())));
            self.is_doubtful |= old.is_empty();
            let lines = new.lines().map(|text| Line { text: text.into(), heat: 2.0 * weight });
            return self.add(Passage { from: None, lines: lines.collect() });
        };
        let (text, passage) = ([before.as_str(), new, &after].concat(), &mut self.passages[index]);
        let heat = passage.lines[range.clone()].iter().map(|line| line.heat).fold(0.0, f32::max) + weight;
        let lines = Vec::from_iter(text.split('\n').map(|text| Line { text: text.into(), heat }));
        let (growth, start) = (lines.len() as isize - range.len() as isize, passage.from);
        passage.lines.splice(range, lines);
        let later = self.passages.iter_mut().filter(|other| start.is_some() && other.from > start);
        later.for_each(|other| other.from = other.from.map(|from| from.saturating_add_signed(growth)));
    }

    pub(super) fn warm_near(&mut self, text: &str, weight: f32) {
        (self.heat, self.is_in_work) = (self.heat + weight, true);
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
    fn text(&self) -> String {
        Vec::from_iter(self.lines.iter().map(|line| line.text.as_str())).join("\n")
    }

    /// The lines that have `text`, and what they have before and after it.
    fn find(&self, text: &str) -> Option<(std::ops::Range<usize>, String, String)> {
        let (whole, text) = (self.text(), text.replace("\r\n", "\n"));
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
