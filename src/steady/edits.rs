//! What a client's changes to the earlier messages of a branch come to.
//!
//! A change is *passing* if the message means what it did: a volatile value, a reminder that has moved on, a result that
//! was blanked. Its node stays, and so does all that was made from it. Any other change starts a sibling branch.

use std::collections::{HashMap, HashSet};

use super::Update;
use super::patterns::{Line, Patterns};
use super::rules::moved::{Carriers, Newest, is_recent};
use super::rules::spelling::same_but_for_text;
use super::topic::Topic;
use super::withdrawal::{is_blanked, is_masked};
use crate::digest::Digest;
use crate::tree::{Alignment, Fate, NodeId};
use crate::wire::{ChatRequest, Role, text_of};

/// Lines that a client has replaced this many times running are data of its own, and no edit of the person's.
const RESTLESS_AFTER: usize = 3;
/// Of one piece of news, in bytes.
const LONGEST: usize = 16_000;

pub struct Edits {
    pub alignment: Alignment,
    /// How many messages, from the first, keep their nodes.
    pub kept: usize,
    /// The old positions of the messages of which something has been taken back, in order.
    pub withdrawn: Vec<usize>,
    /// The new positions of those that have only gained lines.
    pub grown: Vec<usize>,
    /// For a model that does not see these messages.
    pub news: Vec<News>,
    pub restless: Restless,
}

pub struct News {
    pub of: usize,
    /// Later news of the same message and subject replaces it.
    pub subject: Digest,
    pub text: String,
    /// Of the lines, if it tells of a volatile topic.
    state: Option<Digest>,
}

/// By position: how many times running the same lines have been replaced, and the lines that now stand there.
pub type Restless = HashMap<usize, (usize, HashSet<Digest>)>;

/// The request that led to a reply.
pub struct Before<'a> {
    pub request: &'a ChatRequest,
    pub root: NodeId,
    /// Of its messages up to the reply.
    pub nodes: &'a [NodeId],
    pub restless: &'a Restless,
}

#[derive(PartialEq)]
enum Change {
    Passing,
    Grown,
    Withdrawn,
}

struct Judge<'a> {
    before: &'a Before<'a>,
    new: &'a ChatRequest,
    patterns: &'a Patterns,
    newest: Option<Carriers<'a>>,
    news: Vec<News>,
    restless: Restless,
}

impl Edits {
    /// `new` has the reply at position `end`.
    pub fn between(before: &Before<'_>, new: &ChatRequest, end: usize, patterns: &Patterns) -> Self {
        let alignment = Alignment::of(&before.request.history()[..before.nodes.len()], new.history(), end);
        let has_change = alignment.fates.iter().any(|fate| matches!(fate, Fate::Changed(_)));
        let newest = has_change.then(|| Newest::of(new));
        let newest = newest.as_ref().map(|newest| newest.carriers(patterns));
        // Some clients change a message only with each prompt.
        let is_in_loop = new.history().last().is_some_and(|last| last.role == Role::Tool);
        let restless = if is_in_loop { before.restless.clone() } else { Restless::new() };
        let mut judge = Judge { before, new, patterns, newest, news: Vec::new(), restless };

        let (mut kept, mut withdrawn, mut grown) = (0, Vec::new(), Vec::new());
        for (old, fate) in alignment.fates.iter().enumerate() {
            let change = match *fate {
                Fate::Same(_) | Fate::Moved => Change::Passing,
                Fate::Changed(at) => judge.change(old, at),
                Fate::Removed => Change::Withdrawn,
            };
            kept += usize::from(kept == old && alignment.place(old) == Some(old) && change == Change::Passing);
            withdrawn.extend((change == Change::Withdrawn).then_some(old));
            grown.extend(alignment.place(old).filter(|_| change == Change::Grown));
        }
        Self { alignment, kept, withdrawn, grown, news: judge.news, restless: judge.restless }
    }
}

