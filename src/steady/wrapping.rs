//! A client's own words around the newest prompt: a template that it is set in, or a switch on the same line.

use super::patterns::tag_name;

/// Stands for the prompt.
const PROMPT: char = '\0';
/// Each costs a pass over the text.
const MOST_UNCLOSED: usize = 32;

pub struct Wrapping<'a> {
    pub before: &'a str,
    pub after: &'a str,
}

impl<'a> Wrapping<'a> {
    /// What `old` has around `own`. `None` unless that is set off from it, as a person's words of one sentence are not.
    pub fn of(old: &'a str, own: &str) -> Option<Self> {
        let start = if old.starts_with(own) { 0 } else { old.rfind(own)? };
        let (before, after) = (old[..start].trim_end_matches(' '), old[start + own.len()..].trim_start_matches(' '));
        let is_set_off = (before.is_empty() || before.ends_with(['\n', ':', '>', ']', '"']))
            && (after.is_empty() || after.starts_with(['\n', '<', '[', '/', '"']));
        (is_set_off && !own.is_empty() && old.len() > own.len()).then_some(Self { before, after })
    }

    /// Whether another text has the same, but for its numbers and what stands in its tags.
    pub fn is_around(&self, newest: &str) -> bool {
        let (own, newest) = (form(&format!("{}{PROMPT}{}", self.before, self.after)), form(newest));
        match own.split_once(PROMPT) {
            Some((before, after)) => newest.strip_prefix(before).is_some_and(|rest| rest.ends_with(after)),
            None => own == newest,
        }
    }
}

/// The text without its digits, and with its tags emptied.
pub fn form(mut text: &str) -> String {
    let (mut kept, mut unclosed) = (String::new(), 0);
    while let Some((before, tag)) = text.split_once('<').filter(|_| unclosed < MOST_UNCLOSED) {
        kept.extend([before, "<"]);
        text = tag;
        let Some(name) = tag_name(tag) else { continue };
        match tag.split_once(&format!("</{name}>")) {
            Some((inside, rest)) => {
                kept.extend(inside.split_inclusive('>').next());
                text = rest;
            }
            None => unclosed += 1,
        }
    }
    kept.push_str(text);
    kept.retain(|c| !c.is_ascii_digit());
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    fn moves(old: &str, newest: &str) -> bool {
        Wrapping::of(old, "Why?").is_some_and(|wrapping| wrapping.is_around(newest))
    }

    #[test]
    fn the_same_words_around_another_prompt_are_the_clients() {
        assert!(moves("Why? /no_think", "And how? /no_think"));
        assert!(moves("Why?<env>a.py</env>", "How?<env>b.py</env>"));
        assert!(moves("Why?\nIt is turn 9 of 20", "How?\nIt is turn 10 of 20"));
        assert!(moves(
            "Use this:\n<c>one</c>\nQuery: Why?\nBe brief.",
            "Use this:\n<c>two</c>\nQuery: How?\nBe brief."
        ));
        assert!(moves("Use <c>one</c> for <q>Why?</q>", "Use <c>two</c> for <q>How?</q>"));
    }

    #[test]
    fn other_words_or_a_part_of_a_sentence_are_an_edit() {
        assert!(!moves("Why? /no_think", "How?"));
        assert!(!moves("Never ask Why?", "Never ask How?"));
        assert!(!moves("Why?<file name='a'>1</file>", "How?<file name='b'>1</file>"));
        assert!(!moves("Use <c>one</c> for <q>Why?</q>", "Skip <c>two</c> for <q>How?</q>"));
    }
}
