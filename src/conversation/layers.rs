//! Folds inside folds: listing them, and opening one for the model until the next compaction.

use std::sync::Arc;

use super::orders::WITH_THE_NEXT;
use super::recall::handle_of;
use super::{FoldError, History};
use crate::cap;
use crate::view::{Fold, OPENED, Standing, View};
use crate::wire::{ChatRequest, Role, read_json, searchable};

/// A message is cut to no fewer bytes than this. Beyond that the oldest are left out.
const SHORTEST: usize = 240;
/// For a message's label, and the line that says how to read the rest of it.
const FRAME: usize = 200;

/// For `::folds`. Each is under the later one that hides it.
pub fn list(history: &History, standing: &Standing) -> String {
    let folds = &standing.folds;
    if folds.is_empty() {
        return "Nothing in this conversation is folded.".into();
    }
    let mut open = Vec::from_iter(inside(folds, None).rev().map(|index| (index, 0)));
    let mut out = String::from("Folds, each with those inside it. ::open N shows the model what one has replaced.");
    while let Some((index, depth)) = open.pop() {
        let Fold { kind, range, text, tokens_before, tokens_after, .. } = &*folds[index];
        let originals = history.request.history().iter().take(range.end).skip(range.start);
        let [bytes, replaced] =
            [text.len(), originals.map(|message| message.weight).sum()].map(|bytes| bytes as f64 / 1000.0);
        let (indent, number, name, first, last) =
            ("  ".repeat(depth), index + 1, kind.name(), range.start + 1, range.end);
        out += &format!(
            "\n{indent}- {number}: {name} of messages {first} to {last}, {bytes:.1} kB for {replaced:.1} kB; \
             the prompt went from {tokens_before} to {tokens_after} tokens"
        );
        open.extend(inside(folds, Some(index)).rev().map(|inner| (inner, depth + 1)));
    }
    out
}

/// For `::open`: the note for the model, and the answer for the person.
pub async fn open(history: &History, standing: &Standing, number: usize) -> Result<(String, String), FoldError> {
    let index = number.checked_sub(1).filter(|index| *index < standing.folds.len());
    let index = index.ok_or_else(|| FoldError::Refused(format!("there is no fold {number}; ::folds lists them")))?;
    let (fold, mut under) = (&standing.folds[index], standing.clone());
    under.folds.truncate(index);
    (under.updates, under.notes) = Default::default();
    let mut parts = layer(history, &history.request, &under, fold);

    let (budget, shown, tokens) = (history.budget(), history.shown(standing), history.count(standing).await);
    let untold: usize =
        standing.notes.iter().filter(|note| !is_told(history, note.at)).map(|note| note.text.len()).sum();
    let free = budget.trigger(standing).saturating_sub(tokens + budget.lead() * 3 / 2) as f64;
    let room = ((free * (shown.size() as f64 / tokens as f64).min(3.5)) as usize).saturating_sub(untold);
    let whole = parts.iter().map(|part| part.text.len() + part.label.len()).sum::<usize>();
    let left_out = if whole <= room { 0 } else { parts.len().saturating_sub(room / (SHORTEST + FRAME)) };
    parts.drain(..left_out);
    let Some(first) = parts.first().map(|part| part.at + 1) else {
        let why = format!("there is no room to open fold {number}; ::recall WORDS finds a part of it");
        return Err(FoldError::Refused(why));
    };
    let lengths = parts.iter().map(|part| part.text.len());
    let most = if whole <= room { usize::MAX } else { cap::level(lengths, room - parts.len() * FRAME) };

    let (last, mut cut) = (fold.range.end, 0);
    let mut note =
        format!("{OPENED}fold {number}, which the person has opened: messages {first} to {last}, as they were.");
    for Part { at, label, text } in parts {
        let shortened = cap::within(&text, most, &handle_of(history.address(at), at));
        cut += usize::from(shortened.is_some());
        note += &format!("\n\n{label}\n{}", shortened.unwrap_or(text));
    }
    let mut answer = format!("Opened fold {number}: messages {first} to {last}");
    answer.extend(inside(&standing.folds, Some(index)).map(|inner| format!(", with fold {} still closed", inner + 1)));
    answer.extend((cut + left_out > 0).then(|| format!(". To fit, {cut} are shortened and {left_out} left out")));
    Ok((note, format!("{answer}. It goes to the model {WITH_THE_NEXT}, and the next compaction closes it.")))
}

struct Part {
    at: usize,
    label: String,
    text: String,
}

/// What the model saw of the fold's range before it was made.
fn layer(history: &History, request: &ChatRequest, under: &Standing, fold: &Fold) -> Vec<Part> {
    let view = View::new(request, under, Role::User);
    let items = view.items.iter().filter(|item| !item.range.is_empty() && fold.range.contains(&item.range.start));
    let parts = items.map(|item| {
        let (at, message) = (item.range.start, read_json(view.bytes_of(item)).unwrap_or_default());
        let label = match item.original {
            Some(_) => format!("#{} ({}):", at + 1, history.message(at)["role"].as_str().unwrap_or_default()),
            None => format!("#{}-{} (an older fold):", at + 1, item.range.end),
        };
        Part { at, label, text: searchable(&message) }
    });
    parts.collect()
}

fn is_told(history: &History, at: usize) -> bool {
    history.request.history()[at..].iter().any(|message| message.role == Role::User && !message.is_command)
}

/// The folds that `outer` is the first to hide; or, with `None`, that none hides.
fn inside(folds: &[Arc<Fold>], outer: Option<usize>) -> impl DoubleEndedIterator<Item = usize> {
    let overlaps = |one: &Fold, other: &Fold| one.range.start < other.range.end && other.range.start < one.range.end;
    (0..folds.len())
        .filter(move |inner| (inner + 1..folds.len()).find(|later| overlaps(&folds[*inner], &folds[*later])) == outer)
}