impl Judge<'_> {
    fn change(&mut self, old_at: usize, at: usize) -> Change {
        let Before { request, root, nodes, restless } = self.before;
        let (old, new) = (&request.history()[old_at], &self.new.history()[at]);
        let has_node =
            |message| old_at.checked_sub(1).map_or(*root, |parent| nodes[parent]).child(message) == nodes[old_at];
        let (before, after) = (request.value_of(old), self.new.value_of(new));
        let (old_text, new_text) = (text_of(&before), text_of(&after));
        let is_same_result = new.role == Role::Tool && before["tool_call_id"] == after["tool_call_id"];
        if (is_same_result && has_node(new)) || (new.role != Role::Assistant && is_blanked(&before, &after)) {
            return Change::Passing;
        }

        let new_lines = self.patterns.lines(&new_text);
        let mut old_lines = self.patterns.lines(&old_text);
        if let Some(newest) = &self.newest {
            old_lines = newest.without_moved(old_lines, &new_lines, is_recent(request, old_at));
        }
        let is_text_alone = new.role != Role::Assistant && same_but_for_text(&before, &after);
        if is_text_alone && old_lines.iter().map(|line| line.text).eq(new_lines.iter().map(|line| line.text)) {
            return Change::Passing;
        } else if new.role == Role::Tool {
            return Change::Withdrawn;
        }
        let (old_fixed, new_fixed) = (fixed(&old_lines), fixed(&new_lines));
        let (lost, gained) = (only_in(&old_fixed, &new_fixed), only_in(&new_fixed, &old_fixed));
        let digest = |line: &Line<'_>| Digest::of(line.text);
        let earlier = restless.get(&old_at).filter(|(_, last)| lost.iter().all(|line| last.contains(&digest(line))));
        let times = earlier.filter(|_| !lost.is_empty()).map_or(0, |(times, _)| *times);
        self.restless.insert(at, (times + 1, gained.iter().map(|line| digest(line)).collect()));

        let is_data = times >= RESTLESS_AFTER || (!has_node(old) && shape(&old_fixed) == shape(&new_fixed));
        let is_alike = old_fixed.iter().map(|line| &line.fixed).eq(new_fixed.iter().map(|line| &line.fixed));
        let is_open = is_text_alone && !is_masked(&old_text, &new_text);
        self.news.extend(Topic::changed(&old_lines, &new_lines).iter().map(|topic| News::on(at, topic)));
        if !gained.is_empty() {
            let text = Vec::from_iter(gained.iter().map(|line| line.text)).join("\n");
            let subject = if is_data { "data" } else { &text };
            self.news.push(News::new(
                at,
                subject,
                &format!("Message #{}, which is folded, has changed. It now says:\n{text}", at + 1),
            ));
        }
        let mut rest = new_fixed.iter();
        if has_node(new) || (is_open && (is_alike || is_data)) {
            Change::Passing
        } else if is_open && old_fixed.iter().all(|old| rest.any(|new| new.fixed == old.fixed)) {
            Change::Grown
        } else {
            Change::Withdrawn
        }
    }
}

impl News {
    /// What the volatile lines of a message now say.
    pub fn of_all_topics(of: usize, text: &str, patterns: &Patterns) -> Vec<Self> {
        let lines = patterns.lines(text);
        Topic::names(&lines, &[]).into_iter().map(|name| Self::on(of, &Topic::of(name, &lines, &lines))).collect()
    }

    pub fn is_value(&self) -> bool {
        self.state.is_some()
    }

    /// `None` if the update is about something else.
    pub fn is_told_by(&self, update: &Update) -> Option<bool> {
        let (_, state) = update.topic().filter(|_| update.is_about((self.of, self.subject)))?;
        Some(self.state == Some(state))
    }

    fn on(of: usize, topic: &Topic<'_>) -> Self {
        Self { state: Some(topic.state()), ..Self::new(of, topic.name, &topic.reads(&format!("message #{}", of + 1))) }
    }

