//! Cuts a person's message into pieces, and tells their own sentences from what they pasted.

use super::ledger::version_in;

/// Nobody types a longer sentence.
const LONGEST_SENTENCE: usize = 400;
/// A paragraph of more lines than this is a paste, unless most of them are sentences or list items.
const MOST_TYPED_LINES: usize = 8;
const RULE_WORDS: [&str; 16] = [
    "must",
    "never",
    "always",
    "don't",
    "don’t",
    "not",
    "only",
    "avoid",
    "important",
    "remember",
    "constraint",
    "require",
    "required",
    "exactly",
    "keep",
    "use",
];

/// In the order in which they are given room.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Voice {
    /// A sentence that lays down a rule or names something exactly.
    Exact,
    Plain,
    Pasted,
}

/// Joined again, the pieces are the text.
pub fn pieces(text: &str) -> Vec<(Voice, &str)> {
    /// Of a huge text only this much at each end is looked at, as a piece takes many times a short line's bytes.
    const END: usize = 256 << 10;

    if text.len() > 2 * END {
        let (start, end) = (text.floor_char_boundary(END), text.ceil_char_boundary(text.len() - END));
        return [pieces(&text[..start]), vec![(Voice::Pasted, &text[start..end])], pieces(&text[end..])].concat();
    }
    let mut pieces = Vec::new();
    for (is_fenced, block) in blocks(text) {
        let lines: Vec<&str> = block.split_inclusive('\n').collect();
        let written = lines.iter().filter(|line| is_written(line)).count();
        let is_paste = is_fenced || (lines.len() > MOST_TYPED_LINES && 2 * written < lines.len());
        for line in lines {
            // What introduces or follows a paste is often not set apart from it.
            if is_fenced || (is_paste && !(is_written(line) || has_rule(line) && line.starts_with(char::is_uppercase)))
            {
                pieces.push((Voice::Pasted, line));
            } else {
                sentences(line).for_each(|sentence| judge(sentence, &mut pieces));
            }
        }
    }
    pieces.retain(|(_, piece)| !piece.is_empty());
    pieces
}

/// Whether it is sentences alone.
pub fn is_typed(text: &str) -> bool {
    let lines = || text.lines().filter(|line| !line.trim().is_empty());
    lines().count() == 1 && text.len() <= LONGEST_SENTENCE || lines().all(is_written)
}

/// Paragraphs and fenced blocks, each with whether it is fenced.
fn blocks(text: &str) -> Vec<(bool, &str)> {
    let (mut blocks, mut start, mut at, mut is_fenced) = (Vec::new(), 0, 0, false);
    for line in text.split_inclusive('\n') {
        let is_fence = line.trim_start().starts_with("```");
        let end = if is_fence && !is_fenced { at } else { at + line.len() };
        at += line.len();
        if is_fence || (!is_fenced && line.trim().is_empty()) {
            blocks.push((is_fenced, &text[start..end]));
            (start, is_fenced) = (end, is_fenced != is_fence);
        }
    }
    blocks.push((is_fenced, &text[start..]));
    blocks
}

fn is_written(line: &str) -> bool {
    let line = line.trim();
    let is_item = line.starts_with("- ")
        || line.starts_with("* ")
        || line.trim_start_matches(|c: char| c.is_ascii_digit()).starts_with(". ");
    is_item || (line.starts_with(char::is_alphabetic) && line.ends_with(['.', '?', '!', ':']) && line.contains(' '))
}

fn sentences(line: &str) -> impl Iterator<Item = &str> {
    let parts = cut_after(line, |word, _| word.trim_end().ends_with(['.', '?', '!']));
    // No space follows these.
    parts.flat_map(|part| part.split_inclusive(['。', '？', '！']))
}

/// An endless sentence is a paste, but a real one may start anywhere in it with a capital letter.
fn judge<'a>(sentence: &'a str, pieces: &mut Vec<(Voice, &'a str)>) {
    if sentence.len() <= LONGEST_SENTENCE {
        return pieces.push((if is_exact(sentence) { Voice::Exact } else { Voice::Plain }, sentence));
    }
    let mut was_capital = false;
    for run in cut_after(sentence, |word, next| {
        was_capital = word.starts_with(char::is_uppercase) || (was_capital && word.len() < 2);
        !was_capital && next.starts_with(char::is_uppercase)
    }) {
        let is_sentence = run.starts_with(char::is_uppercase);
        let (start, rest) = run.split_at(if is_sentence { run.floor_char_boundary(LONGEST_SENTENCE / 2) } else { 0 });
        pieces.extend([(if is_exact(start) { Voice::Exact } else { Voice::Plain }, start), (Voice::Pasted, rest)]);
    }
}

/// Cuts between words wherever `is_end` says so of a word and the text after it.
fn cut_after(text: &str, mut is_end: impl FnMut(&str, &str) -> bool) -> impl Iterator<Item = &str> {
    let mut rest = text;
    std::iter::from_fn(move || {
        let mut end = 0;
        _ = rest.split_inclusive(' ').find(|word| {
            end += word.len();
            is_end(word, &rest[end..])
        });
        let (piece, after) = rest.split_at(end);
        rest = after;
        (!piece.is_empty()).then_some(piece)
    })
}

fn has_rule(text: &str) -> bool {
    let mut words = text.split(|c: char| !c.is_alphabetic() && !matches!(c, '\'' | '’'));
    words.any(|word| RULE_WORDS.iter().any(|rule| rule.eq_ignore_ascii_case(word)))
}

fn is_exact(text: &str) -> bool {
    let is_name = |word: &str| {
        word.contains(['/', '_', '`', '='])
            || (word.contains(|c: char| c.is_ascii_digit()) && word.contains(char::is_alphabetic))
    };
    has_rule(text) || version_in(text).is_some() || text.split_whitespace().any(is_name)
}
