//! Lays a history beside an earlier one of its branch: which messages are the same, changed, added, removed or moved.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use crate::digest::Digest;
use crate::wire::Message;

/// What has become of each old message. Those that are the same or changed keep their order.
#[derive(Debug, PartialEq)]
pub struct Alignment {
    pub fates: Vec<Fate>,
    /// The position of the reply that follows both histories.
    pub end: usize,
}

/// With the position in the new history.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    Same(usize),
    Changed(usize),
    Moved,
    Removed,
}

impl Alignment {
    /// `old` led to the reply that `new` has at `end`.
    pub fn of(old: &[Message], new: &[Message], end: usize) -> Self {
        let mut fates = vec![Fate::Removed; old.len()];
        let same = old.iter().zip(&new[..end]).take_while(|(a, b)| a.meaning == b.meaning).count();
        (0..same).for_each(|at| fates[at] = Fate::Same(at));
        let (mut from, anchors) = ((same, same), anchors(&old[same..], &new[same..end]));
        for (a, b) in anchors.into_iter().map(|(a, b)| (a + same, b + same)).chain([(old.len(), end)]) {
            pair(&mut fates, (old, from.0..a), (new, from.1..b));
            fates.get_mut(a).into_iter().for_each(|fate| *fate = Fate::Same(b));
            from = (a + 1, b + 1);
        }
        let mut alignment = Self { fates, end };
        if alignment.fates.contains(&Fate::Removed) {
            let places = alignment.added().into_iter().chain(end + 1..new.len());
            let elsewhere: HashSet<Digest> = places.map(|at| new[at].meaning).collect();
            for (fate, message) in alignment.fates.iter_mut().zip(old) {
                if *fate == Fate::Removed && elsewhere.contains(&message.meaning) {
                    *fate = Fate::Moved;
                }
            }
        }
        alignment
    }

    /// Where an old message is now, if it has stayed in its order. The reply counts as the one after the last.
    pub fn place(&self, old: usize) -> Option<usize> {
        match self.fates.get(old) {
            Some(Fate::Same(at) | Fate::Changed(at)) => Some(*at),
            Some(_) => None,
            None => Some(self.end),
        }
    }

    /// The same, or else the place of the next message that has stayed.
    pub fn next_place(&self, old: usize) -> usize {
        (old..self.fates.len()).find_map(|at| self.place(at)).unwrap_or(self.end)
    }

    /// What is left of a range, with whatever has been added inside it.
    pub fn range(&self, old: &Range<usize>) -> Range<usize> {
        let start = if old.start == 0 { 0 } else { self.next_place(old.start) };
        start..old.clone().rev().find_map(|at| self.place(at)).map_or(start, |last| last + 1)
    }

    /// The positions before the reply that stand for no old message.
    pub fn added(&self) -> Vec<usize> {
        let mut taken = (0..self.fates.len()).filter_map(|at| self.place(at)).peekable();
        (0..self.end).filter(|at| taken.next_if_eq(at).is_none()).collect()
    }
}

/// The longest run, in order, of the messages that each history has once.
fn anchors(old: &[Message], new: &[Message]) -> Vec<(usize, usize)> {
    let once = |messages: &[Message]| {
        let mut places = HashMap::new();
        for (at, message) in messages.iter().enumerate() {
            places.entry(message.meaning).and_modify(|place| *place = None).or_insert(Some(at));
        }
        places
    };
    let (in_old, in_new) = (once(old), once(new));
    let pairs: Vec<_> = old.iter().filter_map(|one| in_old[&one.meaning].zip(*in_new.get(&one.meaning)?)).collect();
    // For each length, the pair that ends such a run soonest; and for each pair, the one before it.
    let (mut ends, mut before) = (Vec::<usize>::new(), Vec::new());
    for (index, (_, at)) in pairs.iter().enumerate() {
        let length = ends.partition_point(|end| pairs[*end].1 < *at);
        before.push(length.checked_sub(1).map(|shorter| ends[shorter]));
        if length == ends.len() { ends.push(index) } else { ends[length] = index }
    }
    let run: Vec<_> = std::iter::successors(ends.last().copied(), |index| before[*index]).collect();
    run.into_iter().rev().map(|index| pairs[index]).collect()
}

/// Pairs what lies between two anchors: equal messages from the end, and then messages of one role from the start.
fn pair(fates: &mut [Fate], (old, mut from): (&[Message], Range<usize>), (new, mut to): (&[Message], Range<usize>)) {
    while !from.is_empty() && !to.is_empty() && old[from.end - 1].meaning == new[to.end - 1].meaning {
        (from.end, to.end) = (from.end - 1, to.end - 1);
        fates[from.end] = Fate::Same(to.end);
    }
    while !from.is_empty() && !to.is_empty() {
        let (a, b) = (&old[from.start], &new[to.start]);
        if a.role == b.role {
            fates[from.start] = if a.meaning == b.meaning { Fate::Same(to.start) } else { Fate::Changed(to.start) };
            (from.start, to.start) = (from.start + 1, to.start + 1);
        } else if from.len() > to.len() {
            from.start += 1;
        } else {
            to.start += 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each word is a message, whose first letter is its role. `|` is the reply that follows both.
    fn check(old: &str, new: &str, expected: &str) {
        let read = |words: &str| {
            let role = |word: &str| ["user", "assistant", "tool"].into_iter().find(|role| role[..1] == word[..1]);
            let json = |word: &str| format!(r#"{{"role":"{}","content":"{word}"}}"#, role(word).unwrap_or("assistant"));
            Vec::from_iter(words.split(' ').map(|word| Message::read(&json(word), 0).unwrap()))
        };
        let alignment = Alignment::of(&read(old), &read(new), new.split(' ').position(|word| word == "|").unwrap());
        let fates = alignment.fates.iter().map(|fate| match fate {
            Fate::Same(at) => at.to_string(),
            Fate::Changed(at) => format!("~{at}"),
            Fate::Moved => ">".into(),
            Fate::Removed => "-".into(),
        });
        let added = alignment.added().into_iter().map(|at| format!("+{at}"));
        assert_eq!(fates.chain(added).collect::<Vec<_>>().join(" "), expected, "{old} to {new}");
    }

    #[test]
    fn each_message_is_found_again() {
        check("u1 a1 u2", "u1 a1 u2 | u3", "0 1 2");
        check("u1 a1 t1 a2 t2", "uX a1 tX a2 t2 |", "~0 1 ~2 3 4");
        check("u1 a1 u2 a2 u3", "u2 a2 u3 |", "- - 0 1 2");
        check("u1 a1 u2 a2 u3", "u1 a1 uX |", "0 1 ~2 - -");
        check("u1 a1 u2", "u0 u1 a1 uN aN u2 |", "1 2 5 +0 +3 +4");
        check("u1 a1 t1 uN", "u1 a1 t1 | t2 uN", "0 1 2 >");
        check("uN u1 a1 u2 a2", "u1 a1 uN u2 a2 |", "> 0 1 3 4 +2");
    }

    #[test]
    fn repeated_messages_do_not_hide_a_change() {
        check("uGo aOk uGo aOk uGo", "uStop aOk uGo aOk uGo |", "~0 1 2 3 4");
        check("u1 aOk uGo aOk uGo", "uGo aOk uGo |", "- - 0 1 2");
    }
}
