//! The table of volatile lines, and a text cut into lines that know their row in it.

use std::borrow::Cow;
use std::collections::HashMap;

use regex::{Captures, Regex};

use crate::config::{Hold, Prefix};
use crate::digest::Digest;
use crate::wire::ChatRequest;

/// Lines of this row mean nothing to the model, so it is not told when they change.
const STAMP: &str = "stamp";
const LISTING: &str = "directory listing";

/// A line or a closing tag takes many times its bytes here, so a text with more of them counts as one fixed line.
const MOST_LINES: usize = 100_000;

/// In bytes, of the words that say what a line holds.
pub const LONGEST_LABEL: usize = 60;

const DATE_LABEL: &str = r"(?:\b(?:today's date|today is|today:|it is now|(?:current|local)[ _](?:local )?(?:date|time)|(?:date|time) (?:is|now))|(?:^[-*#<\s]*|[.;,|(\[] *)(?:date|time|datetime|timestamp|now)[ *]*[:=>])";
const DATE_WORD: &str =
    r"(?:[0-9]+(?:st|nd|rd|th)?|(?:mon|tue|wed|thu|fri|sat|sun|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*)";

pub struct Patterns {
    pub hold: Hold,
    rows: Vec<(String, Vec<Regex>)>,
    /// The built-in rows that the settings have replaced. Their lines are not held back by their shape either.
    replaced: Vec<Regex>,
    /// A word with a digit, after a label.
    value: Regex,
    /// Words for a secret, or for where the agent works.
    guarded: Regex,
    /// A line that names the working directory is never a mere addition.
    workplace: Regex,
    /// A heading, and the plain names below it. Elsewhere a path alone on a line may be part of an instruction.
    listing: Option<[Regex; 2]>,
}

/// A line that is neither blank nor a stamp.
#[derive(Clone)]
pub struct Line<'a> {
    pub text: &'a str,
    /// The name of the row that calls it volatile.
    pub topic: Option<&'a str>,
    /// The part that is not volatile; `None` if the whole line may come and go.
    pub fixed: Option<Cow<'a, str>>,
    /// The number of the outermost `<tag>` block that it lies in. Agents wrap their own context in these.
    pub block: Option<usize>,
}

