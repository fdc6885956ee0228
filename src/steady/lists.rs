//! Lists whose items a client shuffles. Not one that is numbered, or whose heading speaks of order.

use std::collections::HashMap;
use std::ops::Range;

use super::patterns::Line;
use crate::digest::Digest;

/// `new`, with the items of each list in the order that they have in `old`.
pub fn in_order_of<'a>(old: &[Line<'_>], mut new: Vec<Line<'a>>) -> Vec<Line<'a>> {
    let mut ranks = HashMap::new();
    for items in lists(old) {
        ranks.extend(items.iter().map(|item| (name(old, &items, item), item.start)));
    }
    for items in lists(&new) {
        let mut ranked = Vec::from_iter(items.iter().map(|item| (ranks.get(&name(&new, &items, item)), item.clone())));
        let heading = new[..items[0].start].last().map(|line| line.text.to_lowercase()).unwrap_or_default();
        let is_ordered = ["order", "step", "priorit", "sequence"].iter().any(|word| heading.contains(word));
        if !is_ordered && !ranked.iter().filter_map(|(rank, _)| *rank).is_sorted() {
            ranked.sort_by_key(|(rank, _)| rank.copied().unwrap_or(usize::MAX));
            let lines: Vec<_> = ranked.into_iter().flat_map(|(_, item)| new[item].to_vec()).collect();
            new[items[0].start..][..lines.len()].clone_from_slice(&lines);
        }
    }
    new
}

pub fn is_item(line: &Line<'_>) -> bool {
    line.topic.is_none() && ["- ", "* ", "+ ", "• "].iter().any(|bullet| line.text.trim_start().starts_with(bullet))
}

/// An item has the lines that are indented under it.
fn lists(lines: &[Line<'_>]) -> Vec<Vec<Range<usize>>> {
    let indent = |at: usize| lines[at].text.len() - lines[at].text.trim_start().len();
    let (mut lists, mut at) = (Vec::<Vec<Range<usize>>>::new(), 0);
    while at < lines.len() {
        let start = at;
        at += 1;
        if is_item(&lines[start]) {
            at += (at..lines.len()).take_while(|under| indent(*under) > indent(start)).count();
            let goes_on = |last: &Range<usize>| last.end == start && indent(last.start) == indent(start);
            match lists.last_mut().filter(|items| items.last().is_some_and(goes_on)) {
                Some(items) => items.push(start..at),
                None => lists.push(Vec::from_iter(Some(start..at))),
            }
        }
    }
    lists
}

/// By its words, and those of the line above its list.
fn name(lines: &[Line<'_>], items: &[Range<usize>], item: &Range<usize>) -> Digest {
    let heading = lines[..items[0].start].last().and_then(|line| line.fixed.as_deref()).unwrap_or_default();
    Digest::of_parts([heading].into_iter().chain(lines[item.clone()].iter().map(|line| line.text)))
}
