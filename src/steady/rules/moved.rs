//! Blocks that a client takes off each message as soon as there is a newer one to put them on.

use std::collections::HashSet;

use super::{Change, Verdict};
use crate::steady::patterns::{LONGEST_LABEL, Line, Patterns};
use crate::steady::withdrawal::is_masked;
use crate::steady::wrapping::Wrapping;
use crate::wire::{ChatRequest, Role, text_of};

/// A block that comes off any older message is taken for an edit, unless the newest has the very same.
const RECENT: usize = 2;

/// The texts of a request's newest user message, and of the newest result after that.
pub struct Newest([String; 2]);

/// The same, in lines.
pub struct Carriers<'a> {
    lines: [Vec<Line<'a>>; 2],
    patterns: &'a Patterns,
}

pub fn judge(change: &Change<'_>) -> Option<Verdict> {
    let ((at, old, new), context) = (change.retexted()?, change.context);
    let (old, new) = (text_of(old), text_of(new));
    let new = context.patterns.lines(&new);
    let old = context.without_moved(at, context.patterns.lines(&old), &new);
    let is_rest_same = old.iter().map(|line| line.text).eq(new.iter().map(|line| line.text));
    (context.patterns.hold.moved && is_rest_same).then_some(Verdict::Keep)
}

/// Whether the message at this position is one of the last of its role.
pub fn is_recent(request: &ChatRequest, at: usize) -> bool {
    let history = request.history();
    history[at..].iter().filter(|message| message.role == history[at].role).nth(RECENT).is_none()
}

/// The words up to a colon or the end of a tag, or else a line that is set off as a heading.
pub fn label(line: &str) -> Option<&str> {
    let line = line.trim();
    let whole = line.starts_with(['#', '[', '(', '=', '-']).then_some(line);
    line.find([':', '>']).map(|end| &line[..=end]).or(whole).filter(|label| label.len() <= LONGEST_LABEL)
}

/// The label of a line such as `Open file: a.py`, where one word follows it.
pub fn label_of_word(line: &str) -> Option<&str> {
    label(line).filter(|label| !line.trim()[label.len()..].trim().contains(' '))
}

impl Newest {
    pub fn of(request: &ChatRequest) -> Self {
        let history = request.history();
        let prompt = history.iter().rposition(|message| message.role == Role::User);
        let result = history[prompt.unwrap_or(0)..].iter().rfind(|message| message.role == Role::Tool);
        Self([prompt.map(|at| &history[at]), result].map(|one| one.map(|one| request.text_of(one)).unwrap_or_default()))
    }

    pub fn carriers<'a>(&'a self, patterns: &'a Patterns) -> Carriers<'a> {
        Carriers { lines: self.0.each_ref().map(|text| patterns.lines(text)), patterns }
    }
}

impl Carriers<'_> {
    /// The lines of a message as it was, without each block that it has lost and that a newest message has now. A block
    /// is in tags, or at the start or the end. If it `may_differ`, the new one needs only the same tag, label or form.
    pub fn without_moved<'a>(&self, mut old: Vec<Line<'a>>, new: &[Line<'a>], may_differ: bool) -> Vec<Line<'a>> {
        for newest in &self.lines {
            if may_differ && self.was_wrapped(&joined(&old), &joined(new), newest) {
                return new.to_vec();
            }
            if may_differ && old.len() > new.len() && !is_masked(&joined(&old), &joined(newest)) {
                old = without_tagged(old, new, newest);
                self.remove_labelled(&mut old, new, newest);
            }
            blocks(newest).for_each(|block| remove(&mut old, new, block));
            let ending = old.iter().rev().zip(newest.iter().rev()).take_while(|(a, b)| is_alike(a, b)).count();
            remove(&mut old, new, &newest[newest.len() - ending..]);
            let opening = old.iter().zip(newest).take_while(|(a, b)| is_alike(a, b)).count();
            remove(&mut old, new, &newest[..opening]);
        }
        old
    }

    /// Whether a message has lost a line that no newest one has, in any form.
    pub fn lack_some_of(&self, old: &str, new: &str) -> bool {
        let is_same = |Wrapping { before, after }| {
            self.lines.iter().map(|newest| joined(newest)).any(|text| text.starts_with(before) && text.ends_with(after))
        };
        let (old, new) = (self.patterns.lines(old), self.patterns.lines(new));
        let now: HashSet<_> = self.lines.iter().flatten().chain(&new).map(|line| &line.fixed).collect();
        let texts = [joined(&old), joined(&new)];
        old.iter().any(|line| line.fixed.is_some() && !now.contains(&line.fixed))
            && !Wrapping::of(&texts[0], &texts[1]).is_some_and(is_same)
    }

    fn was_wrapped(&self, old: &str, new: &str, newest: &[Line<'_>]) -> bool {
        Wrapping::of(old, new).is_some_and(|wrapping| {
            let (newest, mut lines) = (joined(newest), wrapping.before.lines().chain(wrapping.after.lines()));
            let stays = |line: &str| self.patterns.may_vary(line) || newest.contains(line);
            wrapping.is_around(&newest) && !is_masked(old, &newest) && lines.all(stays)
        })
    }

    fn remove_labelled(&self, old: &mut Vec<Line<'_>>, new: &[Line<'_>], newest: &[Line<'_>]) {
        let is_new = |run: &[Line<'_>]| run.iter().map(|line| line.text).eq(new.iter().map(|line| line.text));
        let is_kin = |lost: &Line<'_>, line: &Line<'_>| {
            // People start their own sentences with labels too.
            let kind = if lost.text.starts_with('[') { label } else { label_of_word };
            lost.text == line.text
                || kind(lost.text).is_some_and(|own| kind(line.text) == Some(own) && self.patterns.may_vary(lost.text))
        };
        let Some(start) = old.len().checked_sub(new.len()).filter(|lost| *lost > 0 && newest.len() > 1) else { return };
        if is_new(&old[..new.len()]) && newest[1..].iter().any(|line| is_kin(&old[new.len()], line)) {
            old.truncate(new.len());
        } else if is_new(&old[start..]) && is_kin(&old[0], &newest[0]) {
            old.drain(..start);
        }
    }
}

fn without_tagged<'a>(old: Vec<Line<'a>>, new: &[Line<'_>], newest: &[Line<'_>]) -> Vec<Line<'a>> {
    let tag = |line: &Line<'_>| line.text.trim_start().split('>').next().unwrap_or_default().to_owned();
    let tags = |lines| HashSet::<String>::from_iter(blocks(lines).map(|block| tag(&block[0])));
    let (own, newer) = (tags(new), tags(newest));
    let has_moved =
        |first: &Line<'_>| first.block.is_some() && !own.contains(&tag(first)) && newer.contains(&tag(first));
    old.chunk_by(|one, next| one.block == next.block).filter(|run| !has_moved(&run[0])).flatten().cloned().collect()
}