    fn new(of: usize, subject: &str, text: &str) -> Self {
        let (told, rest) = text.split_at(text.floor_char_boundary(LONGEST));
        let text = told.to_owned() + if rest.is_empty() { "" } else { " […] Recall has the rest." };
        Self { of, subject: Digest::of(subject), text, state: None }
    }
}

fn fixed<'a>(lines: &'a [Line<'a>]) -> Vec<&'a Line<'a>> {
    lines.iter().filter(|line| line.fixed.is_some()).collect()
}

fn only_in<'a>(one: &[&'a Line<'a>], other: &[&'a Line<'a>]) -> Vec<&'a Line<'a>> {
    let known: HashSet<_> = other.iter().map(|line| &line.fixed).collect();
    one.iter().copied().filter(|line| !known.contains(&line.fixed)).collect()
}

/// The lines without the numbers that stand alone in an agent's own blocks.
fn shape(lines: &[&Line<'_>]) -> Digest {
    let words = lines.iter().flat_map(|line| {
        let words = line.fixed.as_deref().unwrap_or_default().split(|c: char| !c.is_alphanumeric());
        words.filter(|word| line.block.is_none() || !word.bytes().all(|byte| byte.is_ascii_digit()))
    });
    Digest::of_parts(words)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use serde_json::json;

    use super::*;
    use crate::tree::Path;

    /// Sends each form of a first message in turn. Gives whether each change was passing, had only grown or withdrew.
    fn changes(forms: &[&str], newest: &str) -> String {
        let request = |first: &str| {
            let messages = [("user", first), ("assistant", "Yes."), ("user", newest)];
            let messages = messages.map(|(role, text)| json!({"role": role, "content": text}));
            ChatRequest::parse(json!({"messages": messages}).to_string()).unwrap()
        };
        let (mut old, mut restless, patterns) =
            (request(forms[0]), Restless::new(), Patterns::new(&Default::default()));
        let mut path = Arc::new(Path::of("", &old));
        let outcomes = forms[1..].iter().map(|form| {
            let (new, before) = (
                request(form),
                Before { request: &old, root: path.root, nodes: &path.nodes[..1], restless: &restless },
            );
            let edits = Edits::between(&before, &new, 1, &patterns);
            path = Arc::new(Path::of("", &new)).keeping(&path.nodes[..edits.kept]);
            (old, restless) = (new, edits.restless);
            if edits.kept == 1 {
                'p'
            } else if edits.withdrawn.is_empty() {
                'g'
            } else {
                'w'
            }
        });
        outcomes.collect()
    }

    #[test]
    fn only_a_change_that_leaves_the_meaning_is_passing() {
        let check = |old, new, expected| assert_eq!(changes(&[old, new], "On.\n<mode>build</mode>"), expected, "{new}");
        check("Time: 09:00\nFix it.", "Time: 09:01\nFix it.", "p");
        check("Fix it.\n<mode>plan</mode>", "Fix it.", "p");
        check("Fix it.\n<file>key</file>", "Fix it.", "w");
        check("Fix it.", "Fix it.\nAnd test it.", "g");
        check("Do:\nPush.\nNever:", "Do:\nNever:\nPush.", "w");
        check("Pay 100.", "Pay 900.", "w");
        check("3fa91c07 Add key sk-4711", "3fa91c07 Add key [redacted]", "w");
    }

    #[test]
    fn a_line_that_changes_with_every_request_becomes_data_and_the_rest_does_not() {
        let forms = ["ant", "bee", "cat", "dog", "eel", "fox"].map(|word| format!("Mood: {word}\nFix it."));
        let forms: Vec<_> = forms.iter().map(String::as_str).chain(["Mood: gnu\nDrop it."]).collect();
        assert_eq!(changes(&forms, "On."), "wwwppw");
    }
}
