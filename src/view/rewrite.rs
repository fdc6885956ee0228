//! Carries a log over to a history in which the client has rewritten earlier messages: a date, a reminder that moved,
//! a tool result that it blanked. Every node from there on has a new id, but it is the same conversation.

use std::collections::HashSet;

use super::{Action, Entry, Standing};
use crate::tree::Path;
use crate::wire::{ChatRequest, Role};

const LONGEST_CHANGE: usize = 16_000;

/// The entries to add, each with its position, so that `new` stands as `old` did up to the last reply that both have.
pub fn carried(
    log: &[Entry],
    (old, old_path): (&ChatRequest, &Path),
    (new, new_path): (&ChatRequest, &Path),
) -> Vec<(usize, Action)> {
    let pairs = old.history().iter().zip(new.history());
    let alike = pairs.take_while(|(a, b)| a.role == b.role && (a.role != Role::Assistant || a.meaning == b.meaning));
    let Some(last) = alike.enumerate().filter(|(_, (a, _))| a.role == Role::Assistant).map(|(at, _)| at).last() else {
        return Vec::new();
    };
    let is_on = |entry: &Entry, path: &Path| entry.at <= last && path.nodes[entry.at] == entry.node;
    let is_moved = |entry: &&Entry| old_path.nodes.get(entry.at) != new_path.nodes.get(entry.at);
    // A client may go back to a form that it has sent before, whose entries are there already.
    let present = log.iter().filter(is_moved).filter(|entry| is_on(entry, new_path)).count();
    let lost = log.iter().filter(is_moved).filter(|entry| is_on(entry, old_path)).skip(present);
    let mut actions: Vec<_> = lost.map(|entry| (entry.at, entry.action.clone())).collect();

    // The model cannot see a change to what is folded, so it is told. A blanked tool result is no news.
    let standing = Standing::of(log, old_path);
    let folded = standing.visible().into_iter().flat_map(|fold| fold.range.clone()).filter(|at| *at <= last);
    for at in folded
        .filter(|at| new.history()[*at].role != Role::Tool && old.history()[*at].meaning != new.history()[*at].meaning)
    {
        let text = |request: &ChatRequest| request.text_of(&request.history()[at]);
        actions.extend(change(at, &text(old), &text(new)).map(|note| (last, Action::Note(note))));
    }
    actions
}

fn change(at: usize, old: &str, new: &str) -> Option<String> {
    let only_in = |one: &str, other: &str| {
        let known: HashSet<&str> = other.lines().map(str::trim).collect();
        let lines = one
            .lines()
            .map(str::trim)
            .filter(|line| !line.is_empty() && !known.contains(line))
            .collect::<Vec<_>>()
            .join("\n");
        let (told, rest) = lines.split_at(lines.floor_char_boundary(LONGEST_CHANGE));
        (!told.is_empty()).then(|| told.to_owned() + if rest.is_empty() { "" } else { " […] Recall has the rest." })
    };
    let parts =
        [("It now says", only_in(new, old)), ("It no longer says", only_in(&without_lost_blocks(old, new), new))];
    let text: String = parts.into_iter().filter_map(|(label, lines)| Some(format!("\n{label}:\n{}", lines?))).collect();
    (!text.is_empty()).then(|| format!("Message #{}, which is folded, has changed.{text}", at + 1))
}

/// A tagged block that comes off a message whole is an agent's reminder, and no news. One that has lost lines is.
fn without_lost_blocks(mut old: &str, new: &str) -> String {
    let mut kept = String::new();
    while let Some(line) = old.split_inclusive('\n').next() {
        let name = line.trim_start().strip_prefix('<').and_then(|tag| tag.split(['>', ' ', '\n']).next());
        let end = name.map(|name| format!("</{name}>")).and_then(|closer| Some(old.find(&closer)? + closer.len()));
        let (piece, rest) = old.split_at(end.unwrap_or(line.len()));
        let remains = |line: &str| !line.is_empty() && !line.starts_with('<') && new.contains(line);
        kept += if end.is_none() || piece.lines().map(str::trim).any(remains) { piece } else { "" };
        old = rest;
    }
    kept
}