pub fn blocks<'a, 'b>(lines: &'a [Line<'b>]) -> impl Iterator<Item = &'a [Line<'b>]> {
    lines.chunk_by(|one, next| one.block == next.block).filter(|run| run[0].block.is_some())
}

fn joined(lines: &[Line<'_>]) -> String {
    Vec::from_iter(lines.iter().map(|line| line.text)).join("\n")
}

fn remove(old: &mut Vec<Line<'_>>, new: &[Line<'_>], block: &[Line<'_>]) {
    let find = |lines: &[Line<'_>]| {
        let is_copy = |run: &[Line<'_>]| run.iter().zip(block).all(|(a, b)| is_alike(a, b));
        (!block.is_empty()).then(|| lines.windows(block.len()).position(is_copy))?
    };
    if let Some(start) = find(old).filter(|_| find(new).is_none()) {
        old.drain(start..start + block.len());
    }
}

fn is_alike(one: &Line<'_>, other: &Line<'_>) -> bool {
    one.fixed == other.fixed && (one.fixed.is_some() || one.text == other.text)
}

#[cfg(test)]
mod tests {
    use super::super::Verdict::{self, *};
    use super::super::verdicts;

    /// Of a message that has lost `block`, when the next has `later`.
    fn verdict(block: &str, later: &str) -> Verdict {
        verdicts(&["a", "b", &format!("c\n{block}")], &["a", "b", "c", "d", &format!("e\n{later}")], 0)[2]
    }

    #[test]
    fn a_message_keeps_a_block_while_the_newest_has_one_of_its_kind() {
        assert_eq!(verdict("<mode>\nplan\n</mode>", "<mode>\nplan\n</mode>"), Keep);
        assert_eq!(verdict("<mode>\nplan\n</mode>", "<mode>\nbuild\n</mode>"), Keep);
        assert_eq!(verdict("Open file: a.py\nLine 3", "Open file: b.py\nLine 9"), Keep);
        assert_eq!(verdict("It is turn 3 of 20", "It is turn 4 of 20"), Keep);
        assert_eq!(verdicts(&["a", "b", "c /no_think"], &["a", "b", "c", "d", "e /no_think"], 0)[2], Keep);
        assert_eq!(verdict("## Editor\na.py", "## Editor\nb.py\nc.py"), Keep);
    }

    #[test]
    fn a_block_that_is_withdrawn_or_masked_goes() {
        assert_eq!(verdict("<mode>\nplan\n</mode>", ""), Break);
        assert_eq!(verdict("<mode>\nplan\n</mode>", "<file>\na.py\n</file>"), Break);
        assert_eq!(verdict("<env>\nsk-4711\n</env>", "<env>\n[redacted]\n</env>"), Break);
        assert_eq!(verdict("Note: I live at the mill.", "Note: be quick."), Break);
        assert_eq!(verdict("<file name='pay.csv'>\n1\n</file>", "<file name='b.py'>\n2\n</file>"), Break);
        assert_eq!(verdict("Password: hunter2", "Password: ask me"), Break);
        assert_eq!(verdict("The card is 4111", "The card is 5500"), Break);
        assert_eq!(verdict("Please drop the table.", "Please drop the index."), Break);
    }

    #[test]
    fn an_attachment_that_is_taken_off_an_old_message_goes() {
        let old = ["a", "b", "c\n<file>one</file>", "d", "e", "f", "g"];
        assert_eq!(verdicts(&old, &["a", "b", "c", "d", "e", "f", "g", "h", "i\n<file>two</file>"], 0)[2], Break);
    }
}
