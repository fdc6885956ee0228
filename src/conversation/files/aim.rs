//! Which snapshot an order goes to, and what that means for the conversation.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::steps::spans;
use crate::conversation::files::{FilesError, Folder, aside};
use crate::conversation::orders::Order;
use crate::conversation::{Error, FoldError, History};
use crate::store::{Moment, Occasion};
use crate::view::{Fold, Kind, Standing};
use crate::workspace::SnapshotId;

#[derive(Clone, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Destination {
    /// Back by this many model steps.
    Steps(usize),
    /// Back by this many of the steps that changed files.
    Edits(usize),
    /// To just before the last rewind with files.
    Redo,
    /// To a snapshot, by the start of its id. The conversation stays as it is.
    Snapshot(String),
}

/// What is done to the conversation.
pub enum Effect {
    /// Its steps are folded from this position on.
    Rewind(usize),
    /// The rewind that went to this snapshot is undone.
    Redo(SnapshotId),
    Nothing,
}

pub fn refused<T>(why: impl Into<String>) -> Result<T, Error> {
    Err(FilesError::Refused(why.into()).into())
}

pub async fn aim(
    history: &History,
    to: Destination,
    moments: &[Moment],
    folder: &Folder,
    present: &SnapshotId,
) -> Result<(SnapshotId, Effect), Error> {
    let in_force = || Vec::from_iter(spans(history, moments).into_iter().filter(|(step, _)| step.back.is_some()));
    let (spans, count, what) = match to {
        Destination::Steps(count) => (in_force(), count, "model steps"),
        Destination::Edits(count) => {
            let (spans, repository, present) = (in_force(), folder.repository.clone(), present.clone());
            let edits = aside(move || {
                let mut edits = Vec::new();
                for (step, after) in spans.into_iter().rev().filter(|(step, _)| !step.by_hand) {
                    let Some(from) = step.snapshot.as_ref().filter(|_| edits.len() < count.max(1)) else {
                        continue;
                    };
                    if repository.is_edit(from, after.as_ref().unwrap_or(&present))? {
                        edits.insert(0, (step, after));
                    }
                }
                Ok(edits)
            });
            (edits.await?, count, "steps that changed files")
        }
        Destination::Redo => {
            return match rewind_in(history.standing().folds.last(), moments) {
                Some((before, target)) => Ok((before.clone(), Effect::Redo(target.clone()))),
                None => refused("the last change to the conversation was not a rewind with files"),
            };
        }
        Destination::Snapshot(start) => {
            let all = moments.iter().filter_map(|moment| moment.snapshot.as_ref().ok());
            let mut found = all.filter(|id| id.0.starts_with(&start.to_lowercase()));
            return match found.next() {
                Some(id) if found.all(|other| other == id) => Ok((id.clone(), Effect::Nothing)),
                Some(_) => refused(format!("several snapshots start with {start:?}; give more digits")),
                None => refused(format!("this conversation has no snapshot that starts with {start:?}")),
            };
        }
    };
    if count == 0 {
        return refused("say how many steps, from 1 up");
    }
    let Some((step, _)) = spans.len().checked_sub(count).map(|index| &spans[index]) else {
        return refused(format!("the number of {what} is {}, so {count} cannot be taken back", spans.len()));
    };
    match &step.snapshot {
        Some(snapshot) => Ok((snapshot.clone(), Effect::Rewind(step.at))),
        None => refused(format!(
            "that step is not covered: {}. `keepwarm show --files` shows which are",
            step.not_covered.as_deref().unwrap_or_default()
        )),
    }
}

/// An order that touches no file must not part a rewind from its files.
pub async fn keep_with_files(history: &History, order: &Order, standing: &Standing) -> Result<(), FoldError> {
    let (last, undone) = (standing.folds.last(), standing.undone.last());
    let concerns_rewind = standing.folds.iter().chain(undone).any(|fold| fold.kind == Kind::Rewind);
    if !concerns_rewind || !matches!(order, Order::Undo { instruction: None } | Order::Redo {}) {
        return Ok(());
    }
    let conversation = history.conversation;
    let moments = history.tenant.store.run(move |db| Moment::all(db, conversation)).await?;
    let has_files = |fold| rewind_in(fold, &moments).is_some();
    match order {
        Order::Redo {} if undone.is_some() && !has_files(undone) => Ok(()),
        _ if has_files(last) => Err(FoldError::FilesRewound),
        Order::Redo {} => Err(FoldError::Refused(
            match standing.folds.iter().rev().find_map(|fold| rewind_in(Some(fold), &moments)) {
                Some((before, _)) => format!(
                    "the conversation has been folded since its rewind, so the steps cannot come back. `keepwarm \
                     restore {} {}` brings back the files",
                    before.short(),
                    conversation.0.short()
                ),
                None => "there is nothing to redo".into(),
            },
        )),
        _ => Ok(()),
    }
}

/// If the fold is a rewind with files: the snapshots that it went from and to.
fn rewind_in<'a>(fold: Option<&Arc<Fold>>, moments: &'a [Moment]) -> Option<(&'a SnapshotId, &'a SnapshotId)> {
    moments.iter().find_map(|moment| match (&moment.snapshot, &moment.occasion) {
        (Ok(before), Occasion::Restore { target }) if moment.id == fold?.id => Some((before, target)),
        _ => None,
    })
}
