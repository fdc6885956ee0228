//! Which snapshot an order goes to, and what that means for the conversation.

use std::collections::HashSet;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::steps::spans;
use super::tell::restores_in;
use super::{FilesError, Folder, Place, aside};
use crate::conversation::orders::Order;
use crate::conversation::{Error, FoldError, History};
use crate::digest::Digest;
use crate::store::{Moment, Occasion};
use crate::view::{Action, Kind, Standing};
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
    /// The rewind with this id, which went to this snapshot, is undone.
    Redo(Digest, SnapshotId),
    Nothing,
}

/// Where an order leads, as far as that is known before the folder is looked at.
pub enum Aim {
    Known(SnapshotId, Effect),
    Back { count: usize, only_edits: bool },
}

/// A rewind with files that has not been redone.
struct Rewind<'a> {
    id: Digest,
    folder: &'a str,
    before: &'a SnapshotId,
    target: &'a SnapshotId,
}

pub fn refused<T>(why: impl Into<String>) -> Result<T, Error> {
    Err(FilesError::Refused(why.into()).into())
}

/// With the folder. A snapshot is only ever applied to the one that it was made of.
pub async fn aim(history: &History, to: Destination, moments: &[Moment]) -> Result<(String, Aim), Error> {
    let place = Place::of(history).await;
    let present = || place.folder(history).map(String::from).or_else(refused);
    match to {
        Destination::Steps(count) => Ok((present()?, Aim::Back { count, only_edits: false })),
        Destination::Edits(count) => Ok((present()?, Aim::Back { count, only_edits: true })),
        Destination::Redo => match to_redo(history, &history.standing(), moments, &place).or_else(refused)? {
            Some(Rewind { id, folder, before, target }) => {
                Ok((folder.into(), Aim::Known(before.clone(), Effect::Redo(id, target.clone()))))
            }
            None => refused("the last change to the conversation was not a rewind with files"),
        },
        Destination::Snapshot(start) => {
            let all = moments.iter().rev().filter_map(|moment| Some((moment, moment.snapshot.as_ref().ok()?)));
            let mut found = all.filter(|(_, id)| id.0.starts_with(&start.to_lowercase()));
            let Some((moment, id)) = found.next() else {
                return refused(format!("this conversation has no snapshot that starts with {start:?}"));
            };
            if found.any(|(_, other)| other != id) {
                return refused(format!("several snapshots start with {start:?}; give more digits"));
            }
            // The way back from a restore stays open, be its folder the wrong one or not.
            if moment.is_guess && matches!(moment.occasion, Occasion::Step { .. }) && present()? != moment.folder {
                return refused(format!(
                    "that snapshot is of {}, and the agent works in {}",
                    moment.folder,
                    present()?
                ));
            }
            Ok((moment.folder.clone(), Aim::Known(id.clone(), Effect::Nothing)))
        }
    }
}

impl Aim {
    /// `present` is a snapshot of this moment.
    pub async fn settle(
        self,
        history: &History,
        moments: &[Moment],
        (path, folder): (&str, &Folder),
        present: &SnapshotId,
    ) -> Result<(SnapshotId, Effect), Error> {
        let (count, only_edits) = match self {
            Self::Known(target, effect) => return Ok((target, effect)),
            Self::Back { count: 0, .. } => return refused("say how many steps, from 1 up"),
            Self::Back { count, only_edits } => (count, only_edits),
        };
        let mut spans = spans(history, moments);
        spans.retain(|(step, _)| step.back.is_some());
        // A step inside this folder is covered by its snapshots too, but its own snapshot may be of an inner one.
        let is_outside = |own: &String| !Path::new(own).starts_with(path);
        let crossing = spans.iter().rposition(|(step, _)| {
            step.folder.as_ref().is_some_and(|own| is_outside(own) || (own != path && step.snapshot.is_some()))
        });
        let elsewhere = crossing.and_then(|last| spans.drain(..=last).next_back()?.0.folder);
        if only_edits {
            let (all, repository, present) = (spans, folder.repository.clone(), present.clone());
            let edits = aside(move || {
                let mut edits = Vec::new();
                for (step, after) in all.into_iter().rev().filter(|(step, _)| !step.by_hand) {
                    let Some(from) = step.snapshot.as_ref().filter(|_| edits.len() < count) else { continue };
                    if repository.is_edit(from, after.as_ref().unwrap_or(&present))? {
                        edits.insert(0, (step, after));
                    }
                }
                Ok(edits)
            });
            spans = edits.await?;
        }
        let Some((step, _)) = spans.len().checked_sub(count).map(|index| &spans[index]) else {
            let what = if only_edits { "steps that changed files" } else { "model steps" };
            let why = format!("the number of {what} is {}, so {count} cannot be taken back", spans.len());
            return refused(match elsewhere {
                Some(other) => format!(
                    "a rewind does not cross a change of folder, and earlier steps are recorded in {other}. In {path}, \
                     {why}. `keepwarm show --files` lists the snapshots"
                ),
                None => why,
            });
        };
        match &step.snapshot {
            Some(snapshot) => Ok((snapshot.clone(), Effect::Rewind(step.at))),
            None => refused(format!(
                "that step is not covered: {}. `keepwarm show --files` shows which are",
                step.not_covered.as_deref().unwrap_or_default()
            )),
        }
    }
}

