//! An image among a prompt's tokens. It stands there as one made-up token for each of its own, drawn from its hash, so
//! that prefixes are compared past it as the engine compares them.

use std::ops::Range;

use super::Token;
use super::checkpoints::LAST_CHECKPOINT;
use crate::digest::Digest;

/// No vocabulary reaches this far.
const PART: Token = 1 << 31;
const FIRST: Token = PART | 1 << 30;

pub fn tokens(hash: Digest, count: usize) -> impl Iterator<Item = Token> {
    let bits = u128::from_le_bytes(hash.0);
    (0..count).map(move |at| (bits >> (at % 4 * 32)) as Token >> 2 | if at == 0 { FIRST } else { PART })
}

fn is_part(token: Token) -> bool {
    token >= PART
}

/// The texts before, between and after the images.
pub fn texts(tokens: &[Token]) -> Vec<&[Token]> {
    tokens
        .split(|token| *token >= FIRST)
        .map(|run| &run[run.iter().take_while(|token| is_part(**token)).count()..])
        .collect()
}

/// From the start of the first image to the end of the last. Empty if there is none.
pub fn span(tokens: &[Token]) -> Range<usize> {
    let is_part = |token: &Token| is_part(*token);
    tokens.iter().position(is_part).zip(tokens.iter().rposition(is_part)).map_or(0..0, |(first, last)| first..last + 1)
}

/// The last place up to `at` where reading can pause. An image is read whole, and a pause needs a few tokens of text.
pub fn pause_before(tokens: &[Token], mut at: usize) -> usize {
    while tokens[at.saturating_sub(LAST_CHECKPOINT)..at].iter().copied().any(is_part) {
        at -= 1;
    }
    at
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::shared;

    fn around(images: &[&str]) -> Vec<Token> {
        (0..10).chain(images.iter().flat_map(|image| tokens(Digest::of(image), 20))).chain(10..20).collect()
    }

    #[test]
    fn a_prefix_goes_on_past_the_same_image_and_ends_before_another() {
        assert_eq!([["a"], ["b"]].map(|other| shared(&around(&["a"]), &around(&other))), [40, 10]);
    }

    #[test]
    fn images_side_by_side_stay_apart() {
        assert_eq!(texts(&around(&["a", "a"])).iter().map(|text| text.len()).collect::<Vec<_>>(), [10, 0, 10]);
    }

    #[test]
    fn reading_never_pauses_in_an_image_or_right_after_it() {
        assert_eq!([9, 10, 11, 30, 33, 34].map(|at| pause_before(&around(&["a"]), at)), [9, 10, 10, 10, 10, 34]);
    }
}
