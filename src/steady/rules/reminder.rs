//! Reminders: lines that a client takes off each message as soon as there is a newer one to put them on.

use super::{Change, Verdict};
use crate::steady::patterns::Line;
use crate::wire::text_of;

pub fn judge(change: &Change<'_>) -> Option<Verdict> {
    let ((_, old, new), context) = (change.retexted()?, change.context);
    let (old, new) = (text_of(old), text_of(new));
    let new = context.patterns.lines(&new);
    let old = without_moved(context.patterns.lines(&old), &new, context.newest);
    old.iter().map(|line| line.text).eq(new.iter().map(|line| line.text)).then_some(Verdict::Keep)
}

/// The lines of a message as it was, without each reminder that it has lost and that the newest message carries. A
/// reminder is a tagged block, or the lines with which both messages start or end. Its date may have moved on.
pub fn without_moved<'a>(mut old: Vec<Line<'a>>, new: &[Line<'_>], newest: &[Line<'_>]) -> Vec<Line<'a>> {
    let blocks = newest.chunk_by(|one, next| one.block == next.block).filter(|run| run[0].block.is_some());
    blocks.for_each(|block| remove(&mut old, new, block));
    let ending = old.iter().rev().zip(newest.iter().rev()).take_while(|(a, b)| is_alike(a, b)).count();
    remove(&mut old, new, &newest[newest.len() - ending..]);
    let opening = old.iter().zip(newest).take_while(|(a, b)| is_alike(a, b)).count();
    remove(&mut old, new, &newest[..opening]);
    old
}

fn remove(old: &mut Vec<Line<'_>>, new: &[Line<'_>], reminder: &[Line<'_>]) {
    let find = |lines: &[Line<'_>]| {
        let is_copy = |run: &[Line<'_>]| run.iter().zip(reminder).all(|(a, b)| is_alike(a, b));
        (!reminder.is_empty()).then(|| lines.windows(reminder.len()).position(is_copy))?
    };
    if let Some(start) = find(old).filter(|_| find(new).is_none()) {
        old.drain(start..start + reminder.len());
    }
}

fn is_alike(one: &Line<'_>, other: &Line<'_>) -> bool {
    one.fixed == other.fixed && (one.fixed.is_some() || one.text == other.text)
}

#[cfg(test)]
mod tests {
    use super::super::Verdict::*;
    use super::super::verdicts;

    #[test]
    fn a_message_keeps_only_a_reminder_that_the_newest_has() {
        let old = ["a", "b", "c\n<mode>\nplan\n</mode>"];
        assert_eq!(verdicts(&old, &["a", "b", "c", "d", "e\n<mode>\nplan\n</mode>"], 0), [Keep, Keep, Keep]);
        assert_eq!(verdicts(&old, &["a", "b", "c", "d", "e\n<mode>\nbuild\n</mode>"], 0), [Keep, Keep, Break]);
    }
}
