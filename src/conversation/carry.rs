//! Keeps a branch's folds, pins and notes true when the client has changed its earlier messages or its head.
//!
//! Nothing here needs the store to be writable: what it adds to the log counts at once.

use std::collections::HashSet;
use std::sync::Arc;

use super::compaction::again::write_again;
use super::lineage::{Lineage, Rewritten};
use super::{FoldError, History, news};
use crate::digest::Digest;
use crate::steady::withdrawal::{has_any, is_masked, lost_words};
use crate::view::{Action, Carried, Entry, Fold, Kind, Rewrite, Standing};
use crate::wire::{ChatRequest, Message, searchable};

/// Gives what was done, for the turn's record.
pub async fn over(history: &History, lineage: &Lineage) -> Vec<String> {
    let mut changes = Vec::new();
    if history.log().is_empty() {
        return changes;
    }
    if let Some(rewritten) = lineage.rewritten.clone() {
        if !carried(history, &rewritten).is_empty() {
            let rewritten = rewritten.clone();
            changes = exclusively(history, async move |history| Ok(onto_new_nodes(&history, &rewritten).await)).await;
        }
        news::tell(history, &rewritten.edits.news);
    }
    let secrets = lineage.requests().flat_map(|old| lost_from_head(history, old)).collect::<HashSet<_>>();
    if !secrets.is_empty() && !quoting(history, &secrets).is_empty() {
        changes.extend(exclusively(history, async move |history| Ok(without(&history, &secrets).await)).await);
    }
    changes
}

async fn exclusively<F>(history: &History, change: impl FnOnce(History) -> F + Send + 'static) -> Vec<String>
where
    F: Future<Output = Result<Vec<String>, FoldError>> + Send,
{
    history.tenant.running.make_way();
    history.exclusively(change).await.unwrap_or_else(|error| vec![format!("its folds were not carried over: {error}")])
}

fn carried(history: &History, rewritten: &Rewritten) -> Vec<Carried> {
    let Rewritten { old, nodes, edits } = rewritten;
    let rewrite = Rewrite { old, old_nodes: nodes, new: &history.request, path: &history.path, edits };
    rewritten.first_edit().map(|_| rewrite.carried(&history.log())).unwrap_or_default()
}

async fn onto_new_nodes(history: &History, rewritten: &Rewritten) -> Vec<String> {
    let (carried, mut last, mut changes) = (carried(history, rewritten), history.standing(), Vec::new());
    carried.iter().for_each(|Carried { entry, .. }| last.apply(entry.at, &entry.action));
    let lost = carried.iter().any(|one| one.is_stale).then(|| {
        let old = rewritten.edits.withdrawn.iter().map(|at| &rewritten.old.history()[*at]);
        lost_words(texts(&rewritten.old, old).collect::<Vec<_>>().iter().map(String::as_str), all_texts(history))
    });
    let mut follows_stale = false;
    for Carried { entry, is_stale } in carried {
        match (&entry.action, lost.as_ref().filter(|_| is_stale)) {
            // Without it, an undo shows the messages themselves.
            (Action::Fold(fold), Some(_)) if fold.kind == Kind::Compaction && !is_read(&last, fold) => {}
            (Action::Fold(fold), Some(lost)) => {
                changes.push(write_again(history, (entry.id, entry.at), fold, is_read(&last, fold), lost).await);
            }
            // These keep their order, also for a branch that leaves earlier and carries them over for itself.
            (Action::Fold(_) | Action::Undo { .. } | Action::Redo { .. }, _) if follows_stale => {
                history.log.keep(Entry { id: entry.id, ..Entry::new(&history.path, history.tip(), entry.action) });
            }
            _ => history.log.keep(entry),
        }
        follows_stale |= is_stale;
    }
    changes
}

/// What looks like a secret in the old head, and is nowhere in the request. A summary may have repeated it.
fn lost_from_head(history: &History, old: &ChatRequest) -> HashSet<String> {
    let new = &*history.request;
    if old.head().iter().map(|one| one.meaning).eq(new.head().iter().map(|one| one.meaning)) {
        return HashSet::new();
    }
    let [old, new] = [old, new].map(|request| texts(request, request.head().iter()).collect::<Vec<_>>().join("\n"));
    let (lines, is_masked) = (history.tenant.previous.patterns.lines(&old), is_masked(&old, &new));
    let lines = lines.iter().filter(|line| is_masked || line.topic.is_none()).map(|line| line.text);
    let mut lost = lost_words(lines, [new].into_iter());
    lost.retain(|word| is_masked || word.contains(|c: char| c.is_ascii_digit()));
    if lost.is_empty() { lost } else { lost_words(lost.iter().map(String::as_str), all_texts(history)) }
}

fn quoting(history: &History, secrets: &HashSet<String>) -> Vec<Arc<Fold>> {
    let Standing { folds, undone, .. } = history.standing();
    folds.into_iter().chain(undone).filter(|fold| fold.kind != Kind::Agent && has_any(&fold.text, secrets)).collect()
}

async fn without(history: &History, secrets: &HashSet<String>) -> Vec<String> {
    let mut changes = Vec::new();
    for fold in quoting(history, secrets) {
        let is_read = is_read(&history.standing(), &fold);
        changes.push(write_again(history, (Digest::random(), history.tip()), &fold, is_read, secrets).await);
    }
    changes
}

/// Whether a fold is worth a new summary. Under another, a tangent's outcome is what the other's summary is made from.
fn is_read(standing: &Standing, fold: &Fold) -> bool {
    let is_among = |folds: Vec<&Arc<Fold>>| folds.iter().any(|other| other.id == fold.id);
    is_among(if fold.kind == Kind::Compaction { standing.visible() } else { standing.folds.iter().collect() })
}

fn texts<'a>(request: &'a ChatRequest, messages: impl Iterator<Item = &'a Message>) -> impl Iterator<Item = String> {
    messages.map(|message| searchable(&request.value_of(message)))
}

/// Without keepwarm's own answers, which may quote anything.
fn all_texts(history: &History) -> impl Iterator<Item = String> {
    texts(&history.request, history.request.messages().iter().filter(|message| !message.is_own_answer))
}