impl Patterns {
    pub fn new(settings: &Prefix) -> Self {
        let compile = |pattern: &str| Regex::new(pattern).expect("a built-in pattern is valid");
        let date = format!(
            r"(?i-u:{DATE_LABEL}).{{0,24}}?(?i-u:\b(?<value>{DATE_WORD}(?:[-+:/.,() ]*(?:{DATE_WORD}|[ap]m\b|utc|gmt|(?:at|the|of)\b|[tz]))*))"
        );
        let built_in: [(&str, &[&str]); 4] = [
            (STAMP, &[r"^x-anthropic-billing-header:"]),
            ("date or time", &[&date, r"^\s*(?<value>[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[T ][0-9:.+Z-]{5,})?)$"]),
            (
                "git status",
                &[
                    r"^git: |^## \S+\.\.\.\S+|^Your branch (?:is|and) |^ +\(use .git |^no changes added to commit",
                    r"^(?:Changes (?:to be committed|not staged for commit)|Untracked files):$",
                    r"^(?:[ MADRCUT]?[MADRCUT]|\?\?) +\S+(?: -> \S+)?$",
                    r"^\s*(?:modified|new file|deleted|renamed): ",
                    r"^(?:\(clean\)$|On branch |Current branch: |nothing to commit|[Gg]it status: *\S|[0-9a-f]{7,12} \S)",
                ],
            ),
            (LISTING, &[r"^[ │|]*[├└]"]),
        ];
        let (replaced, built_in): (Vec<_>, Vec<_>) =
            built_in.into_iter().partition(|(name, _)| settings.volatile.contains_key(*name));
        let built_in =
            built_in.into_iter().map(|(name, patterns)| (name.into(), patterns.iter().copied().map(compile).collect()));
        let own = settings.volatile.iter().map(|(name, row)| (name.clone(), row.iter().map(|p| p.0.clone()).collect()));
        Self {
            hold: settings.hold,
            replaced: replaced.into_iter().flat_map(|(_, row)| row.iter().copied().map(compile)).collect(),
            value: compile(r#"(?-u)([:=>#][ *"'`]*)[\w.+-]*[0-9][\w.:+-]*"#),
            guarded: compile(
                r"(?i-u)(?:keys?|secrets?|pass(?:words?|wd|phrase)?|pwd|\bpin|card|token|credentials?|authorization)(?:\b|_)|(?:working|current)[ _]?(?:dir|folder)|\bcwd\b|workspace|\broot\b",
            ),
            rows: own.chain(built_in).collect(),
            listing: (!settings.volatile.contains_key(LISTING)).then(|| {
                let heading = r"(?i-u:\b(?:listing|structure|tree|contents|untracked files|files in|top-level files)\b).{0,120}[:>]$|(?i-u:^[#< ]*(?:project |workspace )?(?:files|director(?:y|ies))[ _]?(?:listing|structure|tree)?[:>]?$)";
                [heading, r#"^\s*(?:[-*] )?(?:"[^"]+"|[^\s<#][^\s:]*)$"#].map(compile)
            }),
            workplace: compile(r"(?i-u:working[ _]dir|working in|current[ _]dir|\bcwd\b|workspace).*(?:[ >:=`][/~]|:\\)"),
        }
    }

    pub fn lines<'a>(&'a self, text: &'a str) -> Vec<Line<'a>> {
        if text.len() > MOST_LINES && text.matches('\n').count() + text.matches("</").count() > MOST_LINES {
            return vec![Line { text, topic: None, fixed: Some(text.into()), block: None }];
        }
        let closers = text.match_indices("</").filter_map(|(at, _)| Some((tag_name(&text[at + 2..])?, at)));
        let last_closer: HashMap<&str, usize> = closers.collect();
        let (mut lines, mut open, mut blocks, mut offset) = (Vec::new(), None, 0, 0);
        let mut is_listed = false;
        for whole in text.split_inclusive('\n') {
            let line = whole.trim_end();
            if open.is_none() {
                let name = line.trim_start().strip_prefix('<').and_then(tag_name);
                open = name.filter(|name| last_closer.get(name).is_some_and(|closer| *closer > offset));
                blocks += usize::from(open.is_some());
            }
            let block = open.map(|_| blocks);
            open = open.filter(|name| !line.contains(&format!("</{name}>")));
            offset += whole.len();
            let (mut topic, mut fixed) = self.judge(line);
            if let Some([heading, name]) = self.listing.as_ref().filter(|_| !line.is_empty()) {
                let is_name = is_listed && !line.ends_with('.') && name.is_match(line);
                // An absolute path is the listing's root, and says where the agent works.
                if is_name && topic.is_none() && !line.trim_start_matches([' ', '\t', '-', '*']).starts_with('/') {
                    (topic, fixed) = (Some(LISTING), None);
                }
                is_listed = is_name || (is_listed && fixed.is_none()) || heading.is_match(line);
            }
            let is_stamp = topic == Some(STAMP) && fixed.is_none();
            if !line.is_empty() && !is_stamp {
                lines.push(Line { text: line, topic: topic.filter(|topic| *topic != STAMP), fixed, block });
            }
        }
        lines
    }

    /// Of a request's system messages without what is volatile in them.
    pub fn outline(&self, request: &ChatRequest) -> Digest {
        let texts: Vec<String> = request.head().iter().map(|message| request.text_of(message)).collect();
        let lines = texts.iter().flat_map(|text| self.lines(text));
        Digest::of_parts(lines.filter_map(|line| Some(line.fixed?.into_owned())))
    }

    pub fn names_workplace(&self, line: &str) -> bool {
        self.workplace.is_match(line)
    }

    /// Whether a line may be taken for data by its shape or its habits alone.
    pub fn may_vary(&self, line: &str) -> bool {
        let label = line.split([':', '=']).next().unwrap_or_default();
        let is_guarded = label.len() <= LONGEST_LABEL && self.guarded.is_match(label);
        !is_guarded && !self.names_workplace(line) && !self.replaced.iter().any(|pattern| pattern.is_match(line))
    }

    /// The line without its values, such as the number in `"message_id": "4002"`.
    pub fn without_values<'a>(&self, line: &'a str) -> Cow<'a, str> {
        let has_value = self.value.is_match(line) && !self.guarded.is_match(line) && self.may_vary(line);
        if has_value { self.value.replace_all(line, "${1}0") } else { line.into() }
    }

    /// A pattern with a group named `value` makes only that part of its line volatile.
    fn judge<'a>(&'a self, line: &'a str) -> (Option<&'a str>, Option<Cow<'a, str>>) {
        let mut patterns = self.rows.iter().flat_map(|(name, row)| row.iter().map(move |pattern| (name, pattern)));
        let Some((name, pattern)) = patterns.find(|(_, pattern)| pattern.is_match(line)) else {
            return (None, Some(line.into()));
        };
        let without_value = |found: &Captures<'_>| {
            let whole = found.get_match().range();
            let value = found.name("value").map_or(whole.end..whole.end, |value| value.range());
            [&line[whole.start..value.start], &line[value.end..whole.end]].concat()
        };
        let has_value = pattern.capture_names().any(|group| group == Some("value"));
        (Some(name), has_value.then(|| pattern.replace_all(line, without_value)))
    }
}

pub fn tag_name(text: &str) -> Option<&str> {
    let end = text.find(|c: char| !c.is_alphanumeric() && !matches!(c, '-' | '_' | ':'))?;
    (end > 0).then(|| &text[..end])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_text_of_very_many_lines_or_tags_is_not_cut_up() {
        let patterns = Patterns::new(&Prefix::default());
        assert_eq!(patterns.lines(&"a\n".repeat(3)).len(), 3);
        for text in ["a\n".repeat(MOST_LINES + 1), "</a></b>\n".repeat(MOST_LINES / 2)] {
            assert_eq!(Vec::from_iter(patterns.lines(&text).iter().map(|line| line.text)), [&text]);
        }
    }
}
