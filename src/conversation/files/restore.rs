//! Takes the files back, and the conversation with them.

use serde::{Deserialize, Serialize};

use super::account::{notes, outcome_of, rewind_fold};
use super::aim::{Effect, aim, refused};
use crate::conversation::files::Destination;
use crate::conversation::orders::announce;
use crate::conversation::warm::warm_view;
use crate::conversation::{Error, History};
use crate::digest::Digest;
use crate::store::{Moment, Occasion};
use crate::tree::ConversationId;
use crate::view::Action;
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
    let conversation = history.conversation;
    let Some((path, moments)) = history.tenant.moments(conversation).await? else {
        let id = conversation.0.short();
        return refused(format!(
            "conversation {id} has no watched folder; `keepwarm watch DIR --link {id}` gives it one"
        ));
    };
    let folder = history.tenant.files.folder(&history.tenant.files.find(&path)?.folder);
    let _turn = folder.turn().await?;
    let works_here =
        |id: &ConversationId| history.tenant.store.folder_of(*id).is_ok_and(|own| own.as_ref() == Some(&path));
    if let Some(running) = history.tenant.running.busy().into_iter().find(works_here) {
        return Err(Error::Running(running));
    }
    let before = folder.work(Workspace::snapshot).await?;
    let (target, effect) = aim(history, order.to, &moments, &folder, &before).await?;
    let rewound = if let Effect::Redo(rewound) = &effect { Some(rewound.clone()) } else { None };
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
    let (id, occasion) = (Digest::random(), Occasion::Restore { target });
    let moment = Moment { id, conversation, folder: path, occasion, snapshot: Ok(before) };
    history.tenant.store.run(move |db| moment.write(db)).await?;
    let mut standing = history.standing();
    if let Effect::Rewind(start) = effect {
        let fold = rewind_fold(history, id, start, &standing, &report).await;
        history.commit(vec![(history.tip(), Action::Fold(fold.clone()))]).await?;
        announce(history, &fold);
    }
    report.failed = folder.work(move |workspace| workspace.restore(&plan)).await?;
    let mut actions = Vec::new();
    if let (Effect::Redo(_), Some(fold)) = (&effect, standing.folds.pop()) {
        actions.push(Action::Undo { fold: fold.id, tokens: history.count(&standing).await });
    }
    if !matches!(effect, Effect::Nothing) {
        actions.extend(notes(lost, &report.failed).map(Action::Note));
    }
    if !actions.is_empty() {
        history.commit(actions.into_iter().map(|action| (history.tip(), action)).collect()).await?;
    }
    warm_view(history, &history.standing());
    Ok(report)
}
