//! `::goto`: a fold from where two branches part to the history's end, with the other branch's messages in its place.
//!
//! A later fold hides any that it overlaps, so going back to a branch that was left needs only another such fold.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::{Value, json};

use super::compaction::{Contents, make_fold, sized};
use super::files::file_history;
use super::{Actions, FoldError, History, walk};
use crate::compact::section_in;
use crate::store::StoreError;
use crate::tree::{Address, NodeId};
use crate::view::{Action, Fold, Jump, Kind, Standing, View};
use crate::wire::{Role, after_tags, read_json, text_of};

/// A longer number is an id.
const LONGEST_NUMBER: usize = 3;
const MOST_FILES: usize = 30;

struct Way {
    /// The first position that the model no longer sees.
    start: usize,
    messages: Vec<String>,
    to: Option<NodeId>,
    /// In words.
    place: String,
}

/// Gives the answer, the fold, and the entries that make it.
pub async fn goto(
    history: &History,
    standing: &Standing,
    place: &str,
) -> Result<(String, Arc<Fold>, Actions), FoldError> {
    let Way { start, messages, to, place } = match place.parse().ok().filter(|_| place.len() <= LONGEST_NUMBER) {
        _ if place.is_empty() => return refused("say where, as in ::goto 2; ::tree lists the places".into()),
        Some(number) => to_prompt(history, standing, number)?,
        None => to_branch(history, place).await?,
    };
    let (sized, tip) = (sized(history, standing).await, history.tip());
    let mut later = sized.view.items.iter().filter(|item| item.range.end > start);
    if to.is_none() && later.all(|item| item.original.is_some_and(|message| message.is_remark) || item.range.is_empty())
    {
        return refused(format!("the conversation is at {place} already"));
    }
    let (range, method) = (start..tip + 1, format!("to go on from {place}"));
    let contents = Contents { kind: Kind::Rewind, range, summary: None, plan: None, method };
    let rewind = make_fold(history, &sized, &history.budget(), contents).await;

    let files = changed_files(history, start, &rewind.text).await;
    let mut text = "[keepwarm] The person has tried another way from here, and has come back.".to_owned();
    text.extend(files.iter().map(|files| format!(" These files were changed meanwhile, and are still so: {files}.")));
    let has_run_commands = !section_in(&rewind.text, "Commands run").trim().is_empty();
    // Elsewhere they are still told in their notes.
    let pins = standing.pins.iter().filter(|_| start == 0);
    text.extend(pins.map(|(_, pin)| format!("\n\nPinned by the person, to hold from now on: {pin}")));

    let is_reply = |at: &usize| {
        history.request.history()[*at].role == Role::Assistant && !history.request.history()[*at].is_own_answer
    };
    let last_fold = standing.visible().into_iter().rfind(|fold| standing.jump_of(fold).is_some());
    let from = (last_fold.map_or(0, |fold| fold.range.end)..tip).rfind(is_reply).map(|at| history.path.nodes[at]);
    let jump = Action::Jump(Arc::new(Jump { fold: rewind.id, to, from, messages }));
    let (mut after, fold) = (standing.with(Arc::new(Fold { text, ..Fold::clone(&rewind) })), standing.folds.len());
    after.apply(tip, &jump);
    let fold = Arc::new(Fold { tokens_after: history.count(&after).await, ..Fold::clone(&after.folds[fold]) });

    let files = files.map_or("No file is known to have been changed meanwhile.".into(), |files| {
        format!("Files changed meanwhile, which stay as they are: {files}.")
    });
    let files =
        if has_run_commands { files + " Shell commands have run too, and may have changed any file." } else { files };
    let back =
        from.map(|node| format!(", and so does ::goto {} at any later time", node.0.short())).unwrap_or_default();
    let answer =
        format!("Carrying on from {place}, at {} tokens. {files} ::undo takes you back{back}.", fold.tokens_after);
    Ok((answer, fold.clone(), vec![(tip, jump), (tip, Action::Fold(fold))]))
}

fn refused<T>(why: String) -> Result<T, FoldError> {
    Err(FoldError::Refused(why))
}

fn to_prompt(history: &History, standing: &Standing, number: usize) -> Result<Way, FoldError> {
    let whole = standing.uncondensed();
    let view = history.view(&whole);
    let prompts = walk::prompts(&view, &whole);
    let Some(prompt) = prompts.get(number.saturating_sub(1)) else {
        return refused(format!("the number of prompts is {}; ::tree lists them", prompts.len()));
    };
    let count = if number == 0 { prompt.items.start } else { prompt.items.end };
    let next = view.items.get(count);
    // What an earlier jump has put in is put in again, as far as it is wanted.
    let is_in_jump =
        |index: &usize| next.is_some_and(|next| next.original.is_none() && view.items[*index].range == next.range);
    let first = (0..count).rev().take_while(is_in_jump).last().unwrap_or(count);
    let start = view.items[..first].last().map_or(0, |last| last.range.end);
    let mut messages = texts(&view, first..count);
    if number == 0 {
        messages.extend(context_around(&view, count));
    }
    let place = if number == 0 { "the start".into() } else { format!("the answer to prompt {number}") };
    Ok(Way { start, messages, to: None, place })
}

