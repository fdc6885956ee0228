//! What each model step did to the files: the difference between its snapshot and the next.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::{Place, aside};
use crate::conversation::{Error, History};
use crate::store::{self, Moment, Occasion};
use crate::tree::{ConversationId, NodeId};
use crate::wire::Role;
use crate::workspace::{FileChange, SnapshotId, Workspace};

#[derive(Serialize, Deserialize, utoipa::ToSchema)]
pub struct FileHistory {
    pub conversation: ConversationId,
    /// That of the last step which has one, unless the agent now works in another. Null if there is none.
    pub folder: Option<String>,
    /// Oldest first.
    pub steps: Vec<FileStep>,
}

#[derive(Serialize, Deserialize, utoipa::ToSchema)]
pub struct FileStep {
    /// The model's reply.
    pub node: NodeId,
    /// Its index in the history.
    pub at: usize,
    pub preview: String,
    /// How many steps a rewind must take back to undo it. Null if it has been taken out of the conversation.
    pub back: Option<usize>,
    /// The one that it was made in, if that is known.
    pub folder: Option<String>,
    /// Of the files before it.
    pub snapshot: Option<SnapshotId>,
    /// Why it has no snapshot. Its changes then show with the last step before it that has one.
    pub not_covered: Option<String>,
    /// The reply had tools and called none, nor did a step that shows with it, so the changes are not the model's.
    pub by_hand: bool,
    /// There is no later snapshot, so the changes are those up to now.
    pub until_now: bool,
    pub changes: Vec<FileChange>,
}

/// A step, and the snapshot after it.
pub type Span = (FileStep, Option<SnapshotId>);

pub async fn file_history(history: &History, with_diffs: bool, only: Option<usize>) -> Result<FileHistory, Error> {
    let (conversation, files) = (history.conversation, &history.tenant.files);
    let mut spans = spans(history, &history.tenant.moments(conversation).await?);
    let last = spans.iter().rev().filter(|(step, _)| step.snapshot.is_some()).chain(spans.iter().rev());
    let folder = match Place::of(history).await {
        Place::Watched(folder) => Some(folder),
        _ => last.filter_map(|(step, _)| step.folder.clone()).next(),
    };
    spans.retain(|(step, _)| folder.is_some() && only.is_none_or(|at| step.at == at));
    let mut comparisons = Vec::new();
    for (step, mut after) in spans {
        let own = step.folder.as_ref().filter(|_| step.snapshot.is_some()).map(|path| (files.folder(path), path));
        if let Some((own, _)) = own.as_ref().filter(|(_, path)| step.until_now && files.find(path).is_ok()) {
            let _turn = own.turn().await?;
            // A folder that has gone still has its past.
            after = own.work(Workspace::snapshot).await.ok();
        }
        let later = own.map(|(own, _)| own).zip(after);
        comparisons.push((step, later));
    }
    let steps = aside(move || {
        let mut steps = Vec::new();
        for (mut step, later) in comparisons {
            if let Some((from, (own, to))) = step.snapshot.as_ref().zip(later) {
                step.changes = own.repository.changes(from, &to, with_diffs)?;
            }
            steps.push(step);
        }
        Ok(steps)
    });
    Ok(FileHistory { conversation, folder, steps: steps.await? })
}

/// Every step on this path, with its changes not filled in.
pub fn spans(history: &History, moments: &[Moment]) -> Vec<Span> {
    let (messages, view) = (history.request.history(), history.view(&history.standing().uncondensed()));
    let shown = view.items.iter().filter(|item| item.original.is_some() && item.role == Role::Assistant);
    let back: HashMap<usize, usize> = shown.rev().map(|item| item.range.start).zip(1..).collect();
    let places = (1..messages.len()).filter(|at| messages[*at].role == Role::Assistant && !messages[*at].is_own_answer);
    let steps: Vec<(usize, Option<usize>)> = places.map(|at| (at, moment_before(history, at, moments))).collect();
    let has_tools = history.request.get::<Vec<serde::de::IgnoredAny>>("tools").is_some_and(|tools| !tools.is_empty());
    let calls_tool = |at: usize| history.message(at)["tool_calls"].get(0).is_some();

    let spans = steps.iter().enumerate().map(|(number, &(at, own))| {
        let folder = own.map(|own| &moments[own].folder);
        let is_covered =
            |index: &usize| moments[*index].snapshot.is_ok() && folder.is_none_or(|own| *own == moments[*index].folder);
        let next_step = steps[number + 1..].iter().filter_map(|(_, index)| *index).find(is_covered);
        // Other branches' steps count only where this one has no more.
        let ends_it = |index: &usize| {
            next_step.is_none_or(|next| next == *index) || matches!(moments[*index].occasion, Occasion::Restore { .. })
        };
        let end = own.and_then(|own| (own + 1..moments.len()).filter(is_covered).find(ends_it)).or(next_step);
        let snapshot = own.map_or(Err("no snapshot was taken".into()), |own| moments[own].snapshot.clone());
        let mut uncovered = steps[number + 1..].iter().take_while(|(_, index)| !index.as_ref().is_some_and(is_covered));
        let step = FileStep {
            node: history.path.nodes[at],
            at,
            preview: store::preview(&history.message(at)),
            folder: folder.cloned(),
            back: back.get(&at).copied(),
            by_hand: has_tools && !calls_tool(at) && !uncovered.any(|(at, _)| calls_tool(*at)),
            until_now: snapshot.is_ok() && end.is_none(),
            not_covered: snapshot.as_ref().err().cloned(),
            snapshot: snapshot.ok(),
            changes: Vec::new(),
        };
        (step, end.and_then(|end| moments[end].snapshot.clone().ok()))
    });
    spans.collect()
}

/// A node may have been answered several times. Its id changes if the client rewrites anything before it, and its
/// position too if the client drops something.
fn moment_before(history: &History, at: usize, moments: &[Moment]) -> Option<usize> {
    let (meaning, parent) = (history.request.history()[at].meaning, history.path.nodes[at - 1]);
    let ranked = moments.iter().enumerate().filter_map(|(index, moment)| match moment.occasion {
        Occasion::Step { node, at: place, reply } if place == at => {
            Some((reply == Some(meaning), node == parent, index))
        }
        _ => None,
    });
    let in_place = ranked.filter(|(same_reply, same_node, _)| *same_reply || *same_node).max();
    in_place.map(|(_, _, index)| index).or_else(|| {
        let has_reply =
            |moment: &Moment| matches!(moment.occasion, Occasion::Step { reply, .. } if reply == Some(meaning));
        let first = moments.iter().position(has_reply)?;
        let copies = history.request.history().iter().filter(|message| message.meaning == meaning).count();
        (copies == 1 && moments.iter().rposition(has_reply) == Some(first)).then_some(first)
    })
}