/// An order that touches no file must not part a rewind from its files.
pub async fn keep_with_files(history: &History, order: &Order, standing: &Standing) -> Result<(), FoldError> {
    let concerns_rewind =
        || history.log().iter().any(|entry| matches!(&entry.action, Action::Fold(fold) if fold.kind == Kind::Rewind));
    if !matches!(order, Order::Undo { instruction: None } | Order::Redo {}) || !concerns_rewind() {
        return Ok(());
    }
    let moments = history.tenant.moments(history.conversation).await?;
    if let Order::Undo { .. } = order {
        let is_last = |rewind: &Rewind<'_>| standing.folds.last().is_some_and(|last| last.id == rewind.id);
        return if rewinds(history, &moments).iter().any(is_last) { Err(FoldError::FilesRewound) } else { Ok(()) };
    }
    let undone = standing.undone.last();
    if undone.is_some_and(|fold| moments.iter().all(|moment| moment.id != fold.id)) {
        return Ok(());
    }
    match to_redo(history, standing, &moments, &Place::of(history).await).map_err(FoldError::Refused)? {
        Some(_) => Err(FoldError::FilesRewound),
        None => Err(FoldError::Refused("there is nothing to redo".into())),
    }
}

/// The newest that was made on this branch or in its folder.
fn to_redo<'a>(
    history: &History,
    standing: &Standing,
    moments: &'a [Moment],
    place: &Place,
) -> Result<Option<Rewind<'a>>, String> {
    let (log, mut all) = (history.log(), rewinds(history, moments));
    let depth = |rewind: &Rewind<'_>| standing.folds.iter().position(|fold| fold.id == rewind.id);
    all.retain(|rewind| depth(rewind).is_some() || !place.is_outside(rewind.folder));
    let Some(rewind) = all.pop() else { return Ok(None) };
    let (restores, mut later) =
        (restores_in(&log), depth(&rewind).iter().flat_map(|at| &standing.folds[at + 1..]).collect::<Vec<_>>());
    later.retain(|fold| restores.iter().all(|done| done.undoes != Some(fold.id)));
    if later.is_empty() {
        return Ok(Some(rewind));
    }
    Err(format!(
        "the conversation has been folded since its rewind, so the steps cannot come back. `keepwarm restore {} {}` \
         brings back the files",
        rewind.before.short(),
        history.conversation.0.short()
    ))
}

/// On any branch, oldest first.
fn rewinds<'a>(history: &History, moments: &'a [Moment]) -> Vec<Rewind<'a>> {
    let (mut made, mut redone) = (HashSet::new(), HashSet::new());
    for entry in history.log().iter() {
        match &entry.action {
            Action::Fold(fold) => made.extend([fold.id]),
            Action::Undo { fold, .. } => redone.extend([*fold]),
            Action::Restored(done) => redone.extend(done.undoes),
            _ => {}
        }
    }
    let rewind = |moment: &'a Moment| match (&moment.snapshot, &moment.occasion) {
        (Ok(before), Occasion::Restore { target }) => {
            Some(Rewind { id: moment.id, folder: &moment.folder, before, target })
        }
        _ => None,
    };
    moments
        .iter()
        .filter(|moment| made.contains(&moment.id) && !redone.contains(&moment.id))
        .filter_map(rewind)
        .collect()
}