/// The blocks that the agent has put before the first prompt and after it, which hold the project's rules.
fn context_around(view: &View<'_>, prompt: usize) -> Vec<String> {
    let text = text_of(&read_json::<Value>(view.bytes_of(&view.items[prompt])).unwrap_or_default());
    let blocks = text[..text.len() - after_tags(&text).len()].trim();
    let is_context = |index: &usize| view.items[*index].original.is_some_and(|message| message.is_remark);
    let end = (prompt + 1..view.items.len()).take_while(is_context).count() + prompt + 1;
    let before = (!blocks.is_empty()).then(|| json!({"role": "user", "content": blocks}).to_string());
    before.into_iter().chain(texts(view, prompt + 1..end)).collect()
}

/// The other branch is given as the model saw it there, and so as the engine may still have it.
async fn to_branch(history: &History, name: &str) -> Result<Way, FoldError> {
    let (conversation, node) = Address::split(name);
    let own = history.conversation.to_string();
    if conversation.is_some_and(|given| !own.starts_with(&given.to_lowercase())) {
        return refused(format!("{name} is in another conversation"));
    }
    let open = async |node: &str| match History::open(&history.tenant, Address::qualify(Some(&own), node)).await {
        Err(StoreError::NotFound(_)) => {
            refused(format!("{name} is not in this conversation; ::tree lists its branches"))
        }
        Err(StoreError::Unclear(why)) => refused(why),
        other => Ok(other?),
    };
    let mut other = open(node).await?;
    if other.request.history()[other.tip()].role != Role::Assistant {
        let nodes = walk::nodes(history).await?;
        let reply = nodes.iter().rfind(|node| node.parent == Some(other.path.tip()) && node.role == "assistant");
        let Some(reply) = reply else { return refused(format!("{name} has no answer to go on from")) };
        other = open(&reply.id.to_string()).await?;
    }
    let (to, place) = (other.path.tip(), format!("branch {}", other.path.tip().0.short()));
    let common = history.path.nodes.iter().zip(&other.path.nodes).take_while(|(own, its)| own == its).count();
    let (its, results) = (other.standing(), other.request.missing_results());
    if common == other.path.nodes.len() {
        let is_answered = |at: &usize| history.request.history()[*at].role == Role::Tool;
        let start = common + (common..history.tip()).take_while(is_answered).count();
        return Ok(Way { start, messages: Vec::new(), to: None, place });
    }
    let view = other.view(&its);
    let first = view.items.iter().position(|item| item.range.end > common).unwrap_or(view.items.len());
    let start = view.items[..first].last().map_or(0, |last| last.range.end);
    let last = view.items.iter().rposition(|item| !item.range.is_empty()).map_or(first, |last| first.max(last + 1));
    Ok(Way { start, messages: [texts(&view, first..last), results].concat(), to: Some(to), place })
}

fn texts(view: &View<'_>, items: std::ops::Range<usize>) -> Vec<String> {
    view.items[items].iter().map(|item| String::from_utf8_lossy(view.bytes_of(item)).into_owned()).collect()
}

/// By the tool calls that a rewind lists, and in a watched folder by its snapshots too.
async fn changed_files(history: &History, start: usize, rewind: &str) -> Option<String> {
    let watched = file_history(history, false, None).await.ok();
    let folder =
        watched.as_ref().and_then(|files| files.folder.as_ref()).map(|folder| format!("{folder}/")).unwrap_or_default();
    let steps = watched.iter().flat_map(|files| &files.steps).filter(|step| step.at >= start);
    let called = section_in(rewind, "Files changed").lines().filter_map(|line| line.strip_prefix("- "));
    let called = called.map(|path| path.strip_prefix(&folder).unwrap_or(path));
    let paths: BTreeSet<_> =
        steps.flat_map(|step| &step.changes).map(|change| change.path.as_str()).chain(called).collect();
    let more = paths.len().checked_sub(MOST_FILES + 1).map(|more| format!("and {} more", more + 1));
    let names = Vec::from_iter(paths.into_iter().take(MOST_FILES).chain(more.as_deref()));
    (!names.is_empty()).then(|| names.join(", "))
}
