//! Tells text that a client has taken back from text that it has only dropped to save room.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::rules::spelling::{media, same_extras};
use crate::wire::text_of;

/// A client's own words in place of what it has dropped are no longer than this, and it drops no less than this.
const PLACEHOLDER: usize = 200;
/// A shorter word is no secret, and no name of anything.
const SHORTEST_WORD: usize = 5;

static MASK: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i-u)redact|censor|[\[<({](?:mask|secret|hidden|scrub|removed|token|key|password)|\*{3}|x{4}|\b0{4,}\b|(?u:█)")
        .expect("it is valid")
});
static ROOM: LazyLock<Regex> = LazyLock::new(|| {
    let words = r"(?i-u)trunc|omit|clear|prun|elid|compact|trimm|shorten|snip|discard|more lines|no longer";
    Regex::new(words).expect("it is valid")
});
/// These say as much only in place of a long text.
static GONE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i-u)remov|dropp|blank|evict|unavailable|not shown|^\s*[\[<(]").expect("it is valid")
});
/// What stands in a result's place with these has been taken back, or is a result itself.
static MEANT: LazyLock<Regex> = LazyLock::new(|| {
    let words = r#"(?i-u)redact|censor|sensitive|priva|withh|secret|confiden|delet|^[\[<(]?(?:error|fail)|^\[(?:[\[{"\]]|[0-9., ]+\])"#;
    Regex::new(words).expect("it is valid")
});

/// Whether something in `old` has been masked.
pub fn is_masked(old: &str, new: &str) -> bool {
    MASK.find_iter(new).count() > MASK.find_iter(old).count()
}

/// Whether a message has only lost bulk: a result its text or images, or a prompt its images for a placeholder.
pub fn is_blanked(old: &Value, new: &Value) -> bool {
    let ((old_media, new_media), (old_text, new_text)) = ((media(old), media(new)), (text_of(old), text_of(new)));
    if !same_extras(old, new) || !new_media.iter().all(|part| old_media.contains(part)) {
        return false;
    }
    let (mut kept, is_result) = (old_text.lines().peekable(), old["role"] == "tool");
    let put: Vec<_> = new_text.lines().filter(|line| kept.next_if_eq(line).is_none()).collect();
    let is_placeholder = |line: &&str| line.len() <= PLACEHOLDER && !is_masked("", line);
    let lost = old_media.len().saturating_sub(new_media.len());
    // A person who takes an image back leaves nothing in its place.
    let has_lost_images = lost > 0
        && kept.next().is_none()
        && (usize::from(!is_result)..=lost).contains(&put.len())
        && put.iter().all(is_placeholder);
    has_lost_images || (is_result && old_text != new_text && saves_room(&old_text, &new_text))
}

/// Whether a tool's result has been blanked or cut short. In doubt it has not, so that nothing of it is sent again.
fn saves_room(old: &str, new: &str) -> bool {
    let start = old.floor_char_boundary(old.bytes().zip(new.bytes()).take_while(|(a, b)| a == b).count());
    let ends = old[start..].chars().rev().zip(new[start..].chars().rev());
    let end: usize = ends.take_while(|(a, b)| a == b).map(|(same, _)| same.len_utf8()).sum();
    let (lost, put) = (&old[start..old.len() - end], &new[start..new.len() - end]);
    let is_whole = |open, close| new.starts_with(open) && new.ends_with(close) && !old.starts_with(open);
    let is_placeholder = new.is_empty() || is_whole('[', ']') || is_whole('<', '>') || is_whole('(', ')');
    let is_cut = put.is_empty() || GONE.is_match(put);
    let has_ellipsis = put.contains("...") || put.contains('…');
    put.len() <= PLACEHOLDER
        && !MEANT.is_match(if new.len() <= PLACEHOLDER && start + end < 4 { new } else { put })
        && (!is_masked(lost, put) || ROOM.is_match(put))
        && (is_placeholder
            || (ROOM.is_match(put) && (lost.len() > put.len() || start + end < 4))
            || (lost.len() >= PLACEHOLDER && (has_ellipsis || (end < 4 && is_cut))))
}

/// The words of `old` that are in none of the texts that the client sends now.
pub fn lost_words<'a>(old: impl Iterator<Item = &'a str>, now: impl Iterator<Item = String>) -> HashSet<String> {
    let mut lost: HashSet<String> = old.flat_map(words).map(String::from).collect();
    for text in now {
        words(&text).for_each(|word| _ = lost.remove(word));
    }
    lost
}

pub fn has_any(text: &str, lost: &HashSet<String>) -> bool {
    words(text).any(|word| lost.contains(word))
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && !matches!(c, '-' | '_')).filter(|word| word.len() >= SHORTEST_WORD)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_blanked_or_shortened_result_saves_room_and_a_replaced_secret_does_not() {
        let (lines, key) = ("a line of the log\n".repeat(40), "MIIEvQ".repeat(200));
        let old = format!("login with hunter2 failed\n{lines}{key}\n{lines}token: sk-4711");
        let cut = format!("{}\n[… 60 lines omitted …]\n{}", &old[..90], &old[old.len() - 90..]);
        for new in ["", "[Old tool result content cleared]", "<MASKED: output omitted>", "Pruned.", &old[..100], &cut] {
            assert!(saves_room(&old, new), "{new}");
        }
        for (secret, mask) in
            [("hunter2", "[redacted]"), ("hunter2", ""), ("sk-4711", "<key>"), (&key, "[a key]"), (&old, "[REDACTED]")]
        {
            assert!(!saves_room(&old, &old.replace(secret, mask)), "{mask}");
        }
        let others = ["[REDACTED: output cleared]", "(withheld for privacy)", "[deleted]", r#"[{"ok":false}]"#];
        for new in others.into_iter().chain(["Error: it was removed.", "It has expired.", &old.replace("4711", "...")])
        {
            assert!(!saves_room(&old, new), "{new}");
        }
        assert!(saves_room("ok", "[cleared]") && !saves_room("3 passed", "2 failed"));
    }
}
