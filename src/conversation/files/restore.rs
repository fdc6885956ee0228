//! Takes the files back, and the conversation with them.

use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Destination;
use super::account::{outcome_of, restored, rewind_fold};
use super::aim::{Effect, aim, refused};
use super::intent::take_back;
use super::tell::replies;
use crate::conversation::orders::announce;
use crate::conversation::warm::warm_view;
use crate::conversation::{Error, History};
use crate::digest::Digest;
use crate::store::{Intent, Moment, Occasion, StoreError};
use crate::tree::ConversationId;
use crate::view::{Action, Restored};
use crate::workspace::{FileChange, SnapshotId, Untouched, Workspace};

#[derive(Serialize, Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
pub struct RestoreOrder {
    pub to: Destination,
    /// Only say what would change.
    #[serde(default)]
    pub dry_run: bool,
    /// A dry run's `plan`. Nothing is done if the plan is no longer that.
    pub expect: Option<Digest>,
}

#[derive(Serialize, Deserialize, utoipa::ToSchema)]
pub struct RestoreReport {
    pub conversation: ConversationId,
    pub folder: String,
    pub is_done: bool,
    /// What happens to the conversation.
    pub message: String,
    pub plan: Digest,
    /// The snapshot of the files as they were just before.
    pub before: SnapshotId,
    /// The one that they are taken to.
    pub target: SnapshotId,
    /// False for a redo when the files are still as the rewind left them.
    pub replaces_work: bool,
    pub changes: Vec<FileChange>,
    /// What was planned to stay as it is.
    pub untouched: Vec<Untouched>,
    /// What was planned to change, and could not be.
    pub failed: Vec<Untouched>,
}

/// It goes on if the caller hangs up.
pub async fn restore(history: &History, order: RestoreOrder) -> Result<RestoreReport, Error> {
    history.tenant.running.make_way();
    history.exclusively(async move |history| Ok(restore_now(&history, order).await)).await?
}

async fn restore_now(history: &History, order: RestoreOrder) -> Result<RestoreReport, Error> {
    let (conversation, tenant) = (history.conversation, &history.tenant);
    let moments = tenant.moments(conversation).await?;
    let (path, aim) = aim(history, order.to, &moments).await?;
    let folder = tenant.files.folder(&tenant.files.find(&path)?.folder);
    let _turn = folder.turn().await?;
    let _restoring = folder.restoring.lock().await;
    let overlaps = |own: &str| Path::new(own).starts_with(&path) || Path::new(&path).starts_with(own);
    let here = Vec::from_iter(tenant.files.working.lock().iter().filter(|(_, own)| overlaps(own)).map(|(id, _)| *id));
    if let Some(running) = here.into_iter().chain([conversation]).find(|id| tenant.running.has_request(*id)) {
        return Err(Error::Running(running));
    }
    for unfinished in tenant.store.run(Intent::all).await?.into_iter().filter(|intent| intent.folder == path) {
        take_back(tenant, &folder, unfinished).await?;
    }
    let before = folder.work(Workspace::snapshot).await?;
    let (target, effect) = aim.settle(history, &moments, (&path, &folder), &before).await?;
    let rewound = if let Effect::Redo(_, rewound) = &effect { Some(rewound.clone()) } else { None };
    let (from, to) = (before.clone(), target.clone());
    let planned = folder.work(move |workspace| {
        let since = rewound.map(|rewound| workspace.plan(&from, &rewound)).transpose()?;
        Ok((workspace.plan(&from, &to)?, since.map(|since| since.changes())))
    });
    let (plan, since) = planned.await?;
    let lost = since.as_deref().unwrap_or_default();
    let mut report = RestoreReport {
        conversation,
        folder: path.clone(),
        is_done: !order.dry_run,
        message: outcome_of(history, &effect, lost),
        plan: plan.digest().then(history.path.tip().0),
        before: before.clone(),
        target: target.clone(),
        replaces_work: since.as_ref().is_none_or(|since| !since.is_empty()),
        changes: plan.changes(),
        untouched: plan.untouched.clone(),
        failed: Vec::new(),
    };
    if order.dry_run {
        return Ok(report);
    } else if order.expect.is_some_and(|expected| expected != report.plan) {
        return refused("the files or the conversation have changed since the preview, so nothing was done");
    }

    // The way back is stored before any file is touched.
    let (id, stored) = (Digest::random(), plan.clone());
    let stored = folder.work(move |workspace| workspace.flush().map(|()| serde_json::to_string(&stored))).await?;
    let intent = Intent {
        id,
        conversation,
        folder: path.clone(),
        before: before.clone(),
        plan: stored.map_err(StoreError::from)?,
    };
    let (occasion, begun) = (Occasion::Restore { target }, intent.clone());
    let moment = Moment { id, conversation, folder: path, occasion, snapshot: Ok(before), is_guess: false };
    tenant.store.run(move |db| moment.write(db).and_then(|()| begun.begin(db))).await?;
    let carry_out = async {
        report.failed = folder.work(move |workspace| workspace.restore(&plan, id)).await?;
        conclude(history, &effect, restored(id, &report, lost), &report, &moments).await
    };
    if let Err(error) = carry_out.await {
        _ = take_back(tenant, &folder, intent).await;
        return Err(error);
    }
    warm_view(history, &history.standing());
    Ok(report)
}

/// Stores what has happened, which ends the intent.
async fn conclude(
    history: &History,
    effect: &Effect,
    mut done: Restored,
    report: &RestoreReport,
    moments: &[Moment],
) -> Result<(), Error> {
    let (id, tip, mut standing) = (done.id, history.tip(), history.standing());
    let (mut actions, mut made) = (Vec::new(), None);
    match effect {
        Effect::Rewind(start) => {
            done.beyond = replies(moments, |at| at > tip);
            actions.push(Action::Fold(made.insert(rewind_fold(history, id, *start, &standing, report).await).clone()));
        }
        Effect::Redo(rewind, _) => {
            done.undoes = Some(*rewind);
            if standing.folds.pop_if(|last| last.id == *rewind).is_some() {
                actions.push(Action::Undo { fold: *rewind, tokens: history.count(&standing).await });
            }
        }
        Effect::Nothing => {}
    }
    actions.push(Action::Restored(Arc::new(done)));
    history.commit_ending(actions.into_iter().map(|action| (tip, action)).collect(), Some(id)).await?;
    made.inspect(|fold| announce(history, fold));
    Ok(())
}
